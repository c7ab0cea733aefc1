//! The extension through its public API. `EVENTS_STORE=postgres` runs it all on PostgreSQL.
#![cfg(feature = "server")]

mod catalog;
mod crash;
mod endpoint;
#[cfg(feature = "postgres")]
mod failover;
mod feed;
mod headers;
mod policy;
mod poll;
mod puppet;
mod replicas;
mod stored;
mod stream;
mod subscribe;
mod support;
mod typescript;
mod webhook;
