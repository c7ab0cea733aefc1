//! What a handler or layer touches: the call, its context, the rest of its chain, and the peer.

pub(crate) mod answer;
mod channel;
mod context;
mod contract;
mod deferred;
mod endpoint;
mod exchange;
pub(crate) mod handler;
mod input;
mod listen_key;
mod listeners;
mod middleware;
mod mirrored;
mod notifier;
mod outbox;
mod peer;
pub(crate) mod provider;
pub(crate) mod rounds;
mod route;
mod rules;
mod state;
mod tags;

pub(crate) use self::{
    answer::CacheHint,
    channel::{Attempt, Channel, ConnectionState},
    context::invalid_params,
    contract::{Check, Contract},
    endpoint::{Endpoint, EndpointHandle, Table},
    exchange::{Exchange, ExchangeKind, Origin, ReceivedRequest, SentRequest},
    listeners::{Filter, Listeners},
    middleware::{Step, forward},
    outbox::{Framing, Outbox},
    peer::{STREAM_TOKEN_PREFIX, WeakPeer, in_notification_handler},
    route::{Direction, End, Route, Routes},
    state::StateSealer,
};
pub use self::{
    context::{Context, Related},
    handler::{Handler, with_state},
    input::InputRequired,
    listen_key::ListenKey,
    middleware::{Call, Forward, IntoLayer, Layer, Middleware, Next, Reply},
    notifier::Notifier,
    peer::{Outgoing, Peer, Response, Streaming, Unabridged},
    provider::{IntoProvider, Manifest, Provider},
    rules::Rules,
    tags::is_call_tag,
};
