//! Lines on their way to standard error. Many hosts never read it, so a thread of its own writes them.

use std::{
    collections::VecDeque,
    io::{self, Write},
    mem,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

/// How much may wait. Children get half, so that they cannot crowd out our own messages.
const MAX_BYTES: usize = 2 << 20;

/// How long one line may take before nobody is taken to be reading.
const STALLED_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Own,
    Child,
}

#[derive(Default)]
struct State {
    texts: VecDeque<String>,
    /// Those of `texts`, and those that are being written.
    bytes: usize,
    lost_lines: usize,
    writing_since: Option<Instant>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

pub(super) struct Queue(Arc<Shared>);

impl Queue {
    pub(super) fn start() -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let writer = shared.clone();
        thread::Builder::new().name("log".into()).spawn(move || writer.write_forever())?;
        Ok(Self(shared))
    }

    /// A child waits for a reader that is only slow. What finds no room is counted and left out.
    pub(super) fn push(&self, lines: String, source: Source) {
        let (mut state, room) = match source {
            Source::Own => (self.0.lock(), MAX_BYTES),
            Source::Child => (self.0.wait_while(|it| it.bytes >= MAX_BYTES / 2), MAX_BYTES / 2),
        };
        if state.bytes >= room {
            state.lost_lines += lines.lines().count();
            return;
        }
        state.bytes += lines.len();
        state.texts.push_back(lines);
        self.0.changed.notify_all();
    }

    pub(super) fn flush(&self) {
        let deadline = Instant::now() + STALLED_AFTER * 2;
        drop(self.0.wait_while(|state| state.bytes > 0 && Instant::now() < deadline));
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits while `condition` holds, unless nobody reads.
    fn wait_while(&self, condition: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        while condition(&state) && state.writing_since.is_none_or(|it| it.elapsed() < STALLED_AFTER)
        {
            let woken = self.changed.wait_timeout(state, STALLED_AFTER / 4);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        state
    }

    fn write_forever(&self) {
        loop {
            let woken = self.changed.wait_while(self.lock(), |state| state.texts.is_empty());
            let text = woken.unwrap_or_else(PoisonError::into_inner).texts.pop_front();
            let text = text.unwrap_or_default();
            for line in text.split_inclusive('\n') {
                self.write(line);
            }
            let lost = mem::take(&mut self.lock().lost_lines);
            if lost > 0 {
                self.write(&format!(
                    "{lost} lines are missing, since this log was not being read\n"
                ));
            }
            self.lock().bytes -= text.len();
            self.changed.notify_all();
        }
    }

    /// One line at a time, so that those of an audit log fit in between.
    fn write(&self, line: &str) {
        self.lock().writing_since = Some(Instant::now());
        let _ = io::stderr().write_all(line.as_bytes());
        self.lock().writing_since = None;
    }
}
