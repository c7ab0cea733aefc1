//! How a connection's messages leave.

use std::{any::Any, sync::Arc};

use futures_util::future::BoxFuture;

use super::{Connection, Outbox, Tie};
use crate::{Call, Error, Payload, protocol::frame::Outbound};

/// The way of the messages that belong to no HTTP response.
pub(crate) enum Link {
    /// A byte stream, or a session's GET stream.
    Stream(Arc<Outbox>),
    #[cfg_attr(not(feature = "http-client"), expect(dead_code))]
    Http(Box<dyn Post>),
}

pub(crate) type Posted<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// Sends each message as an HTTP request. Behind a trait, so that a server links no HTTP client.
pub(crate) trait Post: Any + Send + Sync {
    fn request<'a>(&'a self, call: &'a Call, tie: &'a Arc<Tie>) -> Posted<'a, Payload>;

    fn notify<'a>(&'a self, call: &'a Call) -> Posted<'a, ()>;

    fn respond<'a>(&'a self, connection: &'a Connection, response: Outbound<'a>) -> Posted<'a, ()>;
}
