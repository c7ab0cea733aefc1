//! One set of tests for the three stores.

use std::time::Duration;

use futures_util::future::join_all;
use mcp_extend_tasks::store::{Admission, Quota, Record, Store};

/// Runs each test with a way to get handles to one new store, as replicas would have.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn memory() {
                let store = mcp_extend_tasks::store::MemoryStore::default();
                super::$test(|| store.clone()).await;
            }

            #[tokio::test]
            async fn sqlite() {
                let folder = tempfile::tempdir().unwrap();
                let file = folder.path().join("tasks.db");
                super::$test(|| mcp_extend_tasks::Storage::sqlite(&file)).await;
            }

            #[cfg(feature = "postgres")]
            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn postgres() {
                let url = mcp_extend_storage::testing::postgres_url().await;
                super::$test(|| mcp_extend_tasks::Storage::postgres(&url).unwrap()).await;
            }
        }
    )*};
}
pub(crate) use on_every_store;

on_every_store!(
    a_record_comes_back_as_it_went_in,
    of_racing_writes_one_wins,
    racing_inserts_keep_to_the_quota,
    finished_and_expired_records_make_room,
    only_unfinished_records_without_a_lease_are_abandoned,
    signals_reach_their_runner,
    expired_records_are_purged,
);

const HOUR: Duration = Duration::from_secs(3600);
const ROOMY: Quota = Quota { running: 100, kept: 100 };

fn record(id: &str) -> Record {
    Record {
        id: id.to_owned(),
        owner: "o'wner $1".to_owned(),
        runner: "runner".to_owned(),
        version: 0,
        is_finished: false,
        is_signalled: false,
        expires_at: 1000,
        body: "{}".to_owned(),
    }
}

async fn open<S: Store>(store: S) -> S {
    store.open().await.unwrap();
    store
}

async fn add(store: &impl Store, record: Record, lease: Duration) {
    assert_eq!(store.insert(&record, lease, ROOMY, 0).await.unwrap(), Admission::Admitted);
}

async fn a_record_comes_back_as_it_went_in<S: Store>(store: impl Fn() -> S) {
    let record =
        Record {
            body: "データ'\"\\{now}\n".repeat(100_000), expires_at: 1 << 50, ..record("a")
        };
    add(&open(store()).await, record.clone(), HOUR).await;
    let other = open(store()).await;
    assert!(other.get("a").await.unwrap() == Some(record));
    assert_eq!(other.get("b").await.unwrap(), None);
}

async fn of_racing_writes_one_wins<S: Store>(store: impl Fn() -> S) {
    let replicas = join_all((0..4).map(|_| open(store()))).await;
    add(&replicas[0], record("a"), HOUR).await;
    let next = |n: usize| Record {
        version: 1,
        is_finished: true,
        is_signalled: true,
        expires_at: 2000,
        body: n.to_string(),
        ..record("a")
    };
    let write =
        async |(n, replica): (usize, &S)| replica.replace(&next(n)).await.unwrap().then_some(n);
    let winners = join_all(replicas.iter().enumerate().map(write)).await;
    let [winner] = winners.into_iter().flatten().collect::<Vec<_>>().try_into().unwrap();
    assert_eq!(replicas[0].get("a").await.unwrap(), Some(next(winner)));
    assert!(!replicas[0].replace(&Record { version: 1, ..record("missing") }).await.unwrap());
}

async fn racing_inserts_keep_to_the_quota<S: Store>(store: impl Fn() -> S) {
    let replicas = join_all((0..4).map(|_| open(store()))).await;
    let insert = async |n: usize| {
        let (record, quota) = (record(&n.to_string()), Quota { running: 3, ..ROOMY });
        let admission = replicas[n % 4].insert(&record, HOUR, quota, 0).await.unwrap();
        let is_stored = replicas[0].get(&record.id).await.unwrap().is_some();
        assert_eq!(is_stored, admission == Admission::Admitted);
        usize::from(is_stored)
    };
    assert_eq!(join_all((0..16).map(insert)).await.into_iter().sum::<usize>(), 3);
}

async fn finished_and_expired_records_make_room<S: Store>(store: impl Fn() -> S) {
    let store = open(store()).await;
    let quota = Quota { running: 1, kept: 2 };
    let insert = async |record, now| store.insert(&record, HOUR, quota, now).await.unwrap();
    let finish = async |id| {
        let finished = Record { version: 1, is_finished: true, ..record(id) };
        assert!(store.replace(&finished).await.unwrap());
    };
    assert_eq!(insert(record("a"), 0).await, Admission::Admitted);
    assert_eq!(insert(record("b"), 0).await, Admission::TooManyRunning);
    assert_eq!(insert(Record { owner: "x".into(), ..record("x") }, 0).await, Admission::Admitted);
    finish("a").await;
    assert_eq!(insert(record("b"), 0).await, Admission::Admitted);
    finish("b").await;
    assert_eq!(insert(record("c"), 999).await, Admission::TooManyKept);
    assert_eq!(insert(record("c"), 1000).await, Admission::Admitted);
}

async fn only_unfinished_records_without_a_lease_are_abandoned<S: Store>(store: impl Fn() -> S) {
    let store = open(store()).await;
    add(&store, record("renewed"), Duration::ZERO).await;
    let of_another = |id| Record { runner: "another".into(), ..record(id) };
    add(&store, of_another("lapsed"), Duration::ZERO).await;
    add(&store, of_another("leased"), HOUR).await;
    add(&store, Record { is_finished: true, ..of_another("finished") }, Duration::ZERO).await;
    store.renew("runner", HOUR).await.unwrap();
    assert!(store.replace(&Record { version: 1, ..record("renewed") }).await.unwrap());
    assert_eq!(store.abandoned().await.unwrap(), ["lapsed"]);
}

async fn signals_reach_their_runner<S: Store>(store: impl Fn() -> S) {
    let store = open(store()).await;
    add(&store, record("quiet"), HOUR).await;
    add(&store, Record { is_signalled: true, is_finished: true, ..record("a") }, HOUR).await;
    assert_eq!(store.signalled("runner").await.unwrap(), ["a"]);
    assert!(store.signalled("another").await.unwrap().is_empty());
}

async fn expired_records_are_purged<S: Store>(store: impl Fn() -> S) {
    let store = open(store()).await;
    add(&store, record("old"), HOUR).await;
    add(&store, Record { expires_at: 1001, ..record("new") }, HOUR).await;
    store.purge(1000).await.unwrap();
    assert!(store.get("old").await.unwrap().is_none() && store.get("new").await.unwrap().is_some());
}
