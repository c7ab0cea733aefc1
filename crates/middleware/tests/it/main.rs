//! The layers, through real clients and servers.

mod access;
mod cache;
mod limits;
mod observed;
mod redact;
mod results;
mod retry;
mod support;
mod telemetry;
