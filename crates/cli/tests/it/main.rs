//! Tests of the `mcp-extend` command, run as a user runs it.
#![cfg(unix)]

mod access;
mod auth;
mod config;
mod conformance;
mod connecting;
mod debugging;
mod gateway;
mod http;
mod layers;
mod logs;
mod operation;
mod processes;
mod query;
mod secrets;
mod support;
mod upstream;
