//! Tests of a mounted upstream, between real clients and servers.

mod bridging;
mod faithful;
mod isolation;
mod lifecycle;
mod support;
