//! How a connection's messages leave.

use std::{any::Any, sync::Arc};

use futures_util::future::BoxFuture;

use crate::{
    base::{Error, Payload},
    call::{Attempt, Call, Outbox},
    engine::Connection,
    protocol::{Message, frame::Outbound},
};

/// Where the messages go that belong to no HTTP response.
pub(crate) enum Sink {
    /// A byte stream, or a session's GET stream.
    Stream(Arc<Outbox>),
    #[cfg_attr(not(feature = "http-client"), expect(dead_code))]
    Post(Box<dyn Post>),
}

pub(crate) type Posted<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// A transport that carries each message in an exchange of its own, as an HTTP client does.
pub(crate) trait Post: Any + Send + Sync {
    /// Sends a request and gives its result. Other frames of the response go to the connection.
    fn request<'a>(
        &'a self,
        connection: &'a Arc<Connection>,
        call: &'a Call,
        attempt: &'a Arc<Attempt>,
    ) -> Posted<'a, Payload>;

    /// See [`Channel::remember`](crate::call::Channel::remember).
    fn remember(&self, request: Message);

    fn notify<'a>(&'a self, connection: &'a Arc<Connection>, call: &'a Call) -> Posted<'a, ()>;

    fn respond<'a>(&'a self, connection: &'a Connection, response: Outbound<'a>) -> Posted<'a, ()>;
}
