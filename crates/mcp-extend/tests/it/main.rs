//! The library through its public API, against real peers.
#![expect(deprecated, reason = "logging, sampling and roots are deprecated, and still served")]

mod blocking;
mod cancellation;
mod chaos;
mod child;
mod client;
mod context;
mod contracts;
mod dependencies;
mod deployment;
mod entries;
mod http_client;
mod http_extensions;
mod http_server;
mod http_shares;
mod input;
mod lifecycle;
mod limits;
mod listen;
mod methods;
mod middleware;
mod mistakes;
mod nested;
mod older_peers;
mod ordering;
mod outcomes;
mod payloads;
mod properties;
mod providers;
mod registration;
mod scripted;
mod sessions;
mod shares;
mod streams;
mod support;
mod versions;
