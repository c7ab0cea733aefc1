//! What is expected of each task, in memory that is shared out by caller.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    fmt,
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_extend::Party;
use moka::sync::Cache;

use super::tasks::{Expected, Owner};
use crate::common::{fingerprint::Key, lock};

const MAX_TASKS: usize = 100_000;
const IDLE: Duration = Duration::from_secs(7 * 24 * 3600);

/// Which tool each task is from. Clones are handles to the same record. See
/// [`Validate::keep_tasks_in`](super::Validate::keep_tasks_in).
#[derive(Clone)]
pub struct TaskRecord {
    tasks: Cache<Key, Expected>,
    shares: Arc<Mutex<Shares>>,
}

impl TaskRecord {
    /// A record of at most `tasks` tasks, in place of the default 100,000. When it is full, the caller
    /// with the most loses their oldest.
    pub fn with_capacity(tasks: usize) -> Self {
        let shares = Shares { room: tasks, ..Shares::default() };
        let tasks = Cache::builder().time_to_idle(IDLE).build();
        Self { tasks, shares: Arc::new(Mutex::new(shares)) }
    }

    /// Notes what is expected of one task, or with no `id` of all the owner's that are not known.
    pub(super) fn insert(&self, owner: &Owner, id: Option<&str>, expected: Expected) {
        let key = owner.key(id);
        if self.tasks.entry(key).and_upsert_with(|_| expected).is_old_value_replaced() {
            return;
        }
        let displaced = lock(&self.shares).add(owner.tenant.party(), key);
        if let Some(displaced) = displaced {
            self.tasks.invalidate(&displaced);
        }
    }

    pub(super) fn get(&self, owner: &Owner, id: Option<&str>) -> Option<Expected> {
        self.tasks.get(&owner.key(id))
    }
}

impl Default for TaskRecord {
    fn default() -> Self {
        Self::with_capacity(MAX_TASKS)
    }
}

impl fmt::Debug for TaskRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskRecord").finish_non_exhaustive()
    }
}

/// Who holds which tasks. A party goes by its hash, which has an order and keeps no claims alive.
#[derive(Default)]
struct Shares {
    room: usize,
    hasher: RandomState,
    /// Oldest first.
    held: HashMap<u64, VecDeque<Key>>,
    /// Each party, after the number of its tasks.
    by_size: BTreeSet<(usize, u64)>,
}

impl Shares {
    /// Gives the task that has to make room, if one does.
    fn add(&mut self, party: &Party, task: Key) -> Option<Key> {
        self.change(self.hasher.hash_one(party), |tasks| tasks.push_back(task));
        if let Some(room) = self.room.checked_sub(1) {
            self.room = room;
            return None;
        }
        let (_, largest) = *self.by_size.last()?;
        self.change(largest, VecDeque::pop_front)
    }

    fn change<R>(&mut self, party: u64, change: impl FnOnce(&mut VecDeque<Key>) -> R) -> R {
        let mut tasks = self.held.remove(&party).unwrap_or_default();
        self.by_size.remove(&(tasks.len(), party));
        let outcome = change(&mut tasks);
        if !tasks.is_empty() {
            tasks.shrink_to(tasks.len() * 4);
            self.by_size.insert((tasks.len(), party));
            self.held.insert(party, tasks);
        }
        outcome
    }
}
