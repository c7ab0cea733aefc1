//! The layers, through real clients and servers.

mod access;
mod audit;
mod cache;
mod encodings;
mod heavy;
mod limits;
mod memory;
mod observed;
mod pins;
mod redact;
mod relisting;
mod results;
mod retry;
mod secret_keys;
mod sharing;
mod support;
mod task_results;
mod telemetry;
mod validate;
