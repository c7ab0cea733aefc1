//! What earlier releases stored opens whole, and what later ones store is left alone.

use mcp_extend_tasks::{
    Storage, Task, TaskStatus, TasksClient,
    store::{MemoryStore, Record, Store},
};
use mcp_extend_testkit::Way;
use serde::Deserialize;

use crate::fixture::*;

/// The tasks as the server that stored them showed them, just before it was killed.
#[derive(Deserialize)]
struct Seen {
    alice: Vec<Task>,
    anonymous: Vec<Task>,
}

async fn every_task_is_there(storage: Storage, seen: &str) {
    let seen: Seen = serde_json::from_str(seen).unwrap();
    // Whatever the date is, none has expired and every lease has lapsed.
    let renew = "UPDATE mcp_tasks SET expires_at = {now} + 3600000, leased_until = 0";
    mcp_extend_storage::sqlx::query(storage.sql(renew)).execute(storage.pool()).await.unwrap();
    let (way, (server, _)) = (Way::STATELESS[1], server(tasks_on(storage)));
    let alice = way.connect_as("alice", client(), &server).await;
    let anonymous = way.connect(client(), &server).await;
    assert_eq!((seen.alice.len(), seen.anonymous.len()), (5, 1));
    for (owner, other, tasks) in
        [(&alice, &anonymous, seen.alice), (&anonymous, &alice, seen.anonymous)]
    {
        for before in tasks {
            let now = owner.task(&before.task_id).get().await.unwrap();
            if before.status.is_terminal() {
                assert_eq!(now, before);
            } else {
                assert_eq!((now.status, now.created_at), (TaskStatus::Failed, before.created_at));
            }
            assert!(other.task(&before.task_id).get().await.is_err());
        }
    }
}

#[tokio::test]
async fn schema_1_opens_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tasks.db");
    std::fs::write(&file, include_bytes!("../stored/tasks-1/sqlite.db")).unwrap();
    every_task_is_there(Storage::sqlite(file), include_str!("../stored/tasks-1/sqlite.json")).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn schema_1_opens_on_postgres() {
    let dump = include_str!("../stored/tasks-1/postgres.sql");
    let url = mcp_extend_storage::testing::postgres_url_with(dump).await;
    every_task_is_there(url.parse().unwrap(), include_str!("../stored/tasks-1/postgres.json"))
        .await;
}

#[tokio::test]
async fn a_body_of_a_later_format_is_refused_and_kept() {
    let store = MemoryStore::default();
    let (server, _) = server(tasks_on(store.clone()));
    let client = Way::STATELESS[1].connect(client(), &server).await;
    let task = start(&client, "hold").await;
    let record = store.get(task.id()).await.unwrap().unwrap();
    let bodies = [record.body.replace(r#""format":1"#, r#""format":2"#), r#"{"format":2}"#.into()];
    for (version, body) in (record.version + 1..).zip(bodies) {
        let later = Record { version, body, ..record.clone() };
        assert!(store.replace(&later).await.unwrap());
        let error = task.cancel().await.unwrap_err();
        assert!(error.message().contains("format 2"), "{error}");
        assert_eq!(store.get(task.id()).await.unwrap(), Some(later));
    }
}
