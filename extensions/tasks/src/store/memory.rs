use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use mcp_extend::BoxError;

use super::{Admission, Quota, Record, Store, async_trait};
use crate::lock;

/// A [`Store`] for tests, which ends with the process. Clones share their records.
#[derive(Debug, Clone, Default)]
pub struct MemoryStore(Arc<Mutex<HashMap<String, Leased>>>);

#[derive(Debug)]
struct Leased {
    record: Record,
    until: Instant,
}

impl MemoryStore {
    fn ids(&self, is_wanted: impl Fn(&Leased) -> bool) -> Vec<String> {
        let records = lock(&self.0);
        records.iter().filter(|(_, leased)| is_wanted(leased)).map(|(id, _)| id.clone()).collect()
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn open(&self) -> Result<(), BoxError> {
        Ok(())
    }

    async fn insert(
        &self,
        record: &Record,
        lease: Duration,
        quota: Quota,
        now: i64,
    ) -> Result<Admission, BoxError> {
        let mut records = lock(&self.0);
        let kept = records.values().map(|leased| &leased.record);
        let kept = kept.filter(|other| other.owner == record.owner && other.expires_at > now);
        let running = kept.clone().filter(|other| !other.is_finished);
        let admission = quota.admit(running.count(), kept.count());
        if admission == Admission::Admitted {
            let leased = Leased { record: record.clone(), until: Instant::now() + lease };
            records.insert(record.id.clone(), leased);
        }
        Ok(admission)
    }

    async fn get(&self, id: &str) -> Result<Option<Record>, BoxError> {
        Ok(lock(&self.0).get(id).map(|leased| leased.record.clone()))
    }

    async fn replace(&self, record: &Record) -> Result<bool, BoxError> {
        let mut records = lock(&self.0);
        let stored = records.get_mut(&record.id).map(|leased| &mut leased.record);
        let stored = stored.filter(|stored| stored.version + 1 == record.version);
        Ok(stored.map(|stored| stored.clone_from(record)).is_some())
    }

    async fn renew(&self, runner: &str, lease: Duration) -> Result<(), BoxError> {
        for leased in lock(&self.0).values_mut().filter(|leased| leased.record.runner == runner) {
            leased.until = Instant::now() + lease;
        }
        Ok(())
    }

    async fn signalled(&self, runner: &str) -> Result<Vec<String>, BoxError> {
        Ok(self.ids(|leased| leased.record.is_signalled && leased.record.runner == runner))
    }

    async fn abandoned(&self) -> Result<Vec<String>, BoxError> {
        Ok(self.ids(|leased| !leased.record.is_finished && leased.until <= Instant::now()))
    }

    async fn purge(&self, now: i64) -> Result<(), BoxError> {
        lock(&self.0).retain(|_, leased| leased.record.expires_at > now);
        Ok(())
    }
}
