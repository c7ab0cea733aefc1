//! Runs a guard's long work beside the runtime, where it holds up no other caller.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex},
    thread::available_parallelism,
};

use mcp_extend::{Context, Error, Party, code};
use tokio::{sync::Semaphore, task::spawn_blocking};

use super::lock;

/// The lanes that are in use. All servers of a process share them, as they do its cores.
static LANES: LazyLock<Mutex<HashMap<Party, Lane>>> = LazyLock::new(Mutex::default);
static CORES: LazyLock<usize> = LazyLock::new(|| available_parallelism().map_or(1, usize::from));

/// One party's work. It gets a thread for each core, so it cannot use up the runtime's pool.
struct Lane {
    threads: Arc<Semaphore>,
    /// The size of the messages that run or wait here.
    bytes: usize,
}

/// Whom work is done for. It can outlive its call's context.
#[derive(Clone)]
pub(crate) struct Payer {
    party: Party,
    memory: usize,
}

/// A message's place in a lane.
struct Place {
    party: Party,
    size: usize,
}

impl Payer {
    pub(crate) fn of(cx: &Context) -> Self {
        Self { party: cx.tenant().party().clone(), memory: cx.limits().memory }
    }

    /// Runs `work` on a message of `size` bytes, once it is that message's turn.
    pub(crate) async fn run<T: Send + 'static>(
        self,
        size: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (place, threads) = self.enter(size.max(1))?;
        let thread = threads.acquire_owned().await;
        // The work goes on if its call is cancelled, so it keeps its place itself.
        let work = move || {
            let _held = (place, thread);
            work()
        };
        spawn_blocking(work).await.map_err(Error::internal)
    }

    fn enter(self, size: usize) -> Result<(Place, Arc<Semaphore>), Error> {
        let mut lanes = lock(&LANES);
        let new = || Lane { threads: Arc::new(Semaphore::new(*CORES)), bytes: 0 };
        let lane = lanes.entry(self.party.clone()).or_insert_with(new);
        if lane.bytes > 0 && lane.bytes + size > self.memory {
            return Err(Error::new(code::OVERLOADED, "Too many large messages wait to be checked"));
        }
        lane.bytes += size;
        Ok((Place { party: self.party, size }, lane.threads.clone()))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut lanes = lock(&LANES);
        let Some(lane) = lanes.get_mut(&self.party) else { return };
        lane.bytes -= self.size;
        if lane.bytes == 0 {
            lanes.remove(&self.party);
        }
    }
}
