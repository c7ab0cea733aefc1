//! Starts the requests of one connection beside its reader.
//!
//! A task for each would have threads wake each other and pass messages between their caches, which
//! costs several times what a quick request does. So the requests that arrive together start in one
//! task, and get their own if they have to wait or their turn does not come in time.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::runtime::{Handle, RuntimeFlavor};

use super::{Outbox, lock, outbox::Cork, start_now};

/// How long requests, and their answers, may wait for those that arrived with them.
const PATIENCE: Duration = Duration::from_millis(1);

type Request = BoxFuture<'static, ()>;

#[derive(Default)]
pub(super) struct Launcher(Arc<Mutex<VecDeque<Request>>>);

impl Launcher {
    pub(super) fn launch(
        &self,
        request: impl Future<Output = ()> + Send + 'static,
        outbox: Option<&Arc<Outbox>>,
    ) {
        // On one thread a task would buy no parallelism.
        if Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread {
            return start_now(request);
        }
        let mut arrived = lock(&self.0);
        arrived.push_back(Box::pin(request));
        if arrived.len() == 1 {
            drop(arrived);
            // It runs once the reader has to wait, and so finds all that was read.
            tokio::spawn(start(self.0.clone(), outbox.cloned()));
        }
    }
}

async fn start(arrived: Arc<Mutex<VecDeque<Request>>>, outbox: Option<Arc<Outbox>>) {
    let mut unstarted = mem::take(&mut *lock(&arrived));
    if unstarted.len() == 1 {
        return unstarted.pop_front().expect("there is one").await;
    }
    let cork = outbox.map(Outbox::cork);
    let burst = Arc::new(Burst(Mutex::new(Some(State { unstarted, waiting: Vec::new(), cork }))));
    // Tokio keeps the last task spawned on this thread, and has another thread take the first.
    tokio::spawn(burst.clone().stand_by());
    tokio::spawn(async move { burst.run() });
}

/// Requests that arrived together. `None` once it has broken up.
struct Burst(Mutex<Option<State>>);

/// A task that is spawned or woken in between would stay on this thread, where a handler that blocks
/// would hold it up. So neither those that wait nor the writer run until the burst breaks up.
struct State {
    unstarted: VecDeque<Request>,
    waiting: Vec<Request>,
    cork: Option<Cork>,
}

impl Burst {
    fn run(&self) {
        let next = || lock(&self.0).as_mut()?.unstarted.pop_front();
        while let Some(mut request) = next() {
            if request.as_mut().now_or_never().is_none() {
                match &mut *lock(&self.0) {
                    Some(state) => state.waiting.push(request),
                    None => drop(tokio::spawn(request)),
                }
            }
        }
        self.break_up();
    }

    async fn stand_by(self: Arc<Self>) {
        if lock(&self.0).is_some() {
            tokio::time::sleep(PATIENCE).await;
            self.break_up();
        }
    }

    fn break_up(&self) {
        let Some(State { unstarted, waiting, cork }) = lock(&self.0).take() else { return };
        waiting.into_iter().chain(unstarted).for_each(|request| drop(tokio::spawn(request)));
        drop(cork);
    }
}
