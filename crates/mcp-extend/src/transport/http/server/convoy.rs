//! Has the responses of a busy server written one after another.
//!
//! The kernel's network code and ours push each other out of the processor's instruction cache.
//! Handling all the requests that are ready, and then writing all their responses, takes a quarter
//! to a third less CPU than alternating between the two.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    time::{Duration, Instant},
};

/// A slower request would save too little to be worth a wait.
const QUICK: Duration = Duration::from_micros(200);
/// A longer wait means slow requests among the quick, and counts as having found none.
const PATIENCE: Duration = Duration::from_millis(10);

/// Yielding costs a lone caller more than it saves. After `STREAK` responses that found no other
/// waiting, it is only tried once in `TRIAL`.
const STREAK: u32 = 8;
const TRIAL: u32 = 64;

#[derive(Default)]
pub(super) struct Convoy {
    is_forming: AtomicBool,
    /// Responses since one last found another waiting.
    lone: AtomicU32,
}

impl Convoy {
    /// Has the response to a request that came at `start` wait for the other requests that are ready,
    /// if there have been any of late.
    pub(super) async fn join(&self, start: Instant) {
        if start.elapsed() < QUICK && self.has_company() {
            self.is_forming.store(true, Relaxed);
            tokio::task::yield_now().await;
            self.is_forming.store(false, Relaxed);
            if start.elapsed() > PATIENCE {
                self.lone.store(STREAK, Relaxed);
            }
        }
    }

    fn has_company(&self) -> bool {
        if self.is_forming.load(Relaxed) {
            self.lone.store(0, Relaxed);
        }
        let lone = self.lone.fetch_add(1, Relaxed);
        lone < STREAK || lone.is_multiple_of(TRIAL)
    }
}
