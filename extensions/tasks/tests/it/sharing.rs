//! Servers that share a store, and stores that fail.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_extend::{BoxError, Client, Reason, code};
use mcp_extend_tasks::{
    TaskStatus, TasksClient,
    store::{Admission, MemoryStore, Quota, Record, Store, async_trait},
};
use mcp_extend_testkit::Way;
use serde_json::json;

use crate::{fixture::*, listen::next_status, store::on_every_store};

const LEASE: Duration = Duration::from_secs(1);

async fn replica(store: impl Store) -> (Client, Gate) {
    let (server, gate) = server(tasks_on(store).options(|options| options.lease = LEASE));
    (Way::STATELESS[1].connect(client(), &server).await, gate)
}

on_every_store!(a_task_is_read_answered_and_cancelled_through_another_server);

async fn a_task_is_read_answered_and_cancelled_through_another_server<S: Store>(
    store: impl Fn() -> S,
) {
    // The default lease, since a short one can lapse while other tests keep the database busy.
    let replica = async || {
        let (server, gate) = server(tasks_on(store()));
        (Way::STATELESS[1].connect(client(), &server).await, gate)
    };
    let ((first, gate), (second, idle)) = tokio::join!(replica(), replica());
    let asking = second.task(start(&first, "ask_then_work").await.id());
    assert_eq!(text(&soon(asking.result()).await.unwrap()), "FIRSTSECOND true");

    let held = second.task(start(&first, "hold").await.id());
    held.cancel().await.unwrap();
    reaches(&held, TaskStatus::Cancelled).await;
    assert_eq!((gate.reason(), gate.runs(), idle.runs()), (Some(Reason::Cancelled), 1, 0));
}

#[tokio::test]
async fn a_listener_learns_of_an_ending_that_no_relay_carried() {
    let store = MemoryStore::default();
    let ((first, gate), (second, _)) = tokio::join!(replica(store.clone()), replica(store));
    let task = start(&first, "hold").await;
    let mut changes = second.listen(json!({"taskIds": [task.id()]})).await.unwrap();
    assert_eq!(next_status(&mut changes).await.status, TaskStatus::Working);
    gate.open();
    assert!(next_status(&mut changes).await.status.is_terminal());
}

/// One replica's way to a store, which a test can cut and can count the use of.
#[derive(Clone)]
struct Line {
    store: MemoryStore,
    state: Arc<Mutex<LineState>>,
}

#[derive(Default)]
struct LineState {
    is_cut: bool,
    refuses_results: bool,
    calls: Vec<&'static str>,
}

impl Line {
    fn to(store: &MemoryStore) -> Self {
        Self { store: store.clone(), state: Arc::default() }
    }

    fn cut(&self, is_cut: bool) {
        self.state.lock().unwrap().is_cut = is_cut;
    }

    fn carry(&self, method: &'static str) -> Result<&MemoryStore, BoxError> {
        let mut state = self.state.lock().unwrap();
        state.calls.push(method);
        if state.is_cut { Err("the line is cut".into()) } else { Ok(&self.store) }
    }

    /// Waits for `count` more attempts at `method`. There are four sweeps to a lease.
    async fn sees(&self, count: usize, method: &str) {
        let seen = || self.state.lock().unwrap().calls.iter().filter(|it| **it == method).count();
        let target = seen() + count;
        eventually(async || (seen() >= target).then_some(())).await;
    }
}

#[async_trait]
impl Store for Line {
    async fn open(&self) -> Result<(), BoxError> {
        self.carry("open")?.open().await
    }

    async fn insert(
        &self,
        record: &Record,
        lease: Duration,
        quota: Quota,
        now: i64,
    ) -> Result<Admission, BoxError> {
        // A handle that did not wait for this would overtake it.
        tokio::time::sleep(Duration::from_millis(20)).await;
        self.carry("insert")?.insert(record, lease, quota, now).await
    }

    async fn get(&self, id: &str) -> Result<Option<Record>, BoxError> {
        self.carry("get")?.get(id).await
    }

    async fn replace(&self, record: &Record) -> Result<bool, BoxError> {
        if self.state.lock().unwrap().refuses_results && record.body.contains("secret") {
            return Err("the row is too large".into());
        }
        self.carry("replace")?.replace(record).await
    }

    async fn renew(&self, runner: &str, lease: Duration) -> Result<(), BoxError> {
        self.carry("renew")?.renew(runner, lease).await
    }

    async fn signalled(&self, runner: &str) -> Result<Vec<String>, BoxError> {
        self.carry("signalled")?.signalled(runner).await
    }

    async fn abandoned(&self) -> Result<Vec<String>, BoxError> {
        self.carry("abandoned")?.abandoned().await
    }

    async fn purge(&self, now: i64) -> Result<(), BoxError> {
        self.carry("purge")?.purge(now).await
    }
}

#[tokio::test]
async fn no_handle_is_given_and_no_work_done_before_the_task_is_stored() {
    for way in Way::STATELESS {
        let line = Line::to(&MemoryStore::default());
        let (server, gate) = server(tasks_on(line.clone()));
        let client = way.connect(client(), &server).await;
        let task = start(&client, "quick").await;
        assert!(line.store.get(task.id()).await.unwrap().is_some());

        line.cut(true);
        let error = client.start_tool("hold", ()).await.unwrap_err();
        assert_eq!((error.code(), gate.runs()), (code::INTERNAL_ERROR, 0));
    }
}

#[tokio::test]
async fn a_live_replicas_work_is_left_alone_and_a_silent_ones_is_failed() {
    let store = MemoryStore::default();
    let (working, watching) = (Line::to(&store), Line::to(&store));
    let ((first, gate), (second, idle)) =
        tokio::join!(replica(working.clone()), replica(watching.clone()));
    let task = second.task(start(&first, "hold").await.id());
    watching.sees(6, "abandoned").await;
    assert_eq!(task.get().await.unwrap().status, TaskStatus::Working);

    working.cut(true);
    let failed = reaches(&task, TaskStatus::Failed).await;
    // It was not dead after all. It stops the work, and the verdict stands.
    working.cut(false);
    gate.dropped().await;
    assert_eq!((task.get().await.unwrap(), gate.runs(), idle.runs()), (failed, 1, 0));
}

#[tokio::test]
async fn an_outage_of_the_store_costs_no_work_and_no_result() {
    let store = MemoryStore::default();
    let (working, watching) = (Line::to(&store), Line::to(&store));
    let ((first, gate), (second, _)) =
        tokio::join!(replica(working.clone()), replica(watching.clone()));
    let task = second.task(start(&first, "hold").await.id());

    working.cut(true);
    watching.cut(true);
    gate.open();
    watching.sees(5, "purge").await;
    // The lease has lapsed, and the other replica is back first.
    watching.cut(false);
    watching.sees(1, "purge").await;
    working.cut(false);
    assert_eq!(text(&soon(task.result()).await.unwrap()), "released");
}

#[tokio::test]
async fn a_result_that_the_store_will_not_take_fails_its_task() {
    let line = Line::to(&MemoryStore::default());
    line.state.lock().unwrap().refuses_results = true;
    let (client, _) = replica(line).await;
    let error = soon(client.call_tool("quick", ())).await.unwrap_err();
    assert!(error.message().contains("could not be stored"), "{error}");
}
