//! The thread that writes to a log whose reader may keep it waiting.

use std::{
    io, mem,
    sync::{Arc, Condvar, Mutex, PoisonError, mpsc},
    time::{Duration, Instant},
};

use tokio::{sync::oneshot, time::timeout};

use super::output::{IfUnwritten, Job, MAX_BACKLOG, Output, Unwritten};
use crate::common::lock;

/// How long a line may wait to be written before calls are refused.
const STALLED_AFTER: Duration = Duration::from_secs(2);

/// How long the lines of the calls that a shutdown cuts off may hold it up.
const LAST_LINES_WITHIN: Duration = Duration::from_millis(250);

pub(super) struct Writer {
    shared: Arc<Shared>,
    /// Disconnects when the thread ends.
    finished: Mutex<mpsc::Receiver<()>>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    has_work: Condvar,
}

#[derive(Default)]
struct Queue {
    jobs: Vec<Job>,
    bytes: usize,
    /// When the thread took the jobs that it is writing.
    busy_since: Option<Instant>,
    is_closed: bool,
}

impl Writer {
    pub(super) fn start(output: Output) -> Self {
        let (shared, (finish, finished)) = (Arc::<Shared>::default(), mpsc::channel());
        let closing = CloseOnDrop(shared.clone());
        // If the thread does not start, the queue is closed, and every call is refused.
        let _ = std::thread::Builder::new().name("audit".into()).spawn(move || {
            closing.0.write_until_closed(output);
            drop((closing, finish));
        });
        Self { shared, finished: finished.into() }
    }

    /// The job is written once the thread is [woken](Self::wake).
    pub(super) fn queue(&self, mut job: Job) -> Result<(), Unwritten> {
        let mut queue = lock(&self.shared.queue);
        if queue.is_closed {
            return Err(ended());
        }
        let is_stalled = queue.busy_since.is_some_and(|it| it.elapsed() >= STALLED_AFTER);
        // No call starts meanwhile, so the queue grows only by the ends of those that have.
        if is_stalled && job.policy == IfUnwritten::Drop {
            return Err(stalled(false));
        }
        if is_stalled && queue.bytes + job.line.len() > MAX_BACKLOG {
            job.line.omit_payload();
        }
        queue.bytes += job.line.len();
        queue.jobs.push(job);
        if is_stalled { Err(stalled(true)) } else { Ok(()) }
    }

    pub(super) fn wake(&self) {
        let is_needed = {
            let queue = lock(&self.shared.queue);
            queue.busy_since.is_none() && !queue.jobs.is_empty()
        };
        if is_needed {
            self.shared.has_work.notify_one();
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        lock(&self.shared.queue).is_closed = true;
        self.shared.has_work.notify_one();
        let _ = lock(&self.finished).recv_timeout(LAST_LINES_WITHIN);
    }
}

impl Shared {
    fn write_until_closed(&self, mut output: Output) {
        while let Some(jobs) = self.take_jobs() {
            output.write(jobs);
        }
    }

    /// Waits for jobs. Gives `None` once there will be no more.
    fn take_jobs(&self) -> Option<Vec<Job>> {
        let mut queue = lock(&self.queue);
        queue.busy_since = None;
        let is_idle = |queue: &mut Queue| queue.jobs.is_empty() && !queue.is_closed;
        queue = self.has_work.wait_while(queue, is_idle).unwrap_or_else(PoisonError::into_inner);
        (queue.busy_since, queue.bytes) = (Some(Instant::now()), 0);
        Some(mem::take(&mut queue.jobs)).filter(|jobs| !jobs.is_empty())
    }
}

/// Fails all lines from the end of the thread on, also if the log's `Write` panics.
struct CloseOnDrop(Arc<Shared>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        let mut queue = lock(&self.0.queue);
        queue.is_closed = true;
        queue.jobs.clear();
    }
}

/// Waits for the thread to tell how a job has ended.
pub(super) async fn outcome(
    done: oneshot::Receiver<Result<(), Unwritten>>,
) -> Result<(), Unwritten> {
    match timeout(STALLED_AFTER, done).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(ended()),
        Err(_) => Err(stalled(true)),
    }
}

fn ended() -> Unwritten {
    Unwritten { cause: io::Error::other("its writer has ended").into(), is_owed: false }
}

fn stalled(is_owed: bool) -> Unwritten {
    Unwritten { cause: io::Error::new(io::ErrorKind::TimedOut, "nothing reads it").into(), is_owed }
}
