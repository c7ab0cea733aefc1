//! Tasks on a PostgreSQL whose links fall silent, or which stands behind a pooler.

use std::time::Duration;

use futures_util::future::join_all;
use mcp_extend::Client;
use mcp_extend_storage::testing::{Link, postgres_url};
use mcp_extend_tasks::{Storage, TasksClient};
use mcp_extend_testkit::Way;
use serde_json::json;

use crate::fixture::*;

async fn replica(url: &str) -> (Client, Gate) {
    let (server, gate) = server(tasks_on(Storage::postgres(url).unwrap()));
    (Way::STATELESS[1].connect(client(), &server).await, gate)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_serves_many_tasks_at_once_through_two_replicas() {
    let url = postgres_url().await;
    let ((first, _), (second, _)) = (replica(&url).await, replica(&url).await);
    let run = async |_| second.task(start(&first, "quick").await.id()).result().await.unwrap();
    assert!(join_all((0..60).map(run)).await.iter().all(|result| text(result) == "the secret"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_frees_the_quota_lock_of_a_vanished_replica() {
    let url = postgres_url().await;
    let link = Link::to(&url).await;
    let ((lost, _), (healthy, _)) = (replica(link.url()).await, replica(&url).await);
    tokio::select! {
        biased;
        () = link.cut_before("INSERT INTO mcp_tasks") => {}
        _ = start(&lost, "quick") => panic!("the link was not cut"),
    }
    tokio::time::timeout(Duration::from_secs(15), start(&healthy, "quick")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_failing_over_costs_no_result() {
    let link = Link::to(&postgres_url().await).await;
    let (client, gate) = replica(link.url()).await;
    let task = start(&client, "hold").await;
    let mut changes = client.listen(json!({"taskIds": [task.id()]})).await.unwrap();
    assert_eq!(soon(changes.message()).await.unwrap().params()["status"], "working");
    let cut = link.cut_before("released");
    gate.open();
    cut.await;
    assert_eq!(soon(changes.message()).await.unwrap().params()["status"], "completed");
    assert_eq!(text(&task.result().await.unwrap()), "released");
}
