use std::time::Duration;

use mcp_extend::{Client, Entry, Error, Notifier, Payload, Subscription};
use mcp_extend_storage::Relay;
use mcp_extend_testkit::{Way, client, server};

/// A server on the database, and a client that listens to it.
struct Replica {
    notifier: Notifier,
    subscription: Subscription,
    _client: Client,
}

impl Replica {
    async fn start(location: &str, uris: &[&str]) -> Self {
        let page =
            Entry::resource("test://page", "page", async |(), _| Ok::<_, Error>(String::new()));
        let server = server().entry(page).extension(Relay::new(location.parse().unwrap()));
        let notifier = server.notifier();
        let client = Way::STATELESS[1].connect(client(), &server.build().unwrap()).await;
        let uris: Payload = uris.iter().copied().collect();
        let filter = Payload::object().with("resourceSubscriptions", uris);
        Self { notifier, subscription: client.listen(filter).await.unwrap(), _client: client }
    }

    async fn expect(&mut self, uri: &str) {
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

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_loses_nothing_while_reconnecting() {
    use mcp_extend_storage::{Storage, sqlx, testing::postgres_url};

    let location = postgres_url().await;
    let first = Replica::start(&location, &[]).await;
    let mut second = Replica::start(&location, &["test://a", "test://b"]).await;
    first.notifier.resource_updated("test://a");
    second.expect("test://a").await;

    let cut = sqlx::query(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
         WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid()",
    );
    let cut = cut.fetch_all(location.parse::<Storage>().unwrap().pool()).await.unwrap();
    assert!(cut.len() >= 2);

    first.notifier.resource_updated("test://b");
    second.expect("test://b").await;
}
