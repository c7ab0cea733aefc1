//! Which backend serves which caller, and who gives way when there are too many.

use std::{
    ops::Deref,
    sync::{Arc, Mutex},
};

use foldhash::HashMap;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::{
    backend::Backend,
    builder::Settings,
    connection::{disconnect, is_listening},
    inbox::Audience,
};
use crate::{
    base::{Caller, Cancellation, Error, Party, Reason, code, lock},
    call::Context,
    protocol::{Revision, method::Initialize},
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    /// The spare backend, which is started ahead and goes to the first caller who needs one.
    Nobody,
    /// All stateless HTTP callers together, if the upstream is stateless too.
    Everybody,
    /// A byte stream, or a session over HTTP.
    Connection(u64),
    /// Stateless callers of an upstream that knows only the handshake.
    Translated(Translated),
    /// Handshake requests over HTTP for which the server keeps no session.
    Sessionless(Option<Caller>, Revision),
}

/// What the requests that share a translated session have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Translated {
    pub(super) caller: Option<Caller>,
    pub(super) connection: Option<u64>,
    /// A session has one set of capabilities.
    pub(super) capabilities: String,
    /// Tells apart the sessions of anonymous callers whose calls run at the same time.
    pub(super) number: usize,
}

impl Owner {
    pub(super) fn session(cx: &Context) -> Self {
        if cx.peer().is_sessionless() {
            return Self::Sessionless(cx.caller().cloned(), cx.revision());
        }
        cx.peer().connection_id().map_or(Self::Everybody, Self::Connection)
    }

    pub(super) fn stateless(cx: &Context) -> Self {
        if cx.http().is_some() { Self::Everybody } else { Self::session(cx) }
    }

    fn is_counted(&self) -> bool {
        !matches!(self, Self::Nobody | Self::Everybody)
    }

    fn connection(&self) -> Option<u64> {
        match self {
            Self::Connection(id) => Some(*id),
            Self::Translated(translated) => translated.connection,
            Self::Nobody | Self::Everybody | Self::Sessionless(..) => None,
        }
    }
}

struct Entry {
    backend: Arc<Backend>,
    /// Whose share it counts against. The spare has none.
    party: Option<Party>,
    /// Each [`Lease`] holds a clone.
    usage: Arc<Mutex<Usage>>,
}

#[derive(Clone, Copy)]
struct Usage {
    last: Instant,
    /// The caller has sent something besides `initialize`.
    is_used: bool,
}

/// A backend, which counts as in use while this is held.
pub(super) struct Lease {
    backend: Arc<Backend>,
    usage: Arc<Mutex<Usage>>,
}

impl Deref for Lease {
    type Target = Arc<Backend>;

    fn deref(&self) -> &Arc<Backend> {
        &self.backend
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.usage).last = Instant::now();
    }
}

impl Entry {
    fn lease(&self) -> Lease {
        Lease { backend: self.backend.clone(), usage: self.usage.clone() }
    }

    /// Whether it has no call in flight, and no caller with a stream open.
    fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.usage) == 1
            && !self.backend.inbox.audience().peer.as_ref().is_some_and(is_listening)
    }
}

type Table = HashMap<Owner, Entry>;

pub(super) struct Pool {
    settings: Arc<Settings>,
    table: Arc<Mutex<Table>>,
    tasks: TaskTracker,
    stop: Cancellation,
}

impl Pool {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            table: Arc::default(),
            tasks: TaskTracker::new(),
            stop: Cancellation::new(),
        }
    }

    pub(super) fn find(&self, owner: &Owner) -> Option<Lease> {
        lock(&self.table).get(owner).map(Entry::lease)
    }

    pub(super) fn spare(&self) -> Lease {
        lock(&self.table).entry(Owner::Nobody).or_insert_with(|| self.new_entry()).lease()
    }

    /// The backend of `owner`, who gets one if this is their first message.
    pub(super) fn lease(&self, owner: Owner, cx: &Context) -> Result<Lease, Error> {
        let mut table = lock(&self.table);
        if !table.contains_key(&owner) {
            let mut entry = self.take_unused(&mut table, &owner, cx)?;
            entry.party = Some(cx.tenant().party().clone());
            self.assign(&entry.backend, &owner, cx);
            table.insert(owner.clone(), entry);
        }
        let entry = &table[&owner];
        lock(&entry.usage).is_used |= !cx.is::<Initialize>();
        Ok(entry.lease())
    }

    /// Finds a backend for a new owner, if possible one whose process is running already.
    fn take_unused(&self, table: &mut Table, owner: &Owner, cx: &Context) -> Result<Entry, Error> {
        // The process that refused this connection's `server/discover` can still take `initialize`.
        if let Some(asked) = owner.connection().map(Owner::Connection)
            && table.get(&asked).is_some_and(|entry| !entry.backend.has_session())
            && let Some(entry) = table.remove(&asked)
        {
            return Ok(entry);
        }
        if owner.is_counted() {
            self.make_room(table, cx.tenant().party())?;
        }
        Ok(table.remove(&Owner::Nobody).unwrap_or_else(|| self.new_entry()))
    }

    fn new_entry(&self) -> Entry {
        let backend = Backend::new(self.settings.clone(), self.stop.child(), self.tasks.clone());
        let usage = Usage { last: Instant::now(), is_used: false };
        Entry { backend: Arc::new(backend), party: None, usage: Arc::new(Mutex::new(usage)) }
    }

    fn assign(&self, backend: &Arc<Backend>, owner: &Owner, cx: &Context) {
        let peer = owner.connection().map(|_| cx.peer().unrelated());
        let is_translated = matches!(owner, Owner::Translated(_));
        backend.inbox.set_audience(Audience {
            is_private: peer.is_some() || is_translated && cx.caller().is_some(),
            peer: peer.clone(),
            is_translated,
            notifier: Some(cx.notifier().clone()),
        });
        let (backend, table, owner) = (backend.clone(), self.table.clone(), owner.clone());
        self.tasks.spawn(async move {
            let serving = async {
                let Some(peer) = peer else { return std::future::pending().await };
                tokio::select! {
                    () = peer.closed() => {}
                    () = backend.keep_session_alive() => {}
                }
            };
            let _ = backend.stop.run(serving).await;
            let mut table = lock(&table);
            // The backend may have been transferred to another owner, and must then keep running.
            if table.get(&owner).is_some_and(|entry| Arc::ptr_eq(&entry.backend, &backend)) {
                table.remove(&owner);
                backend.stop.cancel(Reason::Disconnected);
            }
            drop(table);
            if backend.stop.reason().is_some() {
                backend.inbox.questions.reset();
            }
        });
    }

    /// Takes the backend away from `from`, whose era the upstream turned out not to speak. It becomes
    /// the spare, for `to` to pick up, or is stopped if `to` has no need of it.
    pub(super) fn transfer(&self, from: &Owner, to: &Owner) {
        let mut table = lock(&self.table);
        let Some(entry) = (from != to).then(|| table.remove(from)).flatten() else { return };
        if table.contains_key(to) || table.contains_key(&Owner::Nobody) {
            return entry.backend.stop.cancel(Reason::Disconnected);
        }
        entry.backend.inbox.set_audience(Audience::default());
        table.insert(Owner::Nobody, entry);
    }

    /// Ends another backend if the limit is reached. The party that has the most gives way first,
    /// and loses the backend that it is least likely to miss.
    fn make_room(&self, table: &mut Table, newcomer: &Party) -> Result<(), Error> {
        let counted = || table.iter().filter(|(owner, _)| owner.is_counted());
        let limit = self.settings.max_sessions;
        if counted().count() < limit {
            return Ok(());
        }
        let mut held = HashMap::<Option<&Party>, usize>::default();
        for (_, entry) in counted() {
            *held.entry(entry.party.as_ref()).or_default() += 1;
        }
        let own = held.get(&Some(newcomer)).copied().unwrap_or_default();
        let candidates = counted().filter_map(|(owner, entry)| {
            let (theirs, is_abandoned) = (held[&entry.party.as_ref()], entry.is_abandoned());
            let is_fair = entry.party.as_ref() == Some(newcomer) || theirs > own;
            let Usage { last, is_used } = *lock(&entry.usage);
            let rank = (theirs, is_abandoned, !is_used, last.elapsed());
            (is_abandoned && is_fair || theirs > own + 1).then_some((rank, owner))
        });
        let chosen = candidates.max_by_key(|(rank, _)| *rank).map(|(_, owner)| owner.clone());
        let Some((owner, entry)) = chosen.and_then(|owner| table.remove_entry(&owner)) else {
            let message =
                format!("Too many sessions with the upstream server: the limit is {limit}");
            return Err(Error::new(code::OVERLOADED, message));
        };
        // The caller's session ends too, since the state that it relies on is gone.
        if let (Owner::Connection(_), Some(peer)) = (owner, entry.backend.inbox.audience().peer) {
            disconnect(&peer, Reason::Displaced);
        }
        entry.backend.stop.cancel(Reason::Displaced);
        Ok(())
    }

    /// Returns once every child has exited.
    pub(super) async fn close(&self) {
        self.stop.cancel(Reason::Shutdown);
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.stop.cancel(Reason::Shutdown);
    }
}
