//! One caller's instance of a handler, and the lines that lead to that caller alone.
//!
//! An `rmcp::Peer` does not tell which request a message was sent for, so each request in flight
//! has a line to itself. Nor does it tell whether the handler kept it, so a line stays open while
//! its connection does, and later requests on that connection take it over.

use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;

use super::{codec::Codec, convert::Instance, line::Line, outlet::Outlet, subscriptions::Claim};
use crate::{
    base::lock,
    call::Context,
    protocol::{
        Request,
        method::{Initialize, SetLevel, Subscribe, Unsubscribe},
    },
};

/// Lines that one connection keeps open. One that is made past this ends with its request.
const KEPT_LINES: usize = 128;

/// A connection, or a stateless HTTP request.
pub(super) struct Session<R: Codec> {
    handler: Instance<R>,
    outlet: Arc<Outlet>,
    /// The line that belongs to no request.
    home: OnceLock<Line<R>>,
    pool: Mutex<Pool<R>>,
    /// What it has subscribed to, by URI.
    pub(super) claims: Mutex<HashMap<String, Claim>>,
}

struct Pool<R: Codec> {
    idle: Vec<Line<R>>,
    room: usize,
}

impl<R: Codec> Session<R> {
    pub(super) fn new(handler: Instance<R>, outlet: Outlet) -> Self {
        let room = if outlet.peer().connection_id().is_some() { KEPT_LINES } else { 0 };
        let pool = Mutex::new(Pool { idle: Vec::new(), room });
        Self {
            handler,
            outlet: Arc::new(outlet),
            home: OnceLock::new(),
            pool,
            claims: Mutex::default(),
        }
    }

    pub(super) fn handler(&self) -> &Instance<R> {
        &self.handler
    }

    pub(super) fn outlet(&self) -> &Outlet {
        &self.outlet
    }

    pub(super) fn home(&self) -> &Line<R> {
        self.home.get_or_init(|| self.lasting_line())
    }

    /// The handler has answered `initialize`.
    pub(super) fn greeted(&self) {
        // It may have noted the version that the client asked for, in place of the one agreed.
        self.home().introduce();
        self.outlet.greeted();
    }

    pub(super) fn lease(self: &Arc<Self>, cx: &Context) -> Lease<R> {
        // A handler takes the peer of these for what it will send later.
        // The `unsubscribe` for a listen request has no stream left to be tied to.
        if matches!(cx.method(), Initialize::METHOD | SetLevel::METHOD | Subscribe::METHOD)
            || (cx.is::<Unsubscribe>() && cx.is_long_lived())
        {
            return Lease { session: self.clone(), line: None, is_pooled: false };
        }
        let pooled = if cx.is_long_lived() { None } else { self.pooled_line() };
        let is_pooled = pooled.is_some();
        let line = pooled.unwrap_or_else(|| self.line());
        line.tie(cx);
        Lease { session: self.clone(), line: Some(line), is_pooled }
    }

    /// A line that the handler is known to send on by itself is the last choice.
    fn pooled_line(&self) -> Option<Line<R>> {
        let mut pool = lock(&self.pool);
        match pool.idle.iter().rposition(|line| !line.is_kept()) {
            Some(place) => Some(pool.idle.swap_remove(place)),
            None if pool.room == 0 => pool.idle.pop(),
            None => {
                pool.room -= 1;
                drop(pool);
                Some(self.lasting_line())
            }
        }
    }

    fn line(&self) -> Line<R> {
        Line::open(self.handler.clone(), self.outlet.clone())
    }

    /// `rmcp`'s loop holds on to the span that it starts in, which must not be one request's.
    fn lasting_line(&self) -> Line<R> {
        tracing::error_span!(parent: None, "mount").in_scope(|| self.line())
    }
}

/// One request's use of a line.
pub(super) struct Lease<R: Codec> {
    session: Arc<Session<R>>,
    /// `None` for the home line.
    line: Option<Line<R>>,
    is_pooled: bool,
}

impl<R: Codec> Lease<R> {
    pub(super) fn peer(&self) -> &rmcp::Peer<R> {
        self.line.as_ref().unwrap_or_else(|| self.session.home()).peer()
    }
}

impl<R: Codec> Drop for Lease<R> {
    fn drop(&mut self) {
        let Some(line) = self.line.take() else { return };
        line.untie();
        if self.is_pooled {
            lock(&self.session.pool).idle.push(line);
        }
    }
}
