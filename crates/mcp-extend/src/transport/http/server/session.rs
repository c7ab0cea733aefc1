//! Handshake sessions: unguessable, bound to their caller, capped and expiring.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    task::{Context, Poll},
    time::{Duration, SystemTime},
};

use http::{HeaderValue, StatusCode, request::Parts};
use tokio::time::Instant;

use super::{Rejection, Shared, auth::Rights};
use crate::{
    base::{Caller, Error, Reason, code, lock},
    call::{Channel, Framing, Outbox},
    engine::{Connection, Sink},
    protocol::{Revision, headers},
};

type Table = Mutex<HashMap<HeaderValue, Arc<Session>>>;

#[derive(Clone, Default)]
pub(super) struct Sessions(Arc<Table>);

pub(super) struct Session {
    pub(super) connection: Arc<Connection>,
    id: HeaderValue,
    caller: Option<Caller>,
    /// What the GET stream reads.
    outbox: Arc<Outbox>,
    table: Weak<Table>,
    state: Mutex<State>,
}

struct State {
    last_used: Instant,
    /// It has had more than its `initialize`.
    was_used: bool,
    /// Counts the GET streams; only the latest reads.
    turn: u64,
    is_attached: bool,
    rights: Rights,
}

/// The revision that the version header names, if there is one.
pub(super) fn header_revision(shared: &Shared, parts: &Parts) -> Result<Option<Revision>, Error> {
    let Some(version) = parts.headers.get(&headers::VERSION) else { return Ok(None) };
    shared
        .server
        .endpoint()
        .revisions
        .choose(&String::from_utf8_lossy(version.as_bytes()))
        .map(Some)
}

impl Sessions {
    /// The session that a request names. To another caller it does not exist.
    pub(super) fn find(&self, shared: &Shared, parts: &Parts) -> Result<Arc<Session>, Rejection> {
        header_revision(shared, parts).map_err(|error| Rejection::of_message(None, error))?;
        let session =
            parts.headers.get(&headers::SESSION).and_then(|id| lock(&self.0).get(id).cloned());
        let session = session.filter(|session| {
            session.caller.as_ref() == parts.extensions.get()
                && session.connection.state.closing.reason().is_none()
        });
        session
            .filter(|session| session.admit(parts.extensions.get()))
            .ok_or_else(|| Rejection::invalid(StatusCode::NOT_FOUND, "Session not found"))
    }

    pub(super) fn tenant(&self, parts: &Parts) -> Option<crate::base::Tenant> {
        let id = lock(&self.0).get(parts.headers.get(&headers::SESSION)?)?.connection.state.id;
        Some(crate::base::Tenant::new(parts.extensions.get(), Some(id)))
    }

    /// Keeps a session that has been initialized, and gives its id.
    pub(super) fn keep(
        &self,
        shared: &Shared,
        session: Arc<Session>,
    ) -> Result<HeaderValue, Error> {
        let mut table = lock(&self.0);
        let mut evicted = Vec::new();
        if table.len() >= shared.max_sessions {
            // Finding idle ones reads the whole table, so room is made for more than one.
            evicted =
                make_room(&mut table, session.caller.as_ref(), (shared.max_sessions / 64).max(1));
            if evicted.is_empty() {
                let limit = shared.max_sessions;
                return Err(Error::new(
                    code::OVERLOADED,
                    format!("Too many sessions: the limit is {limit}"),
                ));
            }
        }
        table.insert(session.id.clone(), session.clone());
        drop(table);
        evicted.into_iter().for_each(|evicted| evicted.end(Reason::Disconnected));
        tokio::spawn(watch(
            Arc::downgrade(&session),
            session.connection.clone(),
            shared.session_timeout,
        ));
        Ok(session.id.clone())
    }
}

/// Takes out up to `count` idle sessions. Whoever opens sessions without end loses their own, and
/// unused ones, first; with those of a first kind at hand, none of a later kind goes.
fn make_room(
    table: &mut HashMap<HeaderValue, Arc<Session>>,
    caller: Option<&Caller>,
    count: usize,
) -> Vec<Arc<Session>> {
    let rank = |session: &Arc<Session>| {
        let (was_used, since) = session.idle()?;
        let is_in_handshake = !was_used && since.elapsed() < Duration::from_secs(1);
        Some((
            (session.caller.as_ref() != caller, is_in_handshake, was_used),
            since,
            session.id.clone(),
        ))
    };
    let mut idle: Vec<_> = table.values().filter_map(rank).collect();
    // So many in the middle of a handshake are a flood, and are not spared.
    if idle.iter().filter(|((_, is_in_handshake, _), ..)| *is_in_handshake).count()
        > (table.len() / 2).max(8)
    {
        idle.iter_mut().for_each(|((_, is_in_handshake, _), ..)| *is_in_handshake = false);
    }
    idle.sort_unstable();
    let first_kind = idle.chunk_by(|a, b| a.0 == b.0).next().unwrap_or_default();
    first_kind.iter().take(count).filter_map(|(.., id)| table.remove(id)).collect()
}

/// Ends a session that has been idle for too long, or whose server shuts down.
async fn watch(session: Weak<Session>, connection: Arc<Connection>, timeout: Duration) {
    let expiry = async {
        let mut left = timeout;
        while !left.is_zero() {
            tokio::time::sleep(left).await;
            let idle = session.upgrade().and_then(|session| session.idle());
            left = idle.map_or(timeout, |(_, since)| timeout.saturating_sub(since.elapsed()));
        }
    };
    let reason = tokio::select! {
        () = expiry => Reason::Disconnected,
        reason = connection.state.closed.cancelled() => reason,
        reason = connection.endpoint.lifecycle.halted.cancelled() => reason,
    };
    connection.drain(reason, true).await;
    session.upgrade().into_iter().for_each(|session| session.end(reason));
}

impl Session {
    pub(super) fn new(shared: &Shared, caller: Option<Caller>) -> Arc<Self> {
        let endpoint = shared.server.endpoint();
        let outbox = Arc::new(Outbox::new(Framing::Events, endpoint.limits.write_buffer));
        outbox.set_attached(false);
        let mut id = headers::encode(&format!("{:032x}", rand::random::<u128>()));
        id.set_sensitive(true);
        let mut rights = Rights::default();
        if let Some(caller) = &caller {
            rights.renew(caller);
        }
        Arc::new(Self {
            connection: Connection::new(endpoint, Sink::Stream(outbox.clone())),
            id,
            caller,
            outbox,
            table: Arc::downgrade(&shared.sessions.0),
            state: Mutex::new(State {
                last_used: Instant::now(),
                was_used: false,
                turn: 0,
                is_attached: false,
                rights,
            }),
        })
    }

    /// Takes note of a request. Ends the session, and gives `false`, if it has outlived its rights.
    fn admit(&self, caller: Option<&Caller>) -> bool {
        let mut state = lock(&self.state);
        (state.last_used, state.was_used) = (Instant::now(), true);
        let has_rights = caller.is_none_or(|caller| state.rights.renew(caller));
        drop(state);
        if !has_rights {
            self.end(Reason::Expired);
        }
        has_rights
    }

    pub(super) fn expiry(&self) -> Option<SystemTime> {
        lock(&self.state).rights.expiry
    }

    pub(super) fn touch(&self) {
        let mut state = lock(&self.state);
        (state.last_used, state.was_used) = (Instant::now(), true);
    }

    /// Whether it was ever used and when last, unless it is in use now.
    fn idle(&self) -> Option<(bool, Instant)> {
        let is_running = self.connection.has_running();
        let state = lock(&self.state);
        (!is_running && !state.is_attached).then_some((state.was_used, state.last_used))
    }

    pub(super) fn end(&self, reason: Reason) {
        let _removed = self.table.upgrade().and_then(|table| lock(&table).remove(&self.id));
        self.connection.close(reason);
    }

    /// Gives a new GET stream its turn.
    pub(super) fn attach(&self) -> u64 {
        let mut state = lock(&self.state);
        (state.turn, state.is_attached) = (state.turn + 1, true);
        self.outbox.set_attached(true);
        state.turn
    }

    pub(super) fn detach(&self, turn: u64) {
        let mut state = lock(&self.state);
        if state.turn == turn {
            (state.last_used, state.is_attached) = (Instant::now(), false);
            self.outbox.set_attached(false);
        }
    }

    pub(super) fn poll_take(&self, turn: u64, cx: &Context<'_>, spare: &mut Vec<u8>) -> Poll<bool> {
        let state = lock(&self.state);
        if state.turn == turn { self.outbox.poll_take(cx, spare) } else { Poll::Ready(false) }
    }
}

/// One whose `initialize` failed, or whose service is gone, must let go of what waits for its end.
impl Drop for Session {
    fn drop(&mut self) {
        self.connection.close(Reason::Disconnected);
    }
}
