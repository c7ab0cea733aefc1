//! What only PostgreSQL has: links that fail, roles and TLS. `.ci/checks/storage` runs these,
//! and then again behind PgBouncer, but for those named `direct_`.

use std::{process::Command, time::Duration};

use futures_util::future::try_join_all;
use mcp_extend_storage::{
    Relay, Schema, Storage,
    sqlx::{self, AssertSqlSafe},
    testing::{Link, postgres_url, postgres_url_with},
};
use tokio::time::timeout;

use crate::relay::Replica;

const HEALED: Duration = Duration::from_secs(15);
const NOTES: Schema =
    Schema { component: "notes", migrations: &["CREATE TABLE notes (id {serial}, body TEXT)"] };

async fn open(url: &str) -> Storage {
    let storage = Storage::postgres(url).unwrap();
    storage.migrate(&NOTES).await.unwrap();
    storage
}

async fn add(storage: &Storage, key: &str, body: &str) -> sqlx::Result<()> {
    let mut transaction = storage.lock(key).await?;
    sqlx::query("INSERT INTO notes (body) VALUES ($1)")
        .bind(body)
        .execute(&mut transaction)
        .await?;
    transaction.commit().await
}

async fn count(storage: &Storage) -> sqlx::Result<i64> {
    sqlx::query_scalar("SELECT COUNT(*) FROM notes").fetch_one(storage.pool()).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_vanishes_before_its_commit_blocks_nobody() {
    let url = postgres_url().await;
    let link = Link::to(&url).await;
    let (lost, healthy) = (open(link.url()).await, open(&url).await);
    tokio::select! {
        biased;
        () = link.cut_before("COMMIT") => {}
        outcome = add(&lost, "key", "lost") => panic!("{outcome:?}"),
    }
    timeout(HEALED, add(&healthy, "key", "kept")).await.unwrap().unwrap();
    assert_eq!(count(&healthy).await.unwrap(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_holder_that_the_server_does_not_time_out_is_evicted() {
    let url = postgres_url().await;
    let (stalled, healthy) = (open(&url).await, open(&url).await);
    let mut transaction = stalled.lock("key").await.unwrap();
    let exempt = sqlx::raw_sql("SET LOCAL idle_in_transaction_session_timeout = 0");
    exempt.execute(&mut transaction).await.unwrap();
    timeout(HEALED, add(&healthy, "key", "kept")).await.unwrap().unwrap();
    assert!(transaction.commit().await.is_err());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn after_a_failover_no_call_fails_on_an_idle_connection() {
    let link = Link::to(&postgres_url().await).await;
    let storage = open(link.url()).await;
    let work =
        async |key: usize| add(&storage, &key.to_string(), "").await.and(count(&storage).await);
    try_join_all((0..20).map(work)).await.unwrap();
    link.cut();
    timeout(HEALED, try_join_all((0..20).map(work))).await.unwrap().unwrap();
    assert_eq!(count(&storage).await.unwrap(), 40);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_statement_on_a_silent_link_fails_and_the_next_works() {
    let link = Link::to(&postgres_url().await).await;
    let storage = open(link.url()).await;
    drop(link.cut_before("unheard"));
    let error = timeout(HEALED, add(&storage, "key", "unheard")).await.unwrap().unwrap_err();
    assert!(error.to_string().contains("no answer within 10 s"), "{error}");
    add(&storage, "key", "heard").await.unwrap();
    assert_eq!(count(&storage).await.unwrap(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_relay_loses_nothing_to_a_silent_link() {
    let link = Link::to(&postgres_url().await).await;
    let first = Replica::start(link.url(), &[]).await;
    let mut second = Replica::start(link.url(), &["test://a", "test://b"]).await;
    let cut = link.cut_before("test://a");
    first.notifier.resource_updated("test://a");
    cut.await;
    first.notifier.resource_updated("test://b");
    second.expect("test://a").await;
    second.expect("test://b").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn direct_connections_that_the_server_ended_are_replaced() {
    let url = postgres_url().await;
    let (storage, admin) = (open(&url).await, open(&url).await);
    let end = sqlx::query(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
         WHERE datname = current_database() AND pid <> pg_backend_pid()",
    );
    assert!(end.fetch_all(admin.pool()).await.unwrap().len() >= 2);
    add(&storage, "key", "").await.unwrap();
}

/// The URL for a new role, which may read and write the rows of the tables that exist now.
async fn with_row_rights(url: &str) -> String {
    let role = format!("rows_{:016x}", rand::random::<u64>());
    let grant = sqlx::raw_sql(AssertSqlSafe(format!(
        "CREATE ROLE {role} LOGIN PASSWORD '{role}';
         REVOKE CREATE ON SCHEMA public FROM PUBLIC;
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}"
    )));
    grant.execute(Storage::postgres(url).unwrap().pool()).await.unwrap();
    format!("{url}&user={role}&password={role}")
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn direct_a_role_with_row_rights_works_once_the_schema_is_current() {
    let url = postgres_url().await;
    let mut owner = Replica::start(&url, &["test://a"]).await;
    let limited = with_row_rights(&url).await;
    let replica = Replica::start(&limited, &[]).await;
    replica.notifier.resource_updated("test://a");
    owner.expect("test://a").await;

    let error = Storage::postgres(&limited).unwrap().migrate(&NOTES).await.unwrap_err().to_string();
    assert!(error.contains("`notes` schema from version 0 to 1"), "{error}");
    assert!(error.contains("permission denied"), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn direct_a_relay_that_could_not_write_does_not_start() {
    let url = postgres_url_with(include_str!("../stored/relay-1/postgres.sql")).await;
    let relay = Relay::new(with_row_rights(&url).await.parse().unwrap());
    let server = mcp_extend_testkit::server().extension(relay).build().unwrap();
    let error = format!("{:?}", server.start().await.unwrap_err());
    assert!(error.contains("permission denied for sequence"), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn direct_a_server_that_takes_no_writes_is_passed_over() {
    let url = postgres_url().await;
    let read_only = format!("{url}&options=-c%20default_transaction_read_only%3Don");
    let error = Storage::postgres(&read_only).unwrap().migrate(&NOTES).await.unwrap_err();
    assert!(error.to_string().contains("read-only"), "{error}");
    let nothing = tempfile::tempdir().unwrap();
    open(&format!("{url}&host={},127.0.0.1", nothing.path().display())).await;
}

/// The server's certificate is for `localhost`, from `ca.crt`, which the system trusts too.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn direct_tls_connects_exactly_where_libpq_does() {
    let (url, folder) = (postgres_url().await, std::env::var("POSTGRES_DIR").unwrap());
    let named = format!("{url}&host=localhost&hostaddr=127.0.0.1");
    let connect = async |url: &str| Storage::postgres(url)?.migrate(&NOTES).await;
    for server in [&named, &url] {
        for mode in ["prefer", "require", "verify-ca", "verify-full"] {
            for file in ["ca.crt", "other-ca.crt", "password"] {
                let url = format!("{server}&sslmode={mode}&sslrootcert={folder}/{file}");
                let libpq = Command::new("psql").args([&url, "--no-psqlrc", "-c", ""]).output();
                let (libpq, ours) = (libpq.unwrap().status, connect(&url).await);
                assert_eq!(ours.is_ok(), libpq.success(), "{mode} {file}: {ours:?}");
            }
        }
    }
    connect(&format!("{named}&sslrootcert=system")).await.unwrap();
    let error = connect(&format!("{url}&sslrootcert=system")).await.unwrap_err().to_string();
    assert!(error.contains("not valid for name"), "{error}");
}
