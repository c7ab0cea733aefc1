//! Starts the requests of one connection beside its reader.
//!
//! A task for each would have threads wake each other and pass messages between their caches, which
//! costs several times what a quick request does. So the requests that arrive together run in one
//! task, until one of them has to wait or takes its time. Then the rest get their own.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::runtime::{Handle, RuntimeFlavor};

use super::{Outbox, lock, outbox::Cork, start_now};

/// How long requests, and their answers, may wait for those that arrived with them.
const PATIENCE: Duration = Duration::from_millis(1);

type Request = BoxFuture<'static, ()>;

/// `None` once its task has taken them.
type Arrived = Mutex<Option<VecDeque<Request>>>;

#[derive(Default)]
pub(super) struct Launcher(Mutex<Weak<Arrived>>);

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
        let request: Request = Box::pin(request);
        let latest = lock(&self.0).upgrade();
        if let Some(latest) = latest
            && let Some(arrived) = &mut *lock(&latest)
        {
            return arrived.push_back(request);
        }
        let arrived = Arc::new(Mutex::new(Some(VecDeque::from([request]))));
        *lock(&self.0) = Arc::downgrade(&arrived);
        // It runs once the reader has to wait, and so finds all that was read.
        tokio::spawn(start(arrived, outbox.cloned()));
    }
}

async fn start(arrived: Arc<Arrived>, outbox: Option<Arc<Outbox>>) {
    let mut unstarted = lock(&arrived).take().unwrap_or_default();
    if unstarted.len() == 1 {
        return unstarted.pop_front().expect("there is one").await;
    }
    let burst = Arc::new(Burst(Mutex::new(Some((unstarted, outbox.map(Outbox::cork))))));
    // Tokio keeps the last task spawned on this thread, and has another thread take the first.
    tokio::spawn(burst.clone().stand_by());
    tokio::spawn(burst.run());
}

/// The requests that are yet to start, or `None` once they have their own tasks.
///
/// The writer is not woken until then. It would stay on this thread, behind a handler that blocks.
struct Burst(Mutex<Option<(VecDeque<Request>, Option<Cork>)>>);

impl Burst {
    async fn run(self: Arc<Self>) {
        let next = || lock(&self.0).as_mut()?.0.pop_front();
        while let Some(mut request) = next() {
            if request.as_mut().now_or_never().is_none() {
                tokio::spawn(request);
                break;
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
        let Some((unstarted, cork)) = lock(&self.0).take() else { return };
        unstarted.into_iter().for_each(|request| drop(tokio::spawn(request)));
        drop(cork);
    }
}
