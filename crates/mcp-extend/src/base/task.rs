//! Runs user code so that a handler which blocks its thread holds up no other call.
//!
//! Tokio runs a task on the worker that woke it, and lets the other workers sleep. If that task then
//! blocks, nobody polls for I/O, and the task that it woke last cannot be stolen. Both end when a
//! task wakes itself: it goes to the back of its queue, and tokio wakes another worker.

use std::{future::poll_fn, pin::pin, task::Poll};

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tracing::Instrument;

fn has_other_workers() -> bool {
    Handle::try_current().is_ok_and(|runtime| runtime.metrics().num_workers() > 1)
}

/// Lets the tasks that this one has woken run, and wakes another worker to take over the I/O.
pub(crate) async fn hand_off() {
    let mut is_due = has_other_workers();
    poll_fn(|cx| {
        if !std::mem::take(&mut is_due) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Runs `future`, and [hands off](hand_off) each time before it resumes.
pub(crate) async fn with_hand_offs<F: Future>(future: F) -> F::Output {
    let (mut future, mut is_due) = (pin!(future), false);
    poll_fn(|cx| {
        if std::mem::take(&mut is_due) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let poll = future.as_mut().poll(cx);
        is_due = poll.is_pending() && has_other_workers();
        poll
    })
    .await
}

/// Starts work that includes user code. With a single worker a task would buy no parallelism, so
/// there it starts at once, which also keeps the order of arrival.
pub(crate) fn launch(future: impl Future<Output = ()> + Send + 'static) {
    if !has_other_workers() {
        return start_now(future);
    }
    let future = Box::pin(future);
    let task = async {
        hand_off().await;
        future.await;
    };
    tokio::spawn(task.in_current_span());
}

/// Runs `future` at once, and gives it a task of its own only if it has to wait.
pub(crate) fn start_now(future: impl Future<Output = ()> + Send + 'static) {
    let mut future = Box::pin(future);
    if future.as_mut().now_or_never().is_none() {
        tokio::spawn(future.in_current_span());
    }
}
