use std::{collections::HashSet, fmt, time::Duration};

use http::HeaderMap;
use mcp_extend::{
    Error, ErrorKind, Payload, Peer, Reason, Reply, Request, code,
    model::{CallToolResult, CancelTaskParams, GetTaskParams, TaskStatus},
};
use tokio::time::{Instant, sleep};

use crate::{
    Task,
    method::{CancelTask, GetTask, UpdateTask, UpdateTaskParams},
};

/// For a server that suggests none.
const POLL_INTERVAL_MS: u64 = 1000;
const LEAST_POLL_INTERVAL_MS: u64 = 10;
/// How long a server may be unreachable or failing before we stop following.
const PATIENCE: Duration = Duration::from_secs(60);

/// A task on a server. Dropping the handle leaves the task alone.
#[derive(Clone)]
pub struct TaskHandle {
    peer: Peer,
    id: String,
    /// Those of the call that made the task, which may be what identifies the caller.
    headers: Option<HeaderMap>,
}

impl TaskHandle {
    pub(super) fn new(peer: Peer, id: String, headers: Option<HeaderMap>) -> Self {
        Self { peer, id, headers }
    }

    /// All that is needed to [resume](crate::TasksClient::task) as the same caller.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The task as it is now.
    pub async fn get(&self) -> Result<Task, Error> {
        self.call::<GetTask>(GetTaskParams::new(&self.id)).await
    }

    /// Answers some or all of the task's input requests, each under its key.
    pub async fn answer(&self, input_responses: impl Into<Payload>) -> Result<(), Error> {
        let (task_id, input_responses) = (self.id.clone(), input_responses.into());
        self.call::<UpdateTask>(UpdateTaskParams { task_id, input_responses }).await
    }

    /// Asks the server to stop the work. The task may still end in another way.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.call::<CancelTask>(CancelTaskParams::new(&self.id)).await
    }

    /// Polls until the task has ended, and answers its input requests with the client's handlers.
    pub async fn wait(&self) -> Result<Task, Error> {
        let mut answered = HashSet::new();
        loop {
            let task = self.patiently(|| self.get()).await?;
            if task.status.is_terminal() {
                return Ok(task);
            }
            let requests = task.input_requests.iter().flat_map(Payload::members);
            let new = requests
                .filter(|(key, _)| answered.insert(key.to_string()))
                .fold(Payload::object(), |all, (key, request)| all.with(&key, request.clone()));
            if new.members().len() > 0 {
                let responses = self.peer.answer_input(&new).await?;
                self.patiently(|| self.answer(responses.clone())).await?;
            }
            let interval = task.poll_interval_ms.unwrap_or(POLL_INTERVAL_MS);
            self.pause(Duration::from_millis(interval.max(LEAST_POLL_INTERVAL_MS))).await?;
        }
    }

    /// [Waits](Self::wait), and gives what a direct call would have: the result, or the error.
    pub async fn result(&self) -> Result<CallToolResult, Error> {
        outcome(self.wait().await?)?.decode()
    }

    async fn call<M: Request>(&self, params: M::Params) -> Result<M::Result, Error> {
        let mut request = self.peer.call::<M>(params);
        if let Some(headers) = &self.headers {
            request = request.extension(headers.clone());
        }
        Ok(request.await?.into_inner())
    }

    /// Outlasts a restart of the server, or the loss of a replica.
    async fn patiently<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let (deadline, mut delay) = (Instant::now() + PATIENCE, Duration::from_millis(50));
        loop {
            match attempt().await {
                Err(error) if may_pass(&error) && Instant::now() < deadline => {
                    tracing::debug!(?error, "a request about a task failed; trying again");
                }
                outcome => return outcome,
            }
            self.pause(delay).await?;
            delay = (delay * 2).min(Duration::from_secs(2));
        }
    }

    async fn pause(&self, time: Duration) -> Result<(), Reason> {
        tokio::select! {
            () = sleep(time) => Ok(()),
            () = self.peer.closed() => Err(Reason::Disconnected),
        }
    }
}

fn may_pass(error: &Error) -> bool {
    match error.kind() {
        ErrorKind::Transport | ErrorKind::Cancelled(Reason::TimedOut | Reason::Disconnected) => {
            true
        }
        ErrorKind::Peer => matches!(error.code(), code::INTERNAL_ERROR | code::OVERLOADED),
        _ => false,
    }
}

/// What the call that became this finished task ends with.
pub(super) fn outcome(task: Task) -> Result<Payload, Error> {
    let is_final = |result: &Payload| Reply::<GetTask>::from(result.clone()).is_complete();
    match (task.status, task.result, task.error) {
        (TaskStatus::Completed, Some(result), _) if is_final(&result) => Ok(result),
        (TaskStatus::Failed, _, Some(error)) => Err(Error::from_wire(error)),
        (TaskStatus::Cancelled, ..) => Err(Reason::Cancelled.into()),
        _ => Err(Error::local(ErrorKind::Invalid, "the task ended without its result or error")),
    }
}

/// The id is left out: it may be all that guards the task.
impl fmt::Debug for TaskHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle").field("peer", &self.peer).finish_non_exhaustive()
    }
}
