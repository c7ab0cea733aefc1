//! The two layers that turn a call into a task.
//!
//! `own` stands outside all others. It runs the rest of the chain, and can move that run into the
//! background, so what is stored has passed every result layer. `release` stands inside all others.
//! Only it, or the handler, can ask for the move, so every guard has passed by then.

use std::{pin::pin, sync::Arc};

use mcp_extend::{Call, Error, Next, Reason, Reply, method::CallTool};
use tokio::sync::oneshot;

use super::{
    Mode,
    job::{Job, Released},
    runner::Runner,
    work::Work,
};
use crate::{
    ID,
    wire::{HANDLE, undeclared},
};

pub(super) async fn own(
    runner: Arc<Runner>,
    mut call: Call<CallTool>,
    next: Next<CallTool>,
) -> Result<Reply<CallTool>, Error> {
    if call.is_subrequest() || call.peer().extension(ID).is_none() {
        return next.run(call).await;
    }
    let (job, request) = (Job::new(runner), call.cancellation().clone());
    call.set_cancellation(job.cancellation.clone());
    call.extensions_mut().insert(Arc::clone(&job));
    let streaming = Arc::clone(&job);
    // A task has no stream, and a tool that still writes to one must not fail for that.
    call.on_message(move |message, stream| {
        let is_task = streaming.task_id().is_some();
        async move { if is_task { Ok(()) } else { stream.send(message).await } }
    });

    let mut round = Box::pin(next.clone().run(call.clone()));
    // Declared after the round, so that the layers in it can read the reason as they are dropped.
    let mut tether = Tether(Some(&job));
    let early = tokio::select! {
        biased;
        reason = request.cancelled() => {
            job.cancellation.cancel(reason);
            Some(job.cancellation.run(&mut round).await?)
        }
        outcome = &mut round => Some(outcome),
        () = job.wanted() => None,
    };
    if let Some(outcome) = early {
        job.forgo();
        tether.0 = None;
        return outcome;
    }

    let (answer, answered) = oneshot::channel();
    let work = Work { job: Arc::clone(&job), _delay: call.delay_shutdown(), call, next };
    job.runner.tracker.spawn(work.run(round, answer));
    let outcome = request.run(answered).await.inspect_err(|why| job.cancellation.cancel(*why))?;
    tether.0 = None;
    outcome.map_err(Error::internal)?
}

/// Cancels the work of a request that ends with neither a result nor a handle.
struct Tether<'a>(Option<&'a Job>);

impl Drop for Tether<'_> {
    fn drop(&mut self) {
        if let Some(job) = self.0 {
            job.cancellation.cancel(Reason::Cancelled);
        }
    }
}

pub(super) async fn release(
    runner: Arc<Runner>,
    mut call: Call<CallTool>,
    next: Next<CallTool>,
) -> Result<Reply<CallTool>, Error> {
    if call.is_subrequest() {
        return next.run(call).await;
    }
    let mode = runner.ledger.options.mode(&call.params()["name"].as_str().unwrap_or_default());
    let Some(job) = call.extensions_mut().remove::<Arc<Job>>() else {
        return if mode == Mode::Always { Err(undeclared()) } else { next.run(call).await };
    };
    if matches!(mode, Mode::Always | Mode::Optional) {
        job.become_task().await?;
    }
    call.extensions_mut().insert(Released(Arc::clone(&job)));

    let mut handled = pin!(next.run(call));
    let reply = match mode {
        Mode::After(threshold) => match tokio::time::timeout(threshold, &mut handled).await {
            Ok(outcome) => outcome,
            Err(_) => {
                // The layers outside get the result only once it is known whether this is a task.
                tokio::join!(handled, job.become_task()).0
            }
        },
        _ => handled.await,
    }?;
    if reply.result_type() == HANDLE {
        return Err(Error::internal(
            "a tool made a task of its own, which `tasks/get` cannot find",
        ));
    }
    Ok(reply)
}
