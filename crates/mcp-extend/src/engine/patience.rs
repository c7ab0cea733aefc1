//! Keeps the time that a person takes from counting against a request's default timeout.

use std::{sync::Mutex, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};

use super::lock;

/// Knows whether a connection is waiting for a person: a sign-in, or an answer to the server.
#[derive(Default)]
pub(crate) struct Patience(Mutex<State>);

#[derive(Default)]
struct State {
    waits: usize,
    last_ended: Option<Instant>,
}

impl Patience {
    /// Counts as waiting for a person until the guard is dropped.
    pub(crate) fn wait(&self) -> impl Send + use<'_> {
        struct Guard<'a>(&'a Patience);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                let mut state = lock(&self.0.0);
                (state.waits, state.last_ended) = (state.waits - 1, Some(Instant::now()));
            }
        }
        lock(&self.0).waits += 1;
        Guard(self)
    }

    /// Ends `timeout` after now, or after the last wait for a person, but at most `allowance` late.
    pub(crate) async fn expiry(&self, timeout: Duration, allowance: Duration) {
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
