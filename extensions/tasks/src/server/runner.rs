//! One server's share of the work: what runs here, and the upkeep of the store.
//!
//! A task runs where it was made, and nowhere else. That server renews a lease on it, and looks for
//! the answers and cancellations that came through other replicas. When a lease ends, whichever
//! server notices reports the task as failed.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_extend::{BoxError, Cancellation, Reason};
use tokio::{sync::Notify, time::sleep};
use tokio_util::task::TaskTracker;

use super::{
    ledger::Ledger,
    state::{Ending, State, now},
};
use crate::{lock, millis};

const SIGNAL_POLL: Duration = Duration::from_millis(200);
const ABANDONED: &str = "The server stopped while the task was running; it was not run again";

pub(super) struct Runner {
    pub(super) ledger: Ledger,
    pub(super) tracker: TaskTracker,
    /// The parent of each task's cancellation.
    pub(super) halt: Cancellation,
    running: Mutex<HashMap<String, Arc<Notify>>>,
}

impl Runner {
    pub(super) fn new(ledger: Ledger) -> Self {
        let (tracker, halt, running) = Default::default();
        Self { ledger, tracker, halt, running }
    }

    /// Counts a task as running here, for as long as the result lives.
    pub(super) fn enlist(self: &Arc<Self>, id: &str) -> Enlisted {
        let signal = Arc::new(Notify::new());
        lock(&self.running).insert(id.to_owned(), Arc::clone(&signal));
        Enlisted { runner: Arc::clone(self), id: id.to_owned(), signal }
    }

    /// Has a task read its state again, if it runs here.
    pub(super) fn wake(&self, id: &str) {
        if let Some(signal) = lock(&self.running).get(id) {
            signal.notify_one();
        }
    }

    pub(super) async fn start(&self) -> Result<(), BoxError> {
        self.ledger.store.open().await?;
        self.reap().await
    }

    /// Works until `stop`, and then lets each task record that it was cut short.
    pub(super) async fn serve(&self, stop: Cancellation) {
        let upkeep = async { tokio::join!(self.renew(), self.poll_signals(), self.sweep()) };
        let _ = stop.run(upkeep).await;
        self.halt.cancel(Reason::Shutdown);
        self.tracker.close();
        self.tracker.wait().await;
    }

    fn is_busy(&self) -> bool {
        !lock(&self.running).is_empty()
    }

    async fn renew(&self) {
        let Ledger { store, runner, options, .. } = &self.ledger;
        loop {
            sleep(options.lease / 4).await;
            while self.is_busy()
                && let Err(cause) = store.renew(runner, options.lease).await
            {
                tracing::warn!(%cause, "cannot renew the lease on the running tasks");
                sleep(options.lease / 20).await;
            }
        }
    }

    async fn poll_signals(&self) {
        loop {
            sleep(SIGNAL_POLL).await;
            if self.is_busy() {
                match self.ledger.store.signalled(&self.ledger.runner).await {
                    Ok(ids) => ids.iter().for_each(|id| self.wake(id)),
                    Err(cause) => tracing::debug!(%cause, "cannot read the signals for tasks"),
                }
            }
        }
    }

    async fn sweep(&self) {
        let lease = self.ledger.options.lease;
        let (mut last_contact, mut patient_until) = (now(), 0);
        loop {
            sleep(lease / 4).await;
            self.ledger.reserve.forget_before(now() - millis(self.ledger.options.ttl));
            if let Err(cause) = self.ledger.store.purge(now()).await {
                tracing::warn!(%cause, "cannot delete expired tasks");
                continue;
            }
            // What kept us from the store may have kept live replicas from renewing their leases.
            if now() - last_contact > millis(lease * 3 / 4) {
                patient_until = now() + millis(lease);
            }
            if now() >= patient_until
                && let Err(cause) = self.reap().await
            {
                tracing::warn!(%cause, "cannot look for abandoned tasks");
                continue;
            }
            last_contact = now();
        }
    }

    async fn reap(&self) -> Result<(), BoxError> {
        let fail = |state: &mut State| {
            state.finish(Ending::fault(ABANDONED), self.ledger.options.ttl);
            // A runner that was only paused must stop.
            state.is_signalled = true;
            Ok(())
        };
        for id in self.ledger.store.abandoned().await? {
            let runs_here = lock(&self.running).contains_key(&id);
            if !runs_here && let Err(error) = self.ledger.update(&id, fail).await {
                tracing::warn!(?error, "cannot report an abandoned task as failed");
            }
        }
        Ok(())
    }
}

/// A task's place among those that run here.
pub(super) struct Enlisted {
    pub(super) runner: Arc<Runner>,
    pub(super) id: String,
    pub(super) signal: Arc<Notify>,
}

impl Drop for Enlisted {
    fn drop(&mut self) {
        lock(&self.runner.running).remove(&self.id);
    }
}
