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
//! A request that finds the queue full fails at once with [`code::OVERLOADED`].
//!
//! These take no slot: notifications, `ping`, `initialize` and `server/discover`; long-lived
//! requests, which [`Limits::streams`](mcp_extend::Limits::streams) bounds; and subrequests and
//! requests sent in the course of another call, which may be holding the last slot.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use mcp_extend::{Call, Caller, Error, Middleware, Next, Reply, code};
use tokio::sync::Semaphore;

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
    pools: Arc<Mutex<HashMap<Option<Caller>, Pool>>>,
}

#[derive(Debug)]
struct Pool {
    slots: Arc<Semaphore>,
    /// Running and waiting.
    requests: usize,
}

impl ConcurrencyLimit {
    /// Runs this many requests at once, whoever sends them. Zero refuses all.
    pub fn new(slots: usize) -> Self {
        Self {
            slots: slots.min(Semaphore::MAX_PERMITS),
            queue: 1024,
            per_caller: false,
            exempt: HashSet::new(),
            pools: Arc::default(),
        }
    }

    /// Gives each caller this many slots, and a queue. Anonymous callers count as one.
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

    fn enter(&self, caller: Option<Caller>) -> Option<Place<'_>> {
        if self.slots == 0 {
            return None;
        }
        let mut pools = lock(&self.pools);
        let pool = pools
            .entry(caller.clone())
            .or_insert_with(|| Pool { slots: Arc::new(Semaphore::new(self.slots)), requests: 0 });
        (pool.requests < self.slots.saturating_add(self.queue)).then(|| {
            pool.requests += 1;
            Place { limit: self, caller, slots: pool.slots.clone() }
        })
    }
}

/// A request's place in a pool, running or waiting.
struct Place<'a> {
    limit: &'a ConcurrencyLimit,
    caller: Option<Caller>,
    slots: Arc<Semaphore>,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut pools = lock(&self.limit.pools);
        match pools.get_mut(&self.caller) {
            Some(pool) if pool.requests > 1 => pool.requests -= 1,
            _ => drop(pools.remove(&self.caller)),
        }
    }
}

impl Middleware for ConcurrencyLimit {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        if !is_ordinary(&call) || self.exempt.contains(call.method()) {
            return next.run(call).await;
        }
        let Some(place) = self.enter(call.caller().filter(|_| self.per_caller).cloned()) else {
            let Self { slots, queue, .. } = self;
            let message = format!("Too many requests at once: {slots} may run, and {queue} wait");
            return Err(
                Error::new(code::OVERLOADED, message).refused_by("concurrency-limit", "slots")
            );
        };
        let _slot = place.slots.acquire().await.map_err(Error::internal)?;
        next.run(call).await
    }
}
