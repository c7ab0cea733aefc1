//! Several servers on one database.

use std::time::Duration;

use futures_util::future::join_all;
use mcp_extend_events::{EventsClient, Secret};
use mcp_extend_testkit::Way;
use serde_json::json;

use crate::{endpoint::Endpoint, support::*};

#[tokio::test]
async fn concurrent_writers_make_one_order_without_holes() {
    for way in Way::STATELESS {
        let one = Rig::new(way).await;
        let two = Rig::on(one.database.clone(), way, |_| {}).await;
        let cursor = one.now().await.as_str().map(String::from);
        let mut feeds = Vec::new();
        for rig in [&one, &two] {
            feeds.push(rig.client.events(&INCIDENT, only("")).await.unwrap());
        }
        let rigs = [&one, &two];
        join_all((0..120).map(async |it| rigs[it % 2].emit(&[&it.to_string()]).await)).await;
        // It has nothing in memory, so it reads more than one page.
        let late = Rig::on(one.database.clone(), way, |_| {}).await;
        feeds.push(late.client.events(&INCIDENT, only("")).resume(cursor).await.unwrap());

        let orders = join_all(feeds.iter_mut().map(|feed| take(feed, 120))).await;
        assert!(orders.iter().all(|order| *order == orders[0]));
        let mut numbers: Vec<usize> = orders[0].iter().map(|id| id.parse().unwrap()).collect();
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..120));
    }
}

#[tokio::test]
async fn a_cursor_is_good_on_a_replica_that_has_not_caught_up() {
    for way in Way::STATELESS {
        let behind = Rig::with(way, |it| it.sync_interval = Duration::from_secs(3600)).await;
        let ahead = Rig::on(behind.database.clone(), way, |_| {}).await;
        behind.now().await;
        ahead.emit(&["a"]).await;
        let cursor = ahead.now().await;
        ahead.emit(&["b"]).await;
        let page = behind.poll(json!({"cursor": cursor})).await;
        assert_eq!((ids(&page), &page["truncated"]), (vec!["b"], &json!(false)));
        ahead.emit(&["c"]).await;
        assert_eq!(behind.now().await, ahead.now().await);
    }
}

#[tokio::test]
async fn one_replica_delivers_a_webhook_any_amends_it_and_another_takes_it_over() {
    let patient = |settings: &mut mcp_extend_events::Settings| {
        settings.sync_interval = TICK * 10;
        webhooks(settings).timeout *= 10;
    };
    for way in Way::STATELESS {
        let one = Rig::with(way, patient).await;
        let two = Rig::on(one.database.clone(), way, patient).await;
        let (mut endpoint, new) = (Endpoint::willing().await, Secret::generate());
        one.subscribe(&endpoint.url, json!({})).await.unwrap();
        let refresh = two.subscribe(&endpoint.url, json!({"secret": new})).await.unwrap();
        assert_eq!(refresh["deliveryStatus"]["active"], true);
        soon(async {
            for id in (0..).map(|it: u32| it.to_string()) {
                two.emit(&[&id]).await;
                if endpoint.event(&id).await.is_signed_by(&new) {
                    break;
                }
            }
        })
        .await;
        let now = two.now().await;
        let refresh = async || two.subscribe(&endpoint.url, json!({"secret": new})).await.unwrap();
        eventually(async || (refresh().await["cursor"] == now).then_some(())).await;

        two.emit(&["unanswered"]).await;
        let first = endpoint.event("unanswered").await;
        one.server.shutdown().await;
        assert_eq!(
            endpoint.event("unanswered").await.header("webhook-id"),
            first.header("webhook-id")
        );
    }
}

#[tokio::test]
async fn a_webhook_ends_when_its_type_changed_or_went_between_two_starts() {
    for (way, code) in Way::STATELESS.into_iter().zip([-32026, -32023]) {
        let (before, mut endpoint) = (Rig::hooked(way, |_| {}).await, Endpoint::willing().await);
        before.subscribe(&endpoint.url, json!({})).await.unwrap();
        before.server.shutdown().await;

        let after = events(before.database.open(), |settings| {
            settings.sync_interval = Duration::from_millis(1);
            webhooks(settings);
        });
        match code {
            -32023 => _ = after.remove("incident"),
            _ => _ = after.define(definition().payload_schema(json!({"type": "object"}))).unwrap(),
        }
        let server = mcp_extend_testkit::server().extension(after).build().unwrap();
        server.start().await.unwrap();
        assert_eq!(endpoint.next().await.body["error"]["code"], code);
    }
}
