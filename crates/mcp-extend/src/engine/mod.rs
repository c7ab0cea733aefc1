//! Admits what arrives, correlates answers with requests, and has the last word on what leaves.
//!
//! It is the same for clients and servers, and for every transport. Transports hand each frame to
//! [`receive`]. What a method does is up to the handler that its route ends in.

mod admission;
mod batch;
mod connection;
pub(crate) mod delivery;
mod input_wait;
pub(crate) mod outbound;
mod pending;
mod queue;
mod receive;
mod running;
pub(crate) mod send;
mod sink;

#[cfg(feature = "http-client")]
pub(crate) use self::sink::{Post, Posted};
pub(crate) use self::{
    admission::{Admitted, Answered},
    connection::Connection,
    receive::{Received, Source, receive},
    sink::Sink,
};
