//! The library through its public API, against real peers.
#![expect(deprecated, reason = "logging, sampling and roots are deprecated, and still served")]

mod cancellation;
mod child;
mod context;
mod contracts;
mod dependencies;
mod entries;
mod http_client;
mod http_server;
mod input;
mod lifecycle;
mod limits;
mod listen;
mod methods;
mod middleware;
mod ordering;
mod payloads;
mod properties;
mod providers;
mod registration;
mod sessions;
mod streams;
mod support;
mod versions;
