//! Takes lines from the calls, and never makes a thread of the runtime wait for a reader.

use std::{
    io,
    sync::{Arc, Mutex, mpsc},
    time::{Duration, Instant},
};

use tokio::{sync::oneshot, time::timeout};

use super::output::{Destination, IfUnwritten, Output, Unwritten};
use crate::common::lock;

/// How long a line may wait to be written before calls are refused.
const STALLED_AFTER: Duration = Duration::from_secs(2);

pub(super) enum Log {
    /// A regular file is written in place, which is cheaper than waking a thread.
    File(Box<Mutex<Output>>),
    Thread(Writer),
}

pub(super) struct Writer {
    jobs: mpsc::Sender<Job>,
    /// When the line that is being written was queued.
    busy_since: Arc<Mutex<Option<Instant>>>,
    /// It is dropped after `jobs`, whose end lets the thread finish.
    _thread: Finishing,
}

/// Waits briefly for the thread, since the calls that a shutdown cuts off write their lines last.
struct Finishing(Mutex<mpsc::Receiver<()>>);

impl Drop for Finishing {
    fn drop(&mut self) {
        let _ = lock(&self.0).recv_timeout(Duration::from_millis(250));
    }
}

struct Job {
    line: String,
    policy: IfUnwritten,
    queued: Instant,
    done: oneshot::Sender<Result<(), Unwritten>>,
}

/// How a write ends. The line is written whether or not anybody waits for that.
pub(super) enum Receipt {
    Ready(Result<(), Unwritten>),
    Pending(oneshot::Receiver<Result<(), Unwritten>>),
}

impl Log {
    pub(super) fn new(destination: Destination) -> Self {
        let is_regular = matches!(&destination, Destination::File(file) if file.is_regular());
        let mut output = Output::new(destination);
        if is_regular {
            return Self::File(Box::new(Mutex::new(output)));
        }
        let (jobs, queue) = mpsc::channel();
        let (finish, finished) = mpsc::channel();
        let writer =
            Writer { jobs, busy_since: Arc::default(), _thread: Finishing(finished.into()) };
        let busy_since = writer.busy_since.clone();
        // If the thread does not start, every write fails, and so does every call.
        let _ = std::thread::Builder::new().name("audit".into()).spawn(move || {
            for Job { line, policy, queued, done } in queue {
                *lock(&busy_since) = Some(queued);
                let outcome = output.write(line, policy);
                *lock(&busy_since) = None;
                let _ = done.send(outcome);
            }
            drop(output);
            let _ = finish.send(());
        });
        Self::Thread(writer)
    }

    pub(super) fn write(&self, line: String, policy: IfUnwritten) -> Receipt {
        let writer = match self {
            Self::File(output) => return Receipt::Ready(lock(output).write(line, policy)),
            Self::Thread(writer) => writer,
        };
        let queued = Instant::now();
        let is_stalled = lock(&writer.busy_since).is_some_and(|it| queued - it >= STALLED_AFTER);
        // No call starts meanwhile, so the queue grows only by the ends of those that have.
        if is_stalled && policy == IfUnwritten::Drop {
            return Receipt::Ready(Err(stalled(false)));
        }
        let (done, receiver) = oneshot::channel();
        let _ = writer.jobs.send(Job { line, policy, queued, done });
        if is_stalled { Receipt::Ready(Err(stalled(true))) } else { Receipt::Pending(receiver) }
    }
}

impl Receipt {
    pub(super) async fn wait(self) -> Result<(), Unwritten> {
        match self {
            Self::Ready(outcome) => outcome,
            Self::Pending(receiver) => match timeout(STALLED_AFTER, receiver).await {
                Ok(Ok(outcome)) => outcome,
                Ok(Err(_)) => Err(Unwritten {
                    cause: io::Error::other("its writer has ended"),
                    is_owed: false,
                }),
                Err(_) => Err(stalled(true)),
            },
        }
    }
}

fn stalled(is_owed: bool) -> Unwritten {
    Unwritten { cause: io::Error::new(io::ErrorKind::TimedOut, "nothing reads it"), is_owed }
}
