//! A call that may become a task, and what its handler can do about that.

use std::sync::Arc;

use mcp_extend::{Cancellation, Context, Error};
use tokio::sync::watch;

use super::runner::Runner;

/// What the layers, the handler and the background work of one call share.
pub(super) struct Job {
    pub(super) runner: Arc<Runner>,
    /// It follows the request's own until the handle is out.
    pub(super) cancellation: Cancellation,
    phase: watch::Sender<Phase>,
}

#[derive(Clone)]
pub(super) enum Phase {
    Direct,
    Wanted,
    /// It is stored, with this id.
    Task(String),
    /// It could not be stored, and goes on as a direct call.
    Refused(Error),
    /// It was answered directly.
    Forgone,
}

/// In a call's typed map once all guards have passed.
#[derive(Clone)]
pub(super) struct Released(pub(super) Arc<Job>);

impl Job {
    pub(super) fn new(runner: Arc<Runner>) -> Arc<Self> {
        let (cancellation, phase) = (runner.halt.child(), watch::Sender::new(Phase::Direct));
        Arc::new(Self { runner, cancellation, phase })
    }

    pub(super) fn want(&self) {
        self.phase.send_if_modified(|phase| {
            let is_direct = matches!(phase, Phase::Direct);
            if is_direct {
                *phase = Phase::Wanted;
            }
            is_direct
        });
    }

    pub(super) async fn wanted(&self) {
        let _ = self.phase.subscribe().wait_for(|phase| matches!(phase, Phase::Wanted)).await;
    }

    pub(super) fn settle(&self, phase: Phase) {
        self.phase.send_replace(phase);
    }

    pub(super) fn forgo(&self) {
        self.settle(Phase::Forgone);
    }

    pub(super) async fn become_task(&self) -> Result<bool, Error> {
        self.want();
        let mut phase = self.phase.subscribe();
        let settled = phase.wait_for(|phase| !matches!(phase, Phase::Wanted));
        match self.cancellation.run(settled).await?.as_deref() {
            Ok(Phase::Refused(error)) => Err(error.clone()),
            settled => Ok(matches!(settled, Ok(Phase::Task(_)))),
        }
    }

    pub(super) fn task_id(&self) -> Option<String> {
        match &*self.phase.borrow() {
            Phase::Task(id) => Some(id.clone()),
            _ => None,
        }
    }
}

/// What a tool's handler can do about tasks, on its [`Context`].
pub trait TaskContext {
    /// Makes this call a task, and returns once that is stored. The client gets the handle, and the
    /// handler goes on.
    ///
    /// It gives `false`, and the call stays direct, if the client did not declare the extension. It
    /// fails if the caller has too many tasks.
    fn become_task(&self) -> impl Future<Output = Result<bool, Error>> + Send;

    /// The id of the task that this call is, if it is one.
    fn task_id(&self) -> Option<String>;

    /// Sets the `statusMessage`, if this call is a task. It is stored as given: layers on
    /// `tools/call` do not see it. A failure to store it is logged, and does not stop the work.
    fn set_task_status(&self, message: &str) -> impl Future<Output = ()> + Send;
}

fn job(cx: &Context) -> Option<&Job> {
    let Released(job) = cx.extensions().get().filter(|_| !cx.is_subrequest())?;
    Some(job)
}

impl TaskContext for Context {
    async fn become_task(&self) -> Result<bool, Error> {
        match job(self) {
            Some(job) => job.become_task().await,
            None => Ok(false),
        }
    }

    fn task_id(&self) -> Option<String> {
        job(self)?.task_id()
    }

    async fn set_task_status(&self, message: &str) {
        let (Some(job), Some(id)) = (job(self), self.task_id()) else { return };
        let update = job.runner.ledger.update(&id, |state| {
            state.task.status_message = Some(message.to_owned());
            Ok(())
        });
        if let Err(error) = update.await {
            tracing::warn!(?error, "cannot store the status of a task");
        }
    }
}
