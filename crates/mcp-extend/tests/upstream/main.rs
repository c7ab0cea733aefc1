//! Tests of a mounted upstream, between real clients and servers.

mod bridges;
mod bridging;
mod conversations;
mod faithful;
mod isolation;
mod lifecycle;
mod opening;
mod script;
mod shares;
mod support;
