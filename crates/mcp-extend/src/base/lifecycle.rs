//! Start-up, the work in flight, and shutdown.

use std::{panic::AssertUnwindSafe, sync::Mutex, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::time::timeout;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use crate::base::{BoxError, Cancellation, Error, Reason, lock};

/// Work that runs once before the first message.
pub(crate) struct Start {
    /// Who registered it, for the error.
    pub(crate) owner: String,
    pub(crate) work: BoxFuture<'static, Result<(), BoxError>>,
}

pub(crate) type Background = Box<dyn FnOnce(Cancellation) -> BoxFuture<'static, ()> + Send>;

pub(crate) struct Lifecycle {
    /// Shared, so that it goes on whichever waiter is dropped.
    start: Shared<BoxFuture<'static, Result<(), Error>>>,
    in_flight: TaskTracker,
    background: TaskTracker,
    grace: Duration,
    /// Shutdown has begun: new calls are refused, and long-lived ones should end.
    pub(crate) closing: Cancellation,
    /// The time for finishing is up. It is the parent of every incoming call's cancellation.
    pub(crate) halted: Cancellation,
}

/// While one exists, a shutdown waits, for at most its [grace](crate::Limits::shutdown_grace). See
/// [`Context::delay_shutdown`](crate::Context::delay_shutdown).
#[derive(Debug)]
#[must_use = "dropping it lets the shutdown go on"]
pub struct ShutdownDelay {
    _token: TaskTrackerToken,
}

impl Lifecycle {
    pub(crate) fn new(starts: Vec<Start>, work: Vec<Background>, grace: Duration) -> Self {
        let (background, halted) = (TaskTracker::new(), Cancellation::new());
        // A mutex only because the boxed closures are not `Sync`.
        let (tracker, stop, work) = (background.clone(), halted.clone(), Mutex::new(work));
        let start = async move {
            for Start { owner, work } in starts {
                let outcome = AssertUnwindSafe(work).catch_unwind().await;
                outcome.unwrap_or_else(|_| Err("it panicked".into())).map_err(|cause| {
                    Error::internal(format!("{owner} could not start: {cause}"))
                })?;
            }
            for work in lock(&work).drain(..) {
                tracker.spawn(run_in_background(work(stop.clone()), stop.clone(), grace));
            }
            Ok(())
        };
        Self {
            start: start.boxed().shared(),
            in_flight: TaskTracker::new(),
            background,
            grace,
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

    pub(crate) fn has_started(&self) -> bool {
        matches!(self.start.peek(), Some(Ok(())))
    }

    pub(crate) fn delay_shutdown(&self) -> ShutdownDelay {
        ShutdownDelay { _token: self.in_flight.token() }
    }

    pub(crate) async fn shutdown(&self) {
        self.closing.cancel(Reason::Shutdown);
        self.in_flight.close();
        let _ = timeout(self.grace, self.in_flight.wait()).await;
        self.halt();
        self.background.close();
        let finished = async { tokio::join!(self.in_flight.wait(), self.background.wait()) };
        let _ = timeout(self.grace, finished).await;
    }

    pub(crate) fn halt(&self) {
        self.closing.cancel(Reason::Shutdown);
        self.halted.cancel(Reason::Shutdown);
    }
}

async fn run_in_background(work: BoxFuture<'static, ()>, stop: Cancellation, grace: Duration) {
    let overdue = async {
        stop.cancelled().await;
        tokio::time::sleep(grace).await;
    };
    tokio::select! {
        () = work => {}
        () = overdue => tracing::warn!("background work was dropped: it outlasted the shutdown"),
    }
}
