//! Keeps the time that a person takes from counting against a request's default timeout.

use std::{sync::Mutex, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};

use crate::base::lock;

/// Knows whether a connection is waiting for a person: a sign-in, or an answer to the server.
#[derive(Default)]
pub(crate) struct InputWaits(Mutex<State>);

#[derive(Default)]
struct State {
    waits: usize,
    last_ended: Option<Instant>,
}

impl InputWaits {
    /// Counts as waiting for a person until the guard is dropped.
    pub(crate) fn begin(&self) -> impl Send + use<'_> {
        struct Guard<'a>(&'a InputWaits);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                let mut state = lock(&self.0.0);
                (state.waits, state.last_ended) = (state.waits - 1, Some(Instant::now()));
            }
        }
        lock(&self.0).waits += 1;
        Guard(self)
    }

    /// Sleeps for `timeout`, starting over after each wait for a person. Those waits add at most
    /// `allowance`.
    pub(crate) async fn timeout(&self, timeout: Duration, allowance: Duration) {
        sleep(timeout).await;
        let extension = async {
            while let Some(deadline) = self.deadline(timeout) {
                sleep_until(deadline).await;
            }
        };
        let _ = Box::pin(tokio::time::timeout(allowance, extension)).await;
    }

    fn deadline(&self, timeout: Duration) -> Option<Instant> {
        let (state, now) = (lock(&self.0), Instant::now());
        let since = if state.waits > 0 { now } else { state.last_ended? };
        since.checked_add(timeout).filter(|deadline| *deadline > now)
    }
}
