//! Keeps a worker running for each subscription that this process holds.

use std::{collections::HashMap, sync::Arc, time::Duration};

use mcp_extend::{BoxError, Cancellation, Error, Reason};
use mcp_extend_storage::Transaction;
use tokio::{sync::Mutex, time::Instant};

use super::{
    sender::Sender,
    store::{Progress, Store, Subscription, Terms},
    vault,
    worker::{Shared, Worker},
};
use crate::{
    Mode, errors, random_token,
    server::{Core, repeat, topic::Position},
};

/// A lease, in sync intervals.
const LEASE: u32 = 20;
/// How long a subscription waits for a process that has its event type, in sync intervals.
const ORPHANED: u32 = 600;

type Workers = HashMap<String, Worker>;

pub(in crate::server) struct Dispatcher {
    pub(super) core: Arc<Core>,
    /// `None` while webhooks are off.
    shared: Option<Arc<Shared>>,
    /// Held while the table is written too, so that the two agree.
    workers: Mutex<Workers>,
}

impl Dispatcher {
    pub(in crate::server) fn new(core: Arc<Core>) -> Result<Self, BoxError> {
        if let Some(webhooks) = &core.settings.webhooks {
            vault::check_keys(&webhooks.encryption_keys, core.storage.file())?;
        }
        let sender = core.settings.webhooks.clone().map(Sender::new).transpose()?;
        let shared = sender.map(|sender| {
            let store = Store::new(core.storage.clone(), core.settings.sync_interval * LEASE);
            Arc::new(Shared { core: core.clone(), sender, store, stop: Cancellation::new() })
        });
        Ok(Self { core, shared, workers: Mutex::default() })
    }

    pub(super) fn shared(&self) -> Result<&Arc<Shared>, Error> {
        self.shared.as_ref().ok_or_else(|| errors::mode_not_offered(Mode::Webhook))
    }

    pub(in crate::server) async fn start(&self) -> Result<(), BoxError> {
        self.core.log.open().await?;
        let Some(shared) = &self.shared else { return Ok(()) };
        shared.store.open(&shared.sender.policy.encryption_keys).await
    }

    pub(in crate::server) async fn run(self: Arc<Self>, stop: Cancellation) {
        let Some(shared) = &self.shared else { return };
        let (started, pause) = (Instant::now(), self.core.settings.sync_interval);
        let _ = stop.run(repeat("lease webhooks", pause, || self.sync(shared, started))).await;

        shared.stop.cancel(Reason::Shutdown);
        let workers = std::mem::take(&mut *self.workers.lock().await);
        let release = async { shared.store.release(save(&shared.store, &workers).await?.0).await };
        if let Err(error) = release.await {
            tracing::warn!(?error, "webhooks wait for their leases to lapse");
        }
    }

    async fn sync(&self, shared: &Arc<Shared>, started: Instant) -> Result<(), Error> {
        // During an upgrade, another process may have an event type that we lack, or we may be
        // about to define it. So a subscription to an unknown type is left alone for a while, and
        // only then taken over and ended.
        let orphaned = self.core.settings.sync_interval * ORPHANED;
        let takeover_delay = |name: &str| match self.core.defined(name) {
            Some(_) => Some(Duration::ZERO),
            None => (started.elapsed() >= orphaned).then_some(orphaned),
        };
        let mut workers = self.workers.lock().await;
        let (transaction, saved) = save(&shared.store, &workers).await?;
        let held =
            shared.store.lease(transaction, takeover_delay).await.map_err(Error::internal)?;
        for (id, progress) in saved {
            workers.entry(id).and_modify(|worker| worker.saved = progress);
        }

        let mut before = std::mem::take(&mut *workers);
        for (id, salt, version) in held {
            let running = before.remove(&id).filter(|worker| worker.is_running(&salt));
            let is_current = running.as_ref().is_some_and(|worker| worker.version == version);
            workers.extend(running.map(|worker| (id.clone(), worker)));
            if is_current {
                continue;
            }
            match (shared.store.get(&id).await, workers.get_mut(&id)) {
                (Ok(Some(stored)), Some(worker)) => worker.amend(&stored),
                (Ok(Some(stored)), None) => drop(workers.insert(id, Worker::start(shared, stored))),
                (Ok(None), _) => drop(workers.remove(&id)),
                (Err(error), _) => tracing::warn!(id, ?error, "cannot read a subscription"),
            }
        }
        Ok(())
    }

    /// Refreshes the subscription if it is live, and else creates it at `start`. Returns it, with
    /// the terms that it had before.
    pub(super) async fn upsert(
        &self,
        id: &str,
        mut terms: Terms,
        start: Position,
    ) -> Result<(Subscription, Option<Terms>), Error> {
        let (shared, mut workers) = (self.shared()?, self.workers.lock().await);
        let mut transaction = shared.store.lock().await?;
        let stored = shared.store.get_in(&mut transaction, id).await?;
        let Some(mut live) = stored.filter(|stored| stored.terms.is_live()) else {
            let progress = Progress { watermark: start, ..Progress::default() };
            let new =
                Subscription { id: id.into(), salt: random_token(), version: 0, terms, progress };
            shared.store.create(transaction, &new, &shared.sender.policy).await?;
            workers.insert(id.into(), Worker::start(shared, new.clone()));
            return Ok((new, None));
        };

        let worker = workers.get_mut(id).filter(|worker| worker.is_running(&live.salt));
        if let Some(worker) = &worker {
            live.progress = worker.progress();
            shared.store.save(&mut transaction, id, &live.salt, &live.progress).await?;
        }
        terms.reported = live.progress.abandoned;
        terms.replaced = match terms.secret == live.terms.secret {
            true => live.terms.replaced.clone(),
            false => Some((live.terms.secret.clone(), chrono::Utc::now())),
        };
        let before = std::mem::replace(&mut live.terms, terms);
        live.version += 1;
        shared.store.amend(transaction, &live).await?;
        if let Some(worker) = worker {
            worker.amend(&live);
        }
        Ok((live, Some(before)))
    }

    /// Tells whether there was such a subscription.
    pub(super) async fn remove(&self, id: &str) -> Result<bool, Error> {
        let (store, mut workers) = (&self.shared()?.store, self.workers.lock().await);
        let Some(stored) = store.get(id).await? else { return Ok(false) };
        let removed = store.delete(id, &stored.salt).await?;
        workers.remove(id);
        Ok(removed && stored.terms.is_live())
    }
}

/// Begins a transaction with the progress that is not stored yet.
async fn save(
    store: &Store,
    workers: &Workers,
) -> Result<(Transaction, Vec<(String, Progress)>), Error> {
    let (mut transaction, mut saved) = (store.lock().await?, Vec::new());
    for (id, worker) in workers {
        let progress = worker.progress();
        if progress != worker.saved {
            store.save(&mut transaction, id, worker.salt(), &progress).await?;
            saved.push((id.clone(), progress));
        }
    }
    Ok((transaction, saved))
}
