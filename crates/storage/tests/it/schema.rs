use futures_util::future::try_join_all;
use mcp_extend_storage::{Schema, Storage, StorageError, sqlx};

const STEPS: &[&str] = &[
    "CREATE TABLE notes (id {serial}, at BIGINT NOT NULL); INSERT INTO notes (at) VALUES ({now})",
    "ALTER TABLE notes ADD COLUMN body {bytes}",
];

fn notes(migrations: &'static [&'static str]) -> Schema {
    Schema { component: "notes", migrations }
}

async fn count(storage: &Storage) -> i64 {
    sqlx::query_scalar("SELECT COUNT(*) FROM notes").fetch_one(storage.pool()).await.unwrap()
}

on_both!(
    replicas_that_start_together_migrate_once,
    an_upgrade_keeps_rows_and_a_downgrade_is_refused,
    a_failed_step_changes_nothing,
    a_lock_excludes_other_replicas,
    reads_wait_for_no_writer_and_a_dropped_transaction_is_undone,
    a_returned_row_is_committed,
);

async fn replicas_that_start_together_migrate_once(location: &str) {
    let replicas: Vec<Storage> = (0..8).map(|_| location.parse().unwrap()).collect();
    let schema = notes(STEPS);
    try_join_all(replicas.iter().map(|replica| replica.migrate(&schema))).await.unwrap();
    assert_eq!(count(&replicas[0]).await, 1);
}

async fn an_upgrade_keeps_rows_and_a_downgrade_is_refused(location: &str) {
    let storage: Storage = location.parse().unwrap();
    storage.migrate(&notes(&STEPS[..1])).await.unwrap();
    storage.migrate(&notes(STEPS)).await.unwrap();
    let row = sqlx::query_as("SELECT at, body FROM notes").fetch_one(storage.pool());
    let (at, body): (i64, Option<Vec<u8>>) = row.await.unwrap();
    let age = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 - at;
    assert!(age.abs() < 600_000 && body.is_none(), "{age} {body:?}");

    let error = storage.migrate(&notes(&STEPS[..1])).await.unwrap_err();
    assert!(matches!(error, StorageError::NewerSchema { component: "notes", found: 2, known: 1 }));
    storage.migrate(&Schema { component: "other", migrations: &[] }).await.unwrap();
}

async fn a_failed_step_changes_nothing(location: &str) {
    let storage: Storage = location.parse().unwrap();
    let broken = notes(&["CREATE TABLE notes (id BIGINT)", "NOT SQL"]);
    assert!(matches!(
        storage.migrate(&broken).await,
        Err(StorageError::Migration { found: 0, .. })
    ));
    storage.migrate(&notes(STEPS)).await.unwrap();
    assert_eq!(count(&storage).await, 1);
}

async fn a_lock_excludes_other_replicas(location: &str) {
    let storage: Storage = location.parse().unwrap();
    storage.migrate(&notes(STEPS)).await.unwrap();
    let add_if_room = async |_| {
        let replica: Storage = location.parse().unwrap();
        let mut transaction = replica.lock("any\0key").await?;
        let count = sqlx::query_scalar("SELECT COUNT(*) FROM notes");
        if matches!(count.fetch_one(&mut transaction).await?, ..3_i64) {
            sqlx::query("INSERT INTO notes (at) VALUES (0)").execute(&mut transaction).await?;
        }
        transaction.commit().await
    };
    try_join_all((0..8).map(add_if_room)).await.unwrap();
    assert_eq!(count(&storage).await, 3);
}

async fn reads_wait_for_no_writer_and_a_dropped_transaction_is_undone(location: &str) {
    let storage: Storage = location.parse().unwrap();
    storage.migrate(&notes(STEPS)).await.unwrap();
    let mut transaction = storage.lock("key").await.unwrap();
    sqlx::query("DELETE FROM notes").execute(&mut transaction).await.unwrap();
    let waiters = try_join_all((0..50).map(async |_| storage.lock("key").await?.commit().await));
    let reader = async {
        assert_eq!(count(&storage).await, 1);
        drop(transaction);
    };
    tokio::join!(waiters, reader).0.unwrap();
    assert_eq!(count(&storage).await, 1);
}

async fn a_returned_row_is_committed(location: &str) {
    let (storage, other): (Storage, Storage) =
        (location.parse().unwrap(), location.parse().unwrap());
    storage.migrate(&notes(STEPS)).await.unwrap();
    for expected in 2..20_i64 {
        let insert = sqlx::query_scalar("INSERT INTO notes (at) VALUES (0) RETURNING id");
        let id: i64 = insert.fetch_one(storage.pool()).await.unwrap();
        assert_eq!((id, count(&other).await), (expected, expected));
    }
}
