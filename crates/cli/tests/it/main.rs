//! Tests of the `mcp-extend` command, run as a user runs it.
#![cfg(unix)]

mod access;
mod auth;
mod config;
mod conformance;
mod connecting;
mod http;
mod layers;
mod logs;
mod processes;
mod query;
mod secrets;
mod support;
mod upstream;
