//! Bounds one check. The validator has no way to be stopped, so the value that it reads counts each
//! step, and unwinds out of it when the steps run out.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    time::{Duration, Instant},
};

const BASE_STEPS: usize = 1_000_000;
const STEPS_PER_BYTE: usize = 32;
const MOST_KEYS_DESCRIBED: usize = 1000;

/// Half of what tokio and the test harness give a thread.
const MAX_STACK: usize = 1 << 20;

/// A check ran past its budget.
pub(super) struct Exhausted;

#[derive(Default)]
pub(super) struct Budget {
    steps: Cell<usize>,
    faults: Cell<usize>,
    /// Faults are being described, and not only found.
    pub(super) is_describing: Cell<bool>,
    stack_start: Cell<usize>,
    /// For patterns that backtrack, whose steps cannot be counted.
    deadline: Cell<Option<Instant>>,
    is_exhausted: Cell<bool>,
}

impl Budget {
    /// Runs `check` with the budget for a value of `size` bytes.
    pub(super) fn run<T>(
        &self,
        size: usize,
        may_backtrack: bool,
        check: impl FnOnce() -> T,
    ) -> Result<T, Exhausted> {
        let time = Duration::from_millis(1000 + size as u64 / 4096);
        self.steps.set(size.saturating_mul(STEPS_PER_BYTE).saturating_add(BASE_STEPS));
        // Each fault keeps the path to its place, which may be as long as the value.
        self.faults.set(((8 << 20) / size.max(1)).clamp(1, 1000));
        self.stack_start.set(stack_position());
        self.deadline.set(may_backtrack.then(|| Instant::now() + time));
        self.is_exhausted.set(false);
        match panic::catch_unwind(AssertUnwindSafe(check)) {
            _ if self.is_exhausted.get() => Err(Exhausted),
            Ok(outcome) => Ok(outcome),
            Err(other) => panic::resume_unwind(other),
        }
    }

    #[inline]
    pub(super) fn spend(&self, steps: usize) {
        match self.steps.get().checked_sub(steps) {
            Some(left) => self.steps.set(left),
            None => self.exhaust(),
        }
    }

    #[inline]
    pub(super) fn spend_on_text(&self, bytes: usize) {
        self.spend(1 + bytes / 4);
        if let Some(deadline) = self.deadline.get() {
            self.check_time(deadline);
        }
    }

    #[cold]
    fn check_time(&self, deadline: Instant) {
        if Instant::now() > deadline {
            self.exhaust();
        }
    }

    pub(super) fn spend_on_fault(&self) {
        match self.faults.get().checked_sub(1) {
            Some(left) => self.faults.set(left),
            None => self.exhaust(),
        }
    }

    /// A description may keep a copy of each key, which is many times the size of a small one.
    #[inline]
    pub(super) fn spend_on_keys(&self, keys: usize) {
        if self.is_describing.get() && keys > MOST_KEYS_DESCRIBED {
            self.exhaust();
        }
    }

    /// Whether the check may go into an object or array.
    #[inline]
    pub(super) fn may_descend(&self) -> bool {
        if self.stack_start.get().abs_diff(stack_position()) > MAX_STACK {
            self.exhaust();
        }
        !self.is_exhausted.get()
    }

    /// In a program that cannot unwind, the check runs on, and finds nothing more to descend into.
    #[cold]
    fn exhaust(&self) {
        self.is_exhausted.set(true);
        if cfg!(panic = "unwind") {
            panic::resume_unwind(Box::new(Exhausted));
        }
    }
}

#[inline]
fn stack_position() -> usize {
    let local = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&local)).addr()
}
