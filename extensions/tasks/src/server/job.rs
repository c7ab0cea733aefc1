//! A call that may become a task, and what its handler can do about that.

use std::{fmt, sync::Arc};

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

    fn want(&self) {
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

/// Tells a layer which task its call became, also after it has passed the call on.
///
/// ```
/// use mcp_extend::{Call, Error, Next, Reply};
/// use mcp_extend_tasks::TaskContext;
///
/// async fn log(call: Call, next: Next) -> Result<Reply, Error> {
///     let task = call.watch_task();
///     // For a task this returns when the work ends, long after the client got the handle.
///     let outcome = next.run(call).await;
///     println!("task: {:?}, succeeded: {}", task.id(), outcome.is_ok());
///     outcome
/// }
/// ```
#[derive(Clone)]
pub struct TaskWatch(Option<Arc<Job>>);

impl TaskWatch {
    /// The id of the task, if the call has become one.
    pub fn id(&self) -> Option<String> {
        self.0.as_ref()?.task_id()
    }

    /// Waits until the task is stored, or gives `None` once it is certain that there will be none.
    ///
    /// That may be only when the call has left all layers. So race this with the call, or spawn it.
    pub async fn created(&self) -> Option<String> {
        let job = self.0.as_ref()?;
        let mut phase = job.phase.subscribe();
        let settled = phase.wait_for(|phase| !matches!(phase, Phase::Direct | Phase::Wanted));
        let _ = job.cancellation.run(async { drop(settled.await) }).await;
        job.task_id()
    }
}

impl fmt::Debug for TaskWatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TaskWatch").finish_non_exhaustive()
    }
}

/// What a tool's handler can do about tasks, and a layer can learn, on the call's [`Context`].
pub trait TaskContext {
    /// Makes this call a task, and returns once that is stored. The client gets the handle, and the
    /// handler goes on.
    ///
    /// It gives `false`, and the call stays direct, if the client did not declare the extension. It
    /// fails if the caller has too many tasks.
    fn become_task(&self) -> impl Future<Output = Result<bool, Error>> + Send;

    /// The id of the task that this call is, if it is one.
    fn task_id(&self) -> Option<String>;

    /// For a layer: a way to learn which task this call becomes further in.
    fn watch_task(&self) -> TaskWatch;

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
        self.watch_task().id()
    }

    fn watch_task(&self) -> TaskWatch {
        let released = self.extensions().get().map(|Released(job)| job);
        let job = released.or_else(|| self.extensions().get::<Arc<Job>>());
        TaskWatch(job.filter(|_| !self.is_subrequest()).cloned())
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
