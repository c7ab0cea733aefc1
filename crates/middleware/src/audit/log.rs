//! Takes lines from the calls, and never makes a thread of the runtime wait for a reader.

use std::sync::Mutex;

use super::{
    line::Line,
    output::{Destination, IfUnwritten, Output, Unwritten},
    writer::{Queued, Writer},
};
use crate::common::lock;

pub(super) enum Log {
    /// A file that has no reader is written in place, which is cheaper than waking a thread.
    File(Box<Mutex<Output>>),
    Thread(Writer),
}

/// How a write ends. The line is written whether or not anybody waits for that.
pub(super) enum Receipt<'a> {
    Ready(Result<(), Unwritten>),
    Pending(Queued<'a>),
}

impl Log {
    pub(super) fn new(destination: Destination) -> Self {
        match &destination {
            Destination::File(file) if !file.has_reader() => {
                Self::File(Box::new(Mutex::new(Output::new(destination))))
            }
            _ => Self::Thread(Writer::start(Output::new(destination))),
        }
    }

    pub(super) fn write(&self, line: Line, policy: IfUnwritten) -> Receipt<'_> {
        match self {
            Self::File(output) => Receipt::Ready(lock(output).write(line, policy)),
            Self::Thread(writer) => match writer.queue(line, policy) {
                Ok(queued) => Receipt::Pending(queued),
                Err(unwritten) => Receipt::Ready(Err(unwritten)),
            },
        }
    }
}

impl Receipt<'_> {
    pub(super) async fn wait(self) -> Result<(), Unwritten> {
        match self {
            Self::Ready(outcome) => outcome,
            // Boxed, so that its timer does not make every call's future larger.
            Self::Pending(queued) => Box::pin(queued.wait()).await,
        }
    }
}
