use std::time::Duration;

use mcp_extend::{Client, Entry, Error, Notifier, Payload, Subscription};
use mcp_extend_storage::{Relay, Storage, sqlx};
use mcp_extend_testkit::{Way, client, server};

/// A server on the database, and a client that listens to it.
pub(crate) struct Replica {
    pub(crate) notifier: Notifier,
    subscription: Subscription,
    _client: Client,
}

impl Replica {
    pub(crate) async fn start(location: &str, uris: &[&str]) -> Self {
        let page =
            Entry::resource("test://page", "page", async |(), _| Ok::<_, Error>(String::new()));
        let server = server().entry(page).extension(Relay::new(location.parse().unwrap()));
        let notifier = server.notifier();
        let client = Way::STATELESS[1].connect(client(), &server.build().unwrap()).await;
        let uris: Payload = uris.iter().copied().collect();
        let filter = Payload::object().with("resourceSubscriptions", uris);
        Self { notifier, subscription: client.listen(filter).await.unwrap(), _client: client }
    }

    pub(crate) async fn expect(&mut self, uri: &str) {
        let next = tokio::time::timeout(Duration::from_secs(60), self.subscription.message());
        assert_eq!(next.await.unwrap().unwrap().params()["uri"], uri);
    }
}

on_both!(notifications_of_any_size_arrive_once_and_in_order, a_new_replica_gets_no_old_news);

async fn notifications_of_any_size_arrive_once_and_in_order(location: &str) {
    let long = format!("test://{}", "é".repeat(20_000));
    let uris = ["test://a", &long, "test://\0", "test://end"];
    let mut first = Replica::start(location, &uris).await;
    let mut second = Replica::start(location, &uris).await;

    for uri in &uris[..3] {
        first.notifier.resource_updated(uri);
    }
    for uri in &uris[..3] {
        first.expect(uri).await;
        second.expect(uri).await;
    }
    // An echo of the others would come before this one.
    second.notifier.resource_updated("test://end");
    first.expect("test://end").await;
    second.expect("test://end").await;
}

async fn a_new_replica_gets_no_old_news(location: &str) {
    let uris = ["test://old", "test://new"];
    let first = Replica::start(location, &uris).await;
    let mut second = Replica::start(location, &uris).await;
    first.notifier.resource_updated("test://old");
    second.expect("test://old").await;

    let mut third = Replica::start(location, &uris).await;
    first.notifier.resource_updated("test://new");
    third.expect("test://new").await;
}

/// The fixture holds two notifications, which are old news to any server that starts on it.
async fn a_released_database_carries_on(location: &str) {
    let first = Replica::start(location, &[]).await;
    let mut second = Replica::start(location, &["test://old", "test://new"]).await;
    first.notifier.resource_updated("test://new");
    second.expect("test://new").await;
    let last = sqlx::query_scalar("SELECT MAX(id) FROM mcp_relay");
    let last: i64 = last.fetch_one(location.parse::<Storage>().unwrap().pool()).await.unwrap();
    assert!(last > 2, "a replica that is still running has read up to 2");
}

#[tokio::test]
async fn schema_1_opens_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("relay.db");
    std::fs::write(&file, include_bytes!("../stored/relay-1/sqlite.db")).unwrap();
    a_released_database_carries_on(file.to_str().unwrap()).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn schema_1_opens_on_postgres() {
    let dump = include_str!("../stored/relay-1/postgres.sql");
    a_released_database_carries_on(&mcp_extend_storage::testing::postgres_url_with(dump).await)
        .await;
}
