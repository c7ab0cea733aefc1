//! Bounds how many requests run at once. Others wait in turn, in a bounded queue.
//!
//! It suits a server's receiving chain and a client's sending chain.
//!
//! ```
//! use mcp_extend::Server;
//! use mcp_extend_middleware::concurrency_limit::ConcurrencyLimit;
//!
//! Server::builder("files", "1.0")
//!     .receiving("each", ConcurrencyLimit::per_caller(4).queue(16))
//!     .receiving("all", ConcurrencyLimit::new(64))
//!     .build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! Callers take turns at the free slots, and anonymous ones by IP address and then by session or
//! connection. When the queue is full, the newest request of whoever has the most in it fails with
//! [`code::OVERLOADED`].
//!
//! These take no slot: notifications, `ping`, `initialize` and `server/discover`; long-lived
//! requests, which [`Limits::streams`](mcp_extend::Limits::streams) bounds; and subrequests and
//! requests sent in the course of another call, which may be holding the last slot.

mod pool;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use mcp_extend::{Call, Error, Middleware, Next, Party, Reply, Tenant, code};
use tokio::sync::oneshot;

use self::pool::Pool;
use crate::common::{is_ordinary, lock};

/// The layer. Clones share their slots. See the [module](self).
#[derive(Debug, Clone)]
#[must_use]
pub struct ConcurrencyLimit {
    slots: usize,
    queue: usize,
    per_caller: bool,
    exempt: HashSet<String>,
    /// Only those with a request here, so it is no larger than their number.
    pools: Arc<Mutex<HashMap<Option<Party>, Pool>>>,
}

impl ConcurrencyLimit {
    /// Runs this many requests at once, whoever sends them. Zero refuses all.
    pub fn new(slots: usize) -> Self {
        Self {
            slots,
            queue: 1024,
            per_caller: false,
            exempt: HashSet::new(),
            pools: Arc::default(),
        }
    }

    /// Gives each caller this many slots, and a queue.
    ///
    /// Anonymous callers at one IP address share theirs, so more connections gain nothing. So do all
    /// on this machine, and those whose address is not known.
    pub fn per_caller(slots: usize) -> Self {
        Self { per_caller: true, ..Self::new(slots) }
    }

    /// How many requests may wait for a slot. The default is 1,024.
    pub fn queue(mut self, requests: usize) -> Self {
        self.queue = requests;
        self
    }

    /// Lets a method run without a slot, such as one that cancels the work that holds them.
    pub fn exempt(mut self, method: impl Into<String>) -> Self {
        self.exempt.insert(method.into());
        self
    }

    /// Takes over from the limit that this one replaces. If that has the same slots, its requests go on
    /// counting against them.
    pub fn replacing(mut self, earlier: &Self) -> Self {
        if (self.slots, self.per_caller) == (earlier.slots, earlier.per_caller) {
            self.pools = earlier.pools.clone();
        }
        self
    }

    /// A slot, or else a place in the queue.
    fn enter(&self, call: &Call) -> Option<Place<'_>> {
        if self.slots == 0 {
            return None;
        }
        let party = self.per_caller.then(|| call.tenant().party().clone());
        let mut pools = lock(&self.pools);
        let pool = pools.entry(party.clone()).or_default();
        let waiting = if pool.try_run(self.slots) {
            None
        } else {
            let tenant = call.tenant();
            Some(Waiting { turn: pool.join(&tenant, self.queue)?, tenant })
        };
        Some(Place { limit: self, party, waiting })
    }

    fn refusal(&self) -> Error {
        let Self { slots, queue, .. } = self;
        let message = format!("Too many requests at once: {slots} may run, and {queue} wait");
        Error::new(code::OVERLOADED, message).refused_by("concurrency-limit", "slots")
    }
}

/// A request's place in a pool, which is given up on drop.
struct Place<'a> {
    limit: &'a ConcurrencyLimit,
    party: Option<Party>,
    /// `None` once it runs.
    waiting: Option<Waiting>,
}

struct Waiting {
    tenant: Tenant,
    turn: oneshot::Receiver<()>,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut pools = lock(&self.limit.pools);
        let Some(pool) = pools.get_mut(&self.party) else { return };
        if let Some(Waiting { tenant, mut turn }) = self.waiting.take()
            // It may have been given a slot since it last looked.
            && turn.try_recv().is_err()
        {
            drop(turn);
            return pool.leave(&tenant);
        }
        pool.release();
        if pool.is_idle() {
            pools.remove(&self.party);
        }
    }
}

impl Middleware for ConcurrencyLimit {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        if !is_ordinary(&call) || self.exempt.contains(call.method()) {
            return next.run(call).await;
        }
        let mut place = self.enter(&call).ok_or_else(|| self.refusal())?;
        if let Some(Waiting { turn, .. }) = &mut place.waiting {
            turn.await.map_err(|_| self.refusal())?;
            place.waiting = None;
        }
        next.run(call).await
    }
}
