//! Keeps one anonymous client from using up the quota that all anonymous clients share.
//!
//! Beyond that quota lies a reserve of the same size. It is open to a connection for as long as that
//! holds less than a tenth of the quota.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use mcp_extend::Tenant;

use crate::{lock, store::Quota};

/// What each anonymous connection holds on this server.
#[derive(Default)]
pub(super) struct Reserve(Mutex<HashMap<Tenant, Usage>>);

#[derive(Default)]
struct Usage {
    /// Each unfinished task holds a clone.
    running: Running,
    /// When each of its tasks was made, oldest first.
    made_at: VecDeque<i64>,
}

/// Counts a task as unfinished for as long as it lives.
pub(super) type Running = Arc<()>;

impl Usage {
    fn running(&self) -> usize {
        Arc::strong_count(&self.running) - 1
    }
}

impl Reserve {
    /// The quota under which `tenant` may try to store another task.
    pub(super) fn claim(&self, tenant: Tenant, shared: Quota) -> (Quota, Running) {
        let mut tenants = lock(&self.0);
        let usage = tenants.entry(tenant).or_default();
        let widen =
            |limit: usize, held| if held < limit / 10 { limit.saturating_mul(2) } else { limit };
        let running = widen(shared.running, usage.running());
        let kept = widen(shared.kept, usage.made_at.len());
        (Quota { running, kept }, Arc::clone(&usage.running))
    }

    pub(super) fn record(&self, tenant: Tenant, now: i64) {
        lock(&self.0).entry(tenant).or_default().made_at.push_back(now);
    }

    pub(super) fn forget_before(&self, time: i64) {
        lock(&self.0).retain(|_, usage| {
            usage.made_at.drain(..usage.made_at.partition_point(|made_at| *made_at < time));
            usage.running() > 0 || !usage.made_at.is_empty()
        });
    }
}
