//! Keeps one anonymous client from using up the quota that all anonymous clients share.
//!
//! Beyond that quota lie two reserves of the same size. The first is open to a connection for as long
//! as that holds less than a tenth of the quota. A client can use it up by connecting again and again,
//! so the second is open only to a machine that holds as little.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
    sync::{Arc, Mutex},
};

use mcp_extend::{Party, Tenant};

use crate::{lock, store::Quota};

/// What each anonymous connection, and each machine, holds on this server.
#[derive(Default)]
pub(super) struct Reserve {
    connections: Holders<Tenant>,
    machines: Holders<Party>,
}

/// Counts a task as unfinished for as long as it lives.
pub(super) type Running = [Arc<()>; 2];

impl Reserve {
    /// The quota under which `tenant` may try to store another task.
    pub(super) fn claim(&self, tenant: Tenant, shared: Quota) -> (Quota, Running) {
        let (machine, for_machine) = self.machines.claim(tenant.party().clone());
        let (connection, for_connection) = self.connections.claim(tenant);
        let widen = |limit: usize, held: [usize; 2]| {
            limit.saturating_mul(1 + held.iter().filter(|held| **held < limit / 10).count())
        };
        let running = widen(shared.running, [connection.running, machine.running]);
        let kept = widen(shared.kept, [connection.kept, machine.kept]);
        (Quota { running, kept }, [for_connection, for_machine])
    }

    pub(super) fn record(&self, tenant: Tenant, now: i64) {
        self.machines.record(tenant.party().clone(), now);
        self.connections.record(tenant, now);
    }

    pub(super) fn forget_before(&self, time: i64) {
        self.machines.forget_before(time);
        self.connections.forget_before(time);
    }
}

struct Holders<K>(Mutex<HashMap<K, Usage>>);

#[derive(Default)]
struct Usage {
    /// Each unfinished task holds a clone.
    running: Arc<()>,
    /// When each of its tasks was made, oldest first.
    made_at: VecDeque<i64>,
}

impl Usage {
    fn running(&self) -> usize {
        Arc::strong_count(&self.running) - 1
    }
}

impl<K> Default for Holders<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash> Holders<K> {
    /// How many tasks `holder` has, and the mark of one more that is unfinished.
    fn claim(&self, holder: K) -> (Quota, Arc<()>) {
        let mut holders = lock(&self.0);
        let usage = holders.entry(holder).or_default();
        let held = Quota { running: usage.running(), kept: usage.made_at.len() };
        (held, Arc::clone(&usage.running))
    }

    fn record(&self, holder: K, now: i64) {
        lock(&self.0).entry(holder).or_default().made_at.push_back(now);
    }

    fn forget_before(&self, time: i64) {
        lock(&self.0).retain(|_, usage| {
            usage.made_at.drain(..usage.made_at.partition_point(|made_at| *made_at < time));
            usage.running() > 0 || !usage.made_at.is_empty()
        });
    }
}
