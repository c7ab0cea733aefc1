//! A listener's TCP connections: how many there may be, and which give way at that limit.

use std::{
    cmp::Reverse,
    hash::{BuildHasher, Hash},
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use foldhash::{HashMap, fast::FixedState};
use tokio::{
    task::{Id, JoinSet},
    time::Instant,
};

use super::sender::Socket;
use crate::{
    base::{Caller, Cancellation, Machine, Reason},
    call::ConnectionState,
};

/// A new connection has this long to send its request and get a quick answer.
const GRACE: Duration = Duration::from_millis(250);
/// One for each call, stream and session that the default limits allow.
const MOST: usize = 40_000;

/// Leaves a quarter of the process's descriptors for files and outgoing connections.
pub(super) fn default_limit() -> usize {
    #[cfg(unix)]
    if let Some(descriptors) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current
    {
        return usize::try_from(descriptors / 4 * 3).map_or(MOST, |share| share.min(MOST));
    }
    MOST
}

/// What the listener knows about one connection. Its requests keep that up to date without a lock.
pub(super) struct Usage {
    accepted: Instant,
    /// A hash of its latest caller, or else of its network address.
    owner: AtomicU64,
    was_used: AtomicBool,
    is_busy: AtomicBool,
    /// Closes it: gracefully for [`Reason::Shutdown`], and else at once.
    pub(super) closing: Cancellation,
}

impl Usage {
    pub(super) fn begin_request(self: &Arc<Self>) -> Busy {
        self.was_used.store(true, Relaxed);
        self.is_busy.store(true, Relaxed);
        Busy(self.clone())
    }

    pub(super) fn set_caller(&self, caller: &Caller) {
        self.owner.store(hash(caller), Relaxed);
    }
}

/// A request whose response has not been sent.
pub(super) struct Busy(Arc<Usage>);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.is_busy.store(false, Relaxed);
    }
}

pub(super) fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

pub(super) struct Connections {
    limit: usize,
    tasks: JoinSet<()>,
    /// Those that have not been told to give way.
    open: HashMap<Id, Arc<Usage>>,
}

impl Connections {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, tasks: JoinSet::new(), open: HashMap::default() }
    }

    pub(super) fn spawn<F>(&mut self, peer: SocketAddr, serve: impl FnOnce(Socket, Arc<Usage>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let usage = Arc::new(Usage {
            accepted: Instant::now(),
            owner: hash(Machine::from(peer.ip())).into(),
            was_used: false.into(),
            is_busy: false.into(),
            closing: Cancellation::new(),
        });
        let id = Some(ConnectionState::new_id());
        let socket = Socket { id, address: Some(peer), usage: Some(usage.clone()) };
        self.open.insert(self.tasks.spawn(serve(socket, usage.clone())).id(), usage);
    }

    /// Waits for a connection to close. `None` if there are none.
    pub(super) async fn closed(&mut self) -> Option<()> {
        let joined = self.tasks.join_next_with_id().await?;
        self.open.remove(&joined.map_or_else(|error| error.id(), |(id, ())| id));
        Some(())
    }

    /// Closes some connections if the last one went past the limit. Tells whether there is room now.
    pub(super) fn make_room(&mut self) -> bool {
        if self.open.len() > self.limit {
            self.close_some();
        }
        self.tasks.len() <= self.limit
    }

    /// Closes some connections of whoever has the most. Idle ones go first, unless they are so few
    /// that they are just those of ordinary callers between two calls. Nobody loses the only
    /// connection that they are using.
    pub(super) fn close_some(&mut self) {
        let mut groups: HashMap<_, Vec<_>> = HashMap::default();
        for (id, usage) in &self.open {
            let Usage { owner, was_used, is_busy, accepted, .. } = &**usage;
            let group = (is_busy.load(Relaxed), was_used.load(Relaxed), owner.load(Relaxed));
            groups.entry(group).or_default().push((*accepted, *id));
        }
        let idle = groups.iter().filter(|((is_busy, ..), _)| !is_busy);
        let idle_go_first = idle.map(|(_, group)| group.len()).sum::<usize>() > self.open.len() / 8;
        let candidates = groups.into_iter().filter(|((is_busy, ..), it)| !is_busy || it.len() > 1);
        let largest = candidates.max_by_key(|((is_busy, was_used, _), group)| {
            (*is_busy != idle_go_first, group.len(), Reverse(*was_used))
        });
        let Some((_, mut group)) = largest else { return };

        // Finding them reads the whole table, so room is made for more than one.
        let count = (self.open.len() / 64).min(group.len() / 2).max(1);
        group.retain(|(accepted, _)| accepted.elapsed() >= GRACE);
        group.sort_unstable_by_key(|(accepted, _)| *accepted);
        // Anonymous callers at one address are one group. Its oldest connections were there before
        // a flood, and its newest may be the ones that the room is made for.
        let first = group.len().saturating_sub(count).div_ceil(2);
        for (_, id) in group.iter().skip(first).take(count) {
            if let Some(usage) = self.open.remove(id) {
                usage.closing.cancel(Reason::Displaced);
            }
        }
    }

    /// Lets each connection finish its response, and waits for all to close.
    pub(super) async fn shut_down(&mut self) {
        for usage in self.open.values() {
            usage.closing.cancel(Reason::Shutdown);
        }
        while self.closed().await.is_some() {}
    }
}
