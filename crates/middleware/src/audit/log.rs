//! Takes lines from the calls, and never makes a thread of the runtime wait for a reader.
//!
//! The lines of calls that are ready at the same time are written together. A write costs more than
//! all else that is done for a line, and so does waking a thread.

use std::{future::poll_fn, mem, sync::Mutex, task::Poll};

use tokio::sync::oneshot;

use super::{
    line::Line,
    output::{Destination, IfUnwritten, Job, Output, Unwritten},
    writer::{self, Writer},
};
use crate::common::lock;

pub(super) enum Log {
    /// A file that has no reader is written in place, which is cheaper than waking a thread.
    File {
        output: Box<Mutex<Output>>,
        queue: Mutex<Vec<Job>>,
    },
    Thread(Writer),
}

/// How a write ends. The line is written whether or not anybody waits for that.
pub(super) struct Receipt<'a>(Result<Queued<'a>, Unwritten>);

struct Queued<'a> {
    done: oneshot::Receiver<Result<(), Unwritten>>,
    flush: FlushOnDrop<'a>,
}

struct FlushOnDrop<'a>(&'a Log);

impl Log {
    pub(super) fn new(destination: Destination) -> Self {
        match &destination {
            Destination::File(file) if !file.has_reader() => {
                let output = Box::new(Mutex::new(Output::new(destination)));
                Self::File { output, queue: Mutex::default() }
            }
            _ => Self::Thread(Writer::start(Output::new(destination))),
        }
    }

    pub(super) fn write(&self, mut line: Line, policy: IfUnwritten) -> Receipt<'_> {
        line.finish();
        let (sender, done) = oneshot::channel();
        let job = Job { line, policy, done: sender };
        let queued = match self {
            Self::File { queue, .. } => {
                lock(queue).push(job);
                Ok(())
            }
            Self::Thread(writer) => writer.queue(job),
        };
        Receipt(queued.map(|()| Queued { done, flush: FlushOnDrop(self) }))
    }
}

impl Drop for FlushOnDrop<'_> {
    fn drop(&mut self) {
        match self.0 {
            Log::File { output, queue } => {
                // Locked first, so that the lines are written in the order in which they came.
                let mut output = lock(output);
                let jobs = mem::take(&mut *lock(queue));
                if !jobs.is_empty() {
                    output.write(jobs);
                }
            }
            Log::Thread(writer) => writer.wake(),
        }
    }
}

impl Receipt<'_> {
    /// With `has_company`, the other calls that are ready get to add their lines first.
    pub(super) async fn wait(self, has_company: bool) -> Result<(), Unwritten> {
        let Queued { mut done, flush } = self.0?;
        if has_company {
            yield_in_order().await;
        }
        if let Ok(outcome) = done.try_recv() {
            // The lines that have come since are flushed by their own calls.
            mem::forget(flush);
            return outcome;
        }
        drop(flush);
        match done.try_recv() {
            Ok(outcome) => outcome,
            // Boxed, so that its timer does not make every call's future larger.
            Err(_) => Box::pin(writer::outcome(done)).await,
        }
    }
}

/// Goes to the back of the runtime's queue. Tokio's own `yield_now` resumes tasks in reverse.
pub(super) async fn yield_in_order() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
