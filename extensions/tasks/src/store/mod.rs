//! Where tasks are kept.
//!
//! A store holds opaque records and makes a few writes atomic. All that they mean is decided above it.

mod memory;
#[cfg(feature = "sqlite")]
mod sql;

use std::time::Duration;

pub use async_trait::async_trait;
use mcp_extend::BoxError;

pub use self::memory::MemoryStore;

/// One task, as a [`Store`] sees it. Times are milliseconds since 1970, and no text holds a NUL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    /// The key.
    pub id: String,
    /// Stands for the caller. It never changes.
    pub owner: String,
    /// The server process that does the work. It never changes.
    pub runner: String,
    /// One more with each write.
    pub version: i64,
    /// The task has reached a final status.
    pub is_finished: bool,
    /// There is news for the runner.
    pub is_signalled: bool,
    /// From this time on, the task counts as gone.
    pub expires_at: i64,
    /// All the rest, in a format that carries its own version. Give it back as it came.
    pub body: String,
}

/// How many unexpired records one owner may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Quota {
    /// Unfinished ones.
    pub running: usize,
    /// Finished or not.
    pub kept: usize,
}

impl Quota {
    /// Whether an owner who has this many may have another.
    pub fn admit(self, running: usize, kept: usize) -> Admission {
        if running >= self.running {
            Admission::TooManyRunning
        } else if kept >= self.kept {
            Admission::TooManyKept
        } else {
            Admission::Admitted
        }
    }
}

/// What came of an [`insert`](Store::insert).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    /// The record is stored.
    Admitted,
    /// The owner is at [`Quota::running`].
    TooManyRunning,
    /// The owner is at [`Quota::kept`].
    TooManyKept,
}

/// Storage for tasks: a `Storage`, a [`MemoryStore`], or your own.
///
/// A write is durable, and visible to every replica, before it returns. Each unfinished record has
/// a lease, which is measured on the store's own clock so that replicas need not agree on the time.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Runs once, before any other method.
    async fn open(&self) -> Result<(), BoxError>;

    /// Adds a record if its owner's quota allows, as one step. Those expired at `now` do not count.
    async fn insert(
        &self,
        record: &Record,
        lease: Duration,
        quota: Quota,
        now: i64,
    ) -> Result<Admission, BoxError>;

    /// The record with this id, expired or not.
    async fn get(&self, id: &str) -> Result<Option<Record>, BoxError>;

    /// Writes `record` if the stored one has the version just before its own, and tells whether it did.
    async fn replace(&self, record: &Record) -> Result<bool, BoxError>;

    /// Makes the leases of a runner's unfinished records end `lease` from now.
    async fn renew(&self, runner: &str, lease: Duration) -> Result<(), BoxError>;

    /// The ids of a runner's signalled records.
    async fn signalled(&self, runner: &str) -> Result<Vec<String>, BoxError>;

    /// The ids of the unfinished records whose leases have ended.
    async fn abandoned(&self) -> Result<Vec<String>, BoxError>;

    /// Deletes the records that are expired at `now`.
    async fn purge(&self, now: i64) -> Result<(), BoxError>;
}
