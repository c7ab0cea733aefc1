//! One caller's instance of a handler, and the loops that lead to that caller alone.
//!
//! An `rmcp::Peer` does not tell which request a message was sent for, so each request in flight
//! has a loop to itself. Nor does it tell whether the handler kept it, so a loop stays open while
//! its connection does, and later requests on that connection take it over.

use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;

use super::{
    codec::Codec, convert::Instance, peer_loop::PeerLoop, router::MessageRouter,
    subscriptions::SubscriptionClaim,
};
use crate::{
    base::lock,
    call::Context,
    protocol::{
        Request,
        method::{Initialize, SetLevel, Subscribe, Unsubscribe},
    },
};

/// Loops that one connection keeps open. One that is made past this ends with its request.
const KEPT_LOOPS: usize = 128;

/// A connection, or a stateless HTTP request.
pub(super) struct HandlerSession<R: Codec> {
    handler: Instance<R>,
    router: Arc<MessageRouter>,
    /// The loop that belongs to no request.
    main_loop: OnceLock<PeerLoop<R>>,
    pool: Mutex<Pool<R>>,
    /// What it has subscribed to, by URI.
    pub(super) claims: Mutex<HashMap<String, SubscriptionClaim>>,
}

struct Pool<R: Codec> {
    idle: Vec<PeerLoop<R>>,
    room: usize,
}

impl<R: Codec> HandlerSession<R> {
    pub(super) fn new(handler: Instance<R>, router: MessageRouter) -> Self {
        let room = if router.peer().connection_id().is_some() { KEPT_LOOPS } else { 0 };
        let pool = Mutex::new(Pool { idle: Vec::new(), room });
        Self {
            handler,
            router: Arc::new(router),
            main_loop: OnceLock::new(),
            pool,
            claims: Mutex::default(),
        }
    }

    pub(super) fn handler(&self) -> &Instance<R> {
        &self.handler
    }

    pub(super) fn router(&self) -> &MessageRouter {
        &self.router
    }

    pub(super) fn main_loop(&self) -> &PeerLoop<R> {
        self.main_loop.get_or_init(|| self.lasting_loop())
    }

    /// The handler has answered `initialize`.
    pub(super) fn initialized(&self) {
        // It may have noted the version that the client asked for, in place of the one agreed.
        self.main_loop().refresh_peer_info();
        self.router.initialized();
    }

    pub(super) fn lease(self: &Arc<Self>, cx: &Context) -> Lease<R> {
        // These get the main loop, since a handler keeps their peer to send on later.
        // The `unsubscribe` for a listen request has no stream left to belong to.
        if matches!(cx.method(), Initialize::METHOD | SetLevel::METHOD | Subscribe::METHOD)
            || (cx.is::<Unsubscribe>() && cx.is_long_lived())
        {
            return Lease { session: self.clone(), peer_loop: None, is_pooled: false };
        }
        let pooled = if cx.is_long_lived() { None } else { self.pooled_loop() };
        let is_pooled = pooled.is_some();
        let peer_loop = pooled.unwrap_or_else(|| self.new_loop());
        peer_loop.assign(cx);
        Lease { session: self.clone(), peer_loop: Some(peer_loop), is_pooled }
    }

    /// A loop whose peer the handler has kept is the last choice, since it may send on it at any time.
    fn pooled_loop(&self) -> Option<PeerLoop<R>> {
        let mut pool = lock(&self.pool);
        match pool.idle.iter().rposition(|peer_loop| !peer_loop.is_kept()) {
            Some(place) => Some(pool.idle.swap_remove(place)),
            None if pool.room == 0 => pool.idle.pop(),
            None => {
                pool.room -= 1;
                drop(pool);
                Some(self.lasting_loop())
            }
        }
    }

    fn new_loop(&self) -> PeerLoop<R> {
        PeerLoop::open(self.handler.clone(), self.router.clone())
    }

    /// `rmcp`'s loop holds on to the span that it starts in, which must not be one request's.
    fn lasting_loop(&self) -> PeerLoop<R> {
        tracing::error_span!(parent: None, "mount").in_scope(|| self.new_loop())
    }
}

/// One request's use of a loop.
pub(super) struct Lease<R: Codec> {
    session: Arc<HandlerSession<R>>,
    /// `None` for the main loop.
    peer_loop: Option<PeerLoop<R>>,
    is_pooled: bool,
}

impl<R: Codec> Lease<R> {
    pub(super) fn peer(&self) -> &rmcp::Peer<R> {
        self.peer_loop.as_ref().unwrap_or_else(|| self.session.main_loop()).peer()
    }
}

impl<R: Codec> Drop for Lease<R> {
    fn drop(&mut self) {
        let Some(peer_loop) = self.peer_loop.take() else { return };
        peer_loop.release();
        if self.is_pooled {
            lock(&self.session.pool).idle.push(peer_loop);
        }
    }
}
