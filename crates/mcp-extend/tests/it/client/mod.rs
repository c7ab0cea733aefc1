//! The client against servers that are old, sloppy or failing.

mod api;
mod garbled;
mod mock;
mod negotiation;
mod renewal;
mod resumption;
mod sse;
mod web;
