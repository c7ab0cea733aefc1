//! Handshake sessions: unguessable, bound to their caller, capped and expiring.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak, atomic::Ordering},
    task::{Context, Poll},
    time::{Duration, SystemTime},
};

use http::{HeaderValue, StatusCode, request::Parts};
use tokio::time::Instant;

use super::{
    Rejection, SMALL_BODY, Shared,
    auth::Rights,
    eviction::{self, Activity},
};
use crate::{
    base::{Caller, Error, Permit, Reason, Tenant, code, lock},
    call::{Channel, Framing, Origin, Outbox},
    engine::{Connection, Sink},
    protocol::{PeerInfo, Revision, headers},
};

type Table = Mutex<HashMap<HeaderValue, Arc<Session>>>;

/// Each open response of a session holds a clone.
pub(super) type Attendance = Arc<()>;

#[derive(Clone, Default)]
pub(super) struct Sessions(Arc<Table>);

pub(super) struct Session {
    pub(super) connection: Arc<Connection>,
    id: HeaderValue,
    caller: Option<Caller>,
    /// Its caller, or else the connection that it was opened on.
    pub(super) opener: Tenant,
    attendance: Attendance,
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

    /// The number of the connection that a session is, if it exists.
    pub(super) fn connection_id(&self, id: &HeaderValue) -> Option<u64> {
        Some(lock(&self.0).get(id)?.connection.state.id)
    }

    /// Keeps a session that has been initialized, and gives its id. The session holds on to its
    /// `initialize` for the client's capabilities, so that request's `size` counts as its memory.
    pub(super) fn keep(
        &self,
        shared: &Shared,
        session: Arc<Session>,
        size: usize,
    ) -> Result<HeaderValue, Error> {
        let (budget, closed) = (&shared.server.endpoint().memory, &session.connection.state.closed);
        let memory = (size > SMALL_BODY).then(|| budget.take(&session.opener, size, closed));
        let memory = memory.transpose()?;
        loop {
            let mut table = lock(&self.0);
            if table.len() < shared.max_sessions {
                table.insert(session.id.clone(), session.clone());
                break;
            }
            let start = rand::random_range(0..=table.len());
            let all = table.values().skip(start).chain(table.values().take(start));
            let sample: Vec<_> = all.take(eviction::SAMPLE).cloned().collect();
            drop(table);
            let Some(evicted) = eviction::choose(&sample, &session) else {
                let message = format!("Too many sessions: the limit is {}", shared.max_sessions);
                return Err(Error::new(code::OVERLOADED, message));
            };
            evicted.end(Reason::Displaced);
        }
        tokio::spawn(watch(
            Arc::downgrade(&session),
            session.connection.clone(),
            shared.session_timeout,
            memory,
        ));
        Ok(session.id.clone())
    }
}

/// Ends a session that has been idle for too long, or whose server shuts down.
async fn watch(
    session: Weak<Session>,
    connection: Arc<Connection>,
    timeout: Duration,
    _memory: Option<Permit>,
) {
    let expiry = async {
        let mut left = timeout;
        while !left.is_zero() {
            tokio::time::sleep(left).await;
            left = match session.upgrade().map(|session| session.activity()) {
                Some((Activity::Unused | Activity::Idle, since)) => {
                    timeout.saturating_sub(since.elapsed())
                }
                _ => timeout,
            };
        }
    };
    let reason = tokio::select! {
        () = expiry => Reason::Disconnected,
        reason = connection.state.closed.cancelled() => reason,
        reason = connection.endpoint.lifecycle.halted.cancelled() => reason,
    };
    connection.drain(reason, true).await;
    if let Some(session) = session.upgrade() {
        session.end(reason);
    }
}

impl Session {
    pub(super) fn new(shared: &Shared, origin: &Origin) -> Arc<Self> {
        let caller = origin.caller.clone();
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
            opener: Tenant::new(caller.as_ref(), origin.machine, origin.socket),
            caller,
            attendance: Attendance::default(),
            outbox,
            table: Arc::downgrade(&shared.sessions.0),
            state: Mutex::new(State {
                last_used: Instant::now(),
                was_used: false,
                turn: 0,
                rights,
            }),
        })
    }

    /// Stands in for a session where none are kept, for one request. Its client is taken to have no
    /// capabilities, and could not get an answer to us.
    pub(super) fn transient(
        shared: &Shared,
        origin: &Origin,
        parts: &Parts,
    ) -> Result<Arc<Self>, Error> {
        let revision = match header_revision(shared, parts)? {
            Some(revision) => revision,
            None => shared.server.endpoint().revisions.choose(Revision::V2025_03_26.as_str())?,
        };
        let session = Self::new(shared, origin);
        session.connection.state.set_peer(PeerInfo::unknown(revision));
        session.connection.state.is_sessionless.store(true, Ordering::Relaxed);
        session.connection.expect_no_answers();
        Ok(session)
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

    /// Marks the session as attended, until the mark is dropped.
    pub(super) fn attend(&self) -> Attendance {
        self.attendance.clone()
    }

    /// What it is doing, and when it was last used.
    pub(super) fn activity(&self) -> (Activity, Instant) {
        let is_running = self.connection.has_running();
        let state = lock(&self.state);
        let activity = if Arc::strong_count(&self.attendance) > 1 {
            Activity::Attended
        } else if is_running {
            Activity::Running
        } else if state.was_used {
            Activity::Idle
        } else {
            Activity::Unused
        };
        (activity, state.last_used)
    }

    pub(super) fn end(&self, reason: Reason) {
        let _removed = self.table.upgrade().and_then(|table| lock(&table).remove(&self.id));
        self.connection.close(reason);
    }

    /// Gives a new GET stream its turn.
    pub(super) fn attach(&self) -> u64 {
        let mut state = lock(&self.state);
        state.turn += 1;
        self.outbox.set_attached(true);
        state.turn
    }

    pub(super) fn detach(&self, turn: u64) {
        let mut state = lock(&self.state);
        if state.turn == turn {
            state.last_used = Instant::now();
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
