//! Tests marked `ignore` need PostgreSQL, nginx or Node; `.ci/checks` runs them.

mod client;
mod crash;
#[cfg(feature = "postgres")]
mod failover;
mod fixture;
mod input;
mod interop;
mod layers;
mod lifecycle;
mod listen;
mod modes;
mod mounted;
mod private;
mod process;
#[cfg(feature = "postgres")]
mod replicas;
mod sharing;
mod store;
mod stored;
mod wire;
