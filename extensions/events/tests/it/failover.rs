//! Events on a PostgreSQL whose links fall silent.

use std::time::Duration;

use mcp_extend_events::EventsClient;
use mcp_extend_storage::testing::{Link, postgres_url};
use mcp_extend_testkit::Way;
use serde_json::json;

use crate::{endpoint::Endpoint, support::*};

async fn replica(url: &str) -> Rig {
    Rig::on(Database::at(url).into(), Way::STATELESS[1], |it| _ = webhooks(it)).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_frees_the_log_of_a_vanished_replica_and_the_replica_recovers() {
    let url = postgres_url().await;
    let link = Link::to(&url).await;
    let (cut_off, healthy) = (replica(link.url()).await, replica(&url).await);
    let mut feed = cut_off.client.events(&INCIDENT, only("")).await.unwrap();
    let mut endpoint = Endpoint::willing().await;
    cut_off.subscribe(&endpoint.url, json!({})).await.unwrap();

    let cut = link.cut_before("INSERT INTO mcp_events");
    let (lost, kept) = tokio::join!(cut_off.events.publish(incident("db", "lost")), async {
        cut.await;
        tokio::time::timeout(Duration::from_secs(15), healthy.emit(&["kept"])).await
    });
    assert!(lost.is_err() && kept.is_ok(), "{lost:?} {kept:?}");
    endpoint.event("kept").await;
    cut_off.emit(&["back"]).await;
    assert_eq!(take(&mut feed, 2).await, ["kept", "back"]);
}
