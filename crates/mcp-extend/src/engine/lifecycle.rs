//! Start-up, the count of calls in flight, and shutdown.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::{sync::Notify, time::timeout};
use tokio_util::task::TaskTracker;

use super::Endpoint;
use crate::{Cancellation, Error, Reason, SetupError, code};

/// Its owner's name, and the work.
pub(crate) type Start = (String, BoxFuture<'static, Result<(), SetupError>>);
pub(crate) type Background = Box<dyn FnOnce(Cancellation) -> BoxFuture<'static, ()> + Send>;

pub(crate) struct Lifecycle {
    /// Shared, so that it goes on whichever waiter is dropped.
    start: Shared<BoxFuture<'static, Result<(), Error>>>,
    background: TaskTracker,
    grace: Duration,
    /// Ordinary and long-lived calls in flight.
    in_flight: [AtomicUsize; 2],
    finished: Notify,
    /// Shutdown has begun: no new calls, and long-lived ones should end.
    pub(crate) closing: Cancellation,
    /// The time for finishing is up. It is the parent of every incoming call's cancellation.
    pub(crate) halted: Cancellation,
}

impl Lifecycle {
    pub(crate) fn new(starts: Vec<Start>, work: Vec<Background>, grace: Duration) -> Self {
        let (background, halted) = (TaskTracker::new(), Cancellation::new());
        // A mutex only because the boxed closures are not `Sync`.
        let (tracker, stop, work) = (background.clone(), halted.clone(), Mutex::new(work));
        let start = async move {
            for (owner, start) in starts {
                let outcome = AssertUnwindSafe(start)
                    .catch_unwind()
                    .await
                    .unwrap_or_else(|_| Err("it panicked".into()));
                outcome.map_err(|cause| {
                    Error::internal(format!("{owner} could not start: {cause}"))
                })?;
            }
            for work in super::lock(&work).drain(..) {
                let (work, stop) = (work(stop.clone()), stop.clone());
                tracker.spawn(async move {
                    let overdue = async {
                        stop.cancelled().await;
                        tokio::time::sleep(grace).await;
                    };
                    tokio::select! {
                        () = work => {}
                        () = overdue => tracing::warn!("background work was dropped: it outlasted the shutdown"),
                    }
                });
            }
            Ok(())
        };
        Self {
            start: start.boxed().shared(),
            background,
            grace,
            in_flight: Default::default(),
            finished: Notify::new(),
            closing: Cancellation::new(),
            halted,
        }
    }

    pub(crate) async fn start(&self) -> Result<(), Error> {
        match self.start.peek() {
            Some(outcome) => outcome.clone(),
            None => self.start.clone().await,
        }
    }

    pub(crate) async fn shutdown(&self) {
        self.closing.cancel(Reason::Shutdown);
        let _ = timeout(self.grace, self.idle()).await;
        self.halt();
        self.background.close();
        let _ =
            timeout(self.grace, async { tokio::join!(self.idle(), self.background.wait()) }).await;
    }

    pub(crate) fn halt(&self) {
        self.closing.cancel(Reason::Shutdown);
        self.halted.cancel(Reason::Shutdown);
    }

    async fn idle(&self) {
        loop {
            let finished = self.finished.notified();
            if self.in_flight.iter().all(|count| count.load(Ordering::SeqCst) == 0) {
                return;
            }
            finished.await;
        }
    }
}

/// One call's place among those in flight.
pub(crate) struct Slot {
    endpoint: Arc<Endpoint>,
    long_lived: bool,
}

impl Slot {
    pub(crate) fn take(endpoint: &Arc<Endpoint>, long_lived: bool) -> Result<Self, Error> {
        let Endpoint { lifecycle, limits, .. } = &**endpoint;
        let taken = lifecycle.in_flight[usize::from(long_lived)].fetch_add(1, Ordering::SeqCst);
        let slot = Self { endpoint: endpoint.clone(), long_lived };
        let (limit, what) = if long_lived {
            (limits.streams, "streams open")
        } else {
            (limits.calls, "calls in flight")
        };
        if lifecycle.closing.reason().is_some() {
            Err(Error::new(code::OVERLOADED, "Shutting down"))
        } else if taken >= limit {
            Err(Error::new(code::OVERLOADED, format!("Too many {what}: the limit is {limit}")))
        } else {
            Ok(slot)
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let lifecycle = &self.endpoint.lifecycle;
        let was_last =
            lifecycle.in_flight[usize::from(self.long_lived)].fetch_sub(1, Ordering::SeqCst) == 1;
        if was_last && lifecycle.closing.reason().is_some() {
            lifecycle.finished.notify_waiters();
        }
    }
}
