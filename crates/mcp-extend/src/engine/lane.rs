//! Work that runs in order, without holding up the reader of a connection.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::{lock, start_now};
use crate::{Cancellation, Limits, Reason};

pub(crate) struct Job {
    pub(crate) work: BoxFuture<'static, ()>,
    pub(crate) cancellation: Cancellation,
    /// The size of the message.
    pub(crate) bytes: usize,
}

impl Job {
    /// With what a waiting message holds beside its text.
    fn weight(&self) -> usize {
        self.bytes + 1024
    }
}

#[derive(Default)]
pub(crate) struct Lane {
    state: Mutex<State>,
    advanced: Notify,
}

#[derive(Default)]
struct State {
    running: Option<Cancellation>,
    waiting: VecDeque<Job>,
    weight: usize,
}

impl Lane {
    pub(crate) fn is_busy(&self) -> bool {
        lock(&self.state).running.is_some()
    }

    /// Adds a job, and waits while the lane is over its limit. A job that keeps it so for too long
    /// is cancelled, so that the others go on.
    pub(crate) async fn push(self: &Arc<Self>, job: Job, limits: &Limits) {
        if let Some(job) = self.enqueue(job) {
            return start_now(self.clone().drain(job));
        }
        loop {
            let advanced = self.advanced.notified();
            let running = {
                let state = lock(&self.state);
                state.running.clone().filter(|_| state.weight > limits.notification_buffer)
            };
            let Some(running) = running else { return };
            if Box::pin(tokio::time::timeout(limits.stall_timeout, advanced)).await.is_err() {
                running.cancel(Reason::Stalled);
            }
        }
    }

    /// Gives the job back if it is the one to run now.
    fn enqueue(&self, job: Job) -> Option<Job> {
        let mut state = lock(&self.state);
        if state.running.is_none() {
            state.running = Some(job.cancellation.clone());
            return Some(job);
        }
        state.weight += job.weight();
        state.waiting.push_back(job);
        None
    }

    async fn drain(self: Arc<Self>, first: Job) {
        let mut next = Some(first);
        while let Some(job) = next {
            if let Err(Reason::Stalled) = job.cancellation.run(job.work).await {
                tracing::error!("a notification handler was cancelled: it held up its connection");
            }
            next = {
                let mut state = lock(&self.state);
                let next = state.waiting.pop_front();
                state.weight -= next.as_ref().map_or(0, Job::weight);
                state.running = next.as_ref().map(|job| job.cancellation.clone());
                next
            };
            self.advanced.notify_waiters();
        }
    }

    /// Cancels the running job, and drops those that wait.
    pub(crate) fn cancel(&self, reason: Reason) {
        let mut state = lock(&self.state);
        let (running, _dropped) = (state.running.clone(), std::mem::take(&mut state.waiting));
        state.weight = 0;
        drop(state);
        running.into_iter().for_each(|running| running.cancel(reason));
    }

    pub(crate) async fn idle(&self) {
        loop {
            let advanced = self.advanced.notified();
            if !self.is_busy() {
                return;
            }
            advanced.await;
        }
    }
}
