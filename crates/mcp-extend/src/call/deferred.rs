//! Messages that a destructor needs to send, such as the cancellation of a dropped call.

use std::pin::pin;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

tokio::task_local! {
    static IS_DEFERRED: ();
}

/// The sending chain is user code, which must not run in a destructor. So each of these messages gets
/// a task, and what is sent after the destructor waits for that task to start.
pub(crate) struct Deferred {
    unstarted: TaskTracker,
    unfinished: TaskTracker,
}

impl Deferred {
    pub(super) fn new() -> Self {
        let (unstarted, unfinished) = (TaskTracker::new(), TaskTracker::new());
        // A closed tracker still takes tasks, and can be waited for.
        unstarted.close();
        unfinished.close();
        Self { unstarted, unfinished }
    }

    pub(crate) fn spawn(&self, sending: impl Future<Output = ()> + Send + 'static) {
        // Without a runtime, there is no connection left to send on.
        let Ok(runtime) = Handle::try_current() else { return };
        let unstarted = self.unstarted.token();
        let task = async move {
            let mut sending = pin!(sending);
            let is_done = sending.as_mut().now_or_never().is_some();
            drop(unstarted);
            if !is_done {
                sending.await;
            }
        };
        self.unfinished.spawn_on(IS_DEFERRED.scope((), task).in_current_span(), &runtime);
    }

    /// Lets the deferred messages go first.
    pub(super) async fn started(&self) {
        if !self.unstarted.is_empty() && IS_DEFERRED.try_get().is_err() {
            Box::pin(self.unstarted.wait()).await;
        }
    }

    /// A future that waits until all have been sent, or `None` if none is pending.
    pub(crate) fn finished(&self) -> Option<impl Future<Output = ()> + use<>> {
        let unfinished = self.unfinished.clone();
        (!unfinished.is_empty()).then_some(async move { unfinished.wait().await })
    }
}
