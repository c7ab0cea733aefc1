use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use futures_util::future::{BoxFuture, select};
use tokio::sync::Notify;

use super::Payload;

/// Why a call ended early.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The caller cancelled the call, or dropped it.
    Cancelled,
    /// The call ran out of time.
    TimedOut,
    /// The connection, stream or session is gone.
    Disconnected,
    /// This side is shutting down.
    Shutdown,
    /// The call's messages were not read in time.
    Stalled,
    /// A limit was reached, and this call's caller had more than its share.
    Displaced,
    /// The caller's rights have [run out](crate::Caller::with_expiry).
    Expired,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cancelled => "the call was cancelled",
            Self::TimedOut => "the call timed out",
            Self::Disconnected => "the connection is closed",
            Self::Shutdown => "shutting down",
            Self::Stalled => "the call's messages were not read in time",
            Self::Displaced => "the server is full, and this caller had more than its share",
            Self::Expired => "the credentials have expired",
        })
    }
}

/// Tells whether a call ended early, and why. Clones share their state.
///
/// A cancelled call is polled once more and then dropped. The reason is set first, so a guard that
/// holds a clone can read it in `Drop`.
#[derive(Debug, Clone, Default)]
pub struct Cancellation(Arc<Node>);

#[derive(Debug, Default)]
struct Node {
    reason: OnceLock<Reason>,
    /// The params of the peer's `notifications/cancelled`.
    notice: OnceLock<Box<Payload>>,
    waiters: Notify,
    parent: Option<Cancellation>,
}

impl Cancellation {
    /// A cancellation with no parent, which only [`cancel`](Self::cancel) triggers.
    pub fn new() -> Self {
        Self::default()
    }

    /// A cancellation that is triggered with this one, and that can also be triggered alone.
    pub fn child(&self) -> Self {
        Self(Arc::new(Node { parent: Some(self.clone()), ..Node::default() }))
    }

    /// Cancels. The first reason stays.
    pub fn cancel(&self, reason: Reason) {
        if self.reason().is_none() && self.0.reason.set(reason).is_ok() {
            self.0.waiters.notify_waiters();
        }
    }

    /// Cancels because the peer sent `notifications/cancelled` with these params.
    pub(crate) fn withdraw(&self, notice: &Payload) {
        let _ = self.0.notice.set(Box::new(notice.clone()));
        self.cancel(Reason::Cancelled);
    }

    pub(crate) fn notice(&self) -> Option<&Payload> {
        self.0.notice.get().map(Box::as_ref).or_else(|| self.0.parent.as_ref()?.notice())
    }

    /// The reason, once cancelled.
    pub fn reason(&self) -> Option<Reason> {
        self.0.reason.get().copied().or_else(|| self.0.parent.as_ref()?.reason())
    }

    /// Waits until cancelled.
    pub async fn cancelled(&self) -> Reason {
        loop {
            let notified = self.0.waiters.notified();
            if let Some(reason) = self.reason() {
                return reason;
            }
            match &self.0.parent {
                Some(parent) => drop(select(std::pin::pin!(notified), parent.boxed()).await),
                None => notified.await,
            }
        }
    }

    /// Runs `future` to its end, or until cancelled.
    pub async fn run<T>(&self, future: impl Future<Output = T>) -> Result<T, Reason> {
        tokio::select! {
            biased;
            output = future => Ok(output),
            reason = self.cancelled() => Err(reason),
        }
    }

    fn boxed(&self) -> BoxFuture<'_, Reason> {
        Box::pin(self.cancelled())
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Runs `future`. If it is dropped before its end, this is cancelled first, so that the layers
    /// within it can read the reason as they are dropped.
    pub(crate) async fn cancel_if_dropped<T>(&self, future: impl Future<Output = T>) -> T {
        let future = std::pin::pin!(future);
        // Declared after the future, so dropped before it.
        let mut guard = self.on_drop(Reason::Cancelled);
        let output = future.await;
        guard.disarm();
        output
    }

    pub(crate) fn on_drop(&self, reason: Reason) -> CancelOnDrop {
        CancelOnDrop(Some((self.clone(), reason)))
    }
}

#[derive(Debug)]
pub(crate) struct CancelOnDrop(Option<(Cancellation, Reason)>);

impl CancelOnDrop {
    pub(crate) fn disarm(&mut self) {
        self.0 = None;
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some((cancellation, reason)) = &self.0 {
            cancellation.cancel(*reason);
        }
    }
}
