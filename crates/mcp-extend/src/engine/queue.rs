//! Runs a connection's notifications one at a time and in order, beside its reader.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use rmcp::model::RequestId;
use tokio::{
    sync::{Notify, oneshot},
    time::{sleep, timeout},
};

use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::delivery;
use crate::{
    base::{Cancellation, Permit, Reason, Tenant, lock, task},
    call::{Attempt, Call, Endpoint},
    engine::Connection,
    protocol::method::Initialized,
};

/// What a waiting message holds beside its text.
const OVERHEAD: usize = 1024;

pub(super) struct Job {
    work: BoxFuture<'static, ()>,
    handle: Handle,
    tenant: Tenant,
    weight: usize,
    /// The next request relies on it, so it starts before anything else is read.
    starts_at_once: bool,
}

/// What is known of a job while it runs.
#[derive(Clone, Default)]
struct Handle {
    cancellation: Cancellation,
    /// The request of ours that the message belongs to.
    request: Option<Arc<Attempt>>,
}

impl Job {
    pub(super) fn new(
        work: BoxFuture<'static, ()>,
        cancellation: Cancellation,
        tenant: Tenant,
    ) -> Self {
        let handle = Handle { cancellation, request: None };
        Self { work, handle, tenant, weight: OVERHEAD, starts_at_once: false }
    }

    pub(super) fn for_notification(call: Call, request: Option<Arc<Attempt>>, size: usize) -> Self {
        Self {
            handle: Handle { cancellation: call.cancellation().clone(), request },
            tenant: call.exchange().tenant(),
            weight: size + OVERHEAD,
            starts_at_once: call.is::<Initialized>(),
            work: Box::pin(delivery::run_chain(call)),
        }
    }
}

enum Item {
    Job(Job, Permit),
    /// Something that waits for the jobs before it. It is never dropped without being called.
    Marker {
        /// The request that it delivers the answer of.
        answers: Option<RequestId>,
        reached: Box<dyn FnOnce() + Send>,
    },
}

pub(super) struct Queue {
    state: Mutex<State>,
    /// A job has ended, or a marker was added.
    changed: Notify,
    turns: TaskTracker,
    /// How many jobs have been pushed, and how many of them have ended.
    arrived: AtomicU64,
    ended: AtomicU64,
}

/// Is given to a task that the queue wakes. The queue's next item waits until the turn is dropped, so
/// on a runtime with one worker that task runs first.
pub(super) type Turn = TaskTrackerToken;

impl Default for Queue {
    fn default() -> Self {
        let turns = TaskTracker::new();
        // A closed tracker still gives out tokens, and can be waited for.
        turns.close();
        let (state, changed, arrived, ended) = Default::default();
        Self { state, changed, turns, arrived, ended }
    }
}

#[derive(Default)]
struct State {
    running: Option<Handle>,
    waiting: VecDeque<Item>,
    weight: usize,
    /// The requests whose answers are among what waits.
    answers: Vec<RequestId>,
}

impl Queue {
    /// Adds a job, once there is room for it. A job that keeps the queue full for too long is
    /// cancelled, so that the others go on.
    pub(super) async fn push(self: &Arc<Self>, job: Job, connection: &Connection) {
        let Endpoint { limits, memory, .. } = &*connection.endpoint;
        loop {
            let changed = self.changed.notified();
            let running = {
                let mut state = lock(&self.state);
                let Some(running) = &state.running else {
                    state.running = Some(job.handle.clone());
                    self.arrived.fetch_add(1, Ordering::Relaxed);
                    break;
                };
                let running = running.cancellation.clone();
                // A connection that hoards the memory which others need is closed.
                if state.weight < limits.notification_buffer
                    && let Ok(permit) =
                        memory.take(&job.tenant, job.weight, &connection.state.closed)
                {
                    state.weight += job.weight;
                    self.arrived.fetch_add(1, Ordering::Relaxed);
                    return state.waiting.push_back(Item::Job(job, permit));
                }
                running
            };
            if Box::pin(timeout(limits.stall_timeout, changed)).await.is_err() {
                running.cancel(Reason::Stalled);
            }
        }
        match job.starts_at_once {
            true => task::start_now(self.clone().work(Some(job), limits.stall_timeout)),
            false => task::launch(self.clone().work(Some(job), limits.stall_timeout)),
        }
    }

    pub(super) fn arrived(&self) -> u64 {
        self.arrived.load(Ordering::Relaxed)
    }

    /// Whether the first `count` jobs have ended, and more have come since.
    pub(super) fn has_moved_past(&self, count: u64) -> bool {
        self.arrived() > count && self.ended.load(Ordering::Acquire) >= count
    }

    /// Calls `reached` once the jobs that are there now have ended.
    pub(super) fn mark(&self, answers: Option<RequestId>, reached: impl FnOnce() + Send + 'static) {
        let mut state = lock(&self.state);
        if state.running.is_none() {
            drop(state);
            return reached();
        }
        state.answers.extend(answers.clone());
        state.waiting.push_back(Item::Marker { answers, reached: Box::new(reached) });
        self.changed.notify_waiters();
    }

    pub(super) fn turn(&self) -> Turn {
        self.turns.token()
    }

    async fn turns_taken(&self) {
        if !self.turns.is_empty() {
            Box::pin(self.turns.wait()).await;
        }
    }

    /// Waits until the jobs that are there now have ended, and the turns so far have been taken.
    pub(super) async fn caught_up(self: &Arc<Self>, stall_timeout: Duration) {
        let is_idle = {
            let mut state = lock(&self.state);
            let is_idle = state.running.is_none();
            if is_idle && self.turns.is_empty() {
                return;
            }
            state.running.get_or_insert_with(Handle::default);
            is_idle
        };
        let ((reached, turn), queue) = (oneshot::channel(), self.clone());
        self.mark(None, move || drop(reached.send(queue.turn())));
        if is_idle {
            task::start_now(self.clone().work(None, stall_timeout));
        }
        let _ = turn.await;
    }

    /// Cancels each job, unless `is_awaited` says that a caller still waits for its request.
    pub(super) fn cancel(&self, reason: Reason, is_awaited: impl Fn(&Attempt) -> bool) {
        let state = lock(&self.state);
        let waiting = state.waiting.iter().filter_map(|item| match item {
            Item::Job(job, _) => Some(&job.handle),
            Item::Marker { .. } => None,
        });
        let handles: Vec<_> = state.running.iter().chain(waiting).cloned().collect();
        drop(state);
        for handle in handles.iter().filter(|it| !it.request.as_deref().is_some_and(&is_awaited)) {
            handle.cancellation.cancel(reason);
        }
    }

    async fn work(self: Arc<Self>, first: Option<Job>, stall_timeout: Duration) {
        if let Some(job) = first {
            self.turns_taken().await;
            self.run(job, stall_timeout).await;
        }
        while let Some(item) = self.advance() {
            self.turns_taken().await;
            match item {
                Item::Job(job, _permit) => self.run(job, stall_timeout).await,
                Item::Marker { reached, .. } => {
                    reached();
                    task::hand_off().await;
                }
            }
        }
    }

    fn advance(&self) -> Option<Item> {
        let mut state = lock(&self.state);
        let item = state.waiting.pop_front();
        // Dropped outside the lock, since it may hold the last reference to a layer's hooks.
        let _ended = match &item {
            Some(Item::Job(job, _)) => {
                state.weight -= job.weight;
                state.running.replace(job.handle.clone())
            }
            Some(Item::Marker { answers, .. }) => {
                state.answers.retain(|id| Some(id) != answers.as_ref());
                None
            }
            None => state.running.take(),
        };
        drop(state);
        self.changed.notify_waiters();
        item
    }

    async fn run(&self, job: Job, stall_timeout: Duration) {
        let Job { work, handle, .. } = job;
        let mut work = Box::pin(task::with_hand_offs(handle.clone().run(work)));
        tokio::select! {
            biased;
            () = &mut work => {}
            () = self.holds_up_an_answer(&handle, stall_timeout) => {
                if handle.request.is_some() {
                    // Its request's messages must stay in order, so that request fails.
                    handle.cancellation.cancel(Reason::Stalled);
                    work.await;
                } else {
                    // It may be waiting for that very answer, so it goes on beside the queue.
                    tokio::spawn(work);
                }
            }
        }
        self.ended.fetch_add(1, Ordering::Release);
    }

    /// Ends once the answer to another request has waited behind `job` for `stall_timeout`.
    async fn holds_up_an_answer(&self, job: &Handle, stall_timeout: Duration) {
        let own = job.request.as_ref().map(|request| &request.id);
        loop {
            let changed = self.changed.notified();
            if lock(&self.state).answers.iter().any(|id| Some(id) != own) {
                return sleep(stall_timeout).await;
            }
            changed.await;
        }
    }
}

impl Handle {
    async fn run(self, work: BoxFuture<'static, ()>) {
        if self.cancellation.run(work).await != Err(Reason::Stalled) {
            return;
        }
        tracing::error!("a notification handler was cancelled: it held up its connection");
        if let Some(request) = &self.request {
            request.fail(Reason::Stalled.into(), Reason::Stalled);
        }
    }
}
