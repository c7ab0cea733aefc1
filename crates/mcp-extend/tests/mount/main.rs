//! Handlers that were written for `rmcp`, mounted; and `rmcp` itself as a peer.
#![expect(deprecated, reason = "logging, sampling and roots are deprecated, and still served")]

mod clients;
mod differential;
mod footprint;
mod handlers;
mod instances;
mod interop;
mod lists;
mod pitfalls;
mod raw;
mod sending;
mod shop;
mod subscriptions;
mod support;
