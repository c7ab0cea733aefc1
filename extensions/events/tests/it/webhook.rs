//! Webhook deliveries, as an endpoint sees them.

use std::time::{Duration, SystemTime};

use axum::{http::StatusCode, response::Redirect};
use mcp_extend_events::Secret;
use mcp_extend_testkit::Way;
use serde_json::{Value, json};

use crate::{endpoint::Endpoint, support::*};

/// A subscription to an endpoint that consents.
async fn subscribed(rig: &Rig, params: Value) -> (Endpoint, Value) {
    let endpoint = Endpoint::willing().await;
    let grant = rig.subscribe(&endpoint.url, params).await.unwrap();
    (endpoint, grant)
}

/// Refreshes until the server is done with all events.
async fn settled(rig: &Rig, endpoint: &Endpoint) -> (Value, bool) {
    let (now, truncated) = (rig.now().await, std::cell::Cell::new(false));
    let refresh = async || {
        let grant = rig.subscribe(&endpoint.url, json!({})).await.unwrap();
        truncated.set(truncated.get() || grant["truncated"] == true);
        Some(grant).filter(|grant| grant["cursor"] == now)
    };
    (eventually(refresh).await["deliveryStatus"].take(), truncated.get())
}

#[tokio::test]
async fn a_delivery_is_signed_and_each_subscription_has_its_own_message_id() {
    for way in Way::STATELESS {
        let rig = Rig::hooked(way, |_| {}).await;
        let (mut one, grant) = subscribed(&rig, json!({})).await;
        let (mut two, _) = subscribed(&rig, json!({"arguments": {"shout": true}})).await;
        rig.emit(&["disk.full é"]).await;
        let (first, second) = (one.event("disk.full é").await, two.event("disk.full é").await);

        assert!(first.is_signed_by(&secret()) && !first.is_signed_by(&Secret::generate()));
        assert_eq!(first.header("content-type"), "application/json");
        assert_eq!(first.header("x-mcp-subscription-id"), grant["id"]);
        assert_eq!(first.body["cursor"], rig.now().await);
        assert_eq!(second.body["data"], json!({"service": "db", "title": "DISK.FULL É"}));
        let id = first.header("webhook-id");
        assert!(id.len() > 32 && id.chars().all(|it| it.is_ascii_alphanumeric() || it == '_'));
        assert_ne!(id, second.header("webhook-id"));
    }
}

#[tokio::test]
async fn a_retry_keeps_its_id_and_is_signed_anew() {
    for way in Way::STATELESS {
        let rig =
            Rig::hooked(way, |policy| policy.retry_delays = vec![Duration::from_secs(1)]).await;
        let (mut endpoint, _) = subscribed(&rig, json!({})).await;
        rig.emit(&["a"]).await;
        let first = endpoint.event("a").await;
        let headers = first.headers.clone();
        first.status(503);
        let second = endpoint.event("a").await;
        let same = ["webhook-id", "webhook-timestamp", "webhook-signature"]
            .map(|it| headers[it] == second.headers[it]);
        assert_eq!(same, [true, false, false]);
        assert!(second.is_signed_by(&secret()));
    }
}

#[tokio::test]
async fn retry_after_holds_back_the_whole_subscription() {
    let refuse = async |status: StatusCode, is_date: bool| {
        let rig = Rig::hooked(Way::STATELESS[1], |_| {}).await;
        let (mut endpoint, _) = subscribed(&rig, json!({})).await;
        rig.emit(&["a"]).await;
        let post = endpoint.event("a").await;
        // A date is rounded down to its second.
        let due = SystemTime::now() + Duration::from_secs(1);
        let date = httpdate::fmt_http_date(due + Duration::from_secs(1));
        post.answer((status, [("retry-after", if is_date { &date } else { "1" })]));
        let refresh = async || rig.subscribe(&endpoint.url, json!({})).await.unwrap();
        let has_failed = |grant: Value| grant["deliveryStatus"]["failedSince"].is_string();
        eventually(async || has_failed(refresh().await).then_some(())).await;
        rig.emit(&["b"]).await;
        endpoint.next().await;
        assert!(SystemTime::now() >= due);
    };
    tokio::join!(
        refuse(StatusCode::TOO_MANY_REQUESTS, false),
        refuse(StatusCode::SERVICE_UNAVAILABLE, true)
    );
}

#[tokio::test]
async fn a_caller_whose_endpoint_hangs_takes_only_its_share_of_the_connections() {
    let way = Way::STATELESS[1];
    let rig = Rig::hooked(way, |policy| policy.timeout *= 100).await;
    let (mut hanging, mut prompt) = (Endpoint::willing().await, Endpoint::willing().await);
    for path in 0..17 {
        rig.subscribe(&format!("{}/{path}", hanging.url), json!({})).await.unwrap();
    }
    rig.emit(&["a", "b", "c", "d"]).await;
    let mut held = Vec::new();
    while held.len() < 64 {
        held.push(hanging.next().await);
    }
    let bob = way.connect_as("bob", client(), &rig.server).await;
    subscribe(&bob, &prompt.url, json!({})).await.unwrap();
    rig.emit(&["e"]).await;
    prompt.event("e").await;
    assert!(hanging.posts.is_empty());
}

#[tokio::test]
async fn retries_are_bounded_and_410_and_413_get_none() {
    for way in Way::STATELESS {
        let rig = Rig::hooked(way, |_| {}).await;
        let (mut endpoint, _) = subscribed(&rig, json!({})).await;
        for (status, attempts, error, is_loss) in [
            (500, 3, json!("http_5xx"), true),
            (404, 3, json!("http_4xx"), true),
            (413, 1, json!("http_4xx"), true),
            (410, 1, json!("http_4xx"), false),
            (204, 1, json!(null), false),
        ] {
            rig.emit(&[&status.to_string()]).await;
            for _ in 0..attempts {
                endpoint.event(&status.to_string()).await.status(status);
            }
            let (health, truncated) = settled(&rig, &endpoint).await;
            assert!(endpoint.posts.is_empty());
            assert_eq!((&health["lastError"], truncated), (&error, is_loss), "{status}");
            assert_eq!(health.get("failedSince").is_some(), is_loss);
            assert_eq!(health["lastDeliveryAt"].is_string(), status == 204);
            assert!(!health.to_string().contains("private"));
        }
    }
}

#[tokio::test]
async fn a_redirect_is_a_failure_and_is_not_followed() {
    for way in Way::STATELESS {
        let rig = Rig::hooked(way, |policy| policy.retry_delays.clear()).await;
        let ((mut endpoint, _), elsewhere) =
            (subscribed(&rig, json!({})).await, Endpoint::manual().await);
        rig.emit(&["a"]).await;
        endpoint.event("a").await.answer(Redirect::temporary(&elsewhere.url));
        assert_eq!(settled(&rig, &endpoint).await.0["lastError"], "http_4xx");
        assert!(elsewhere.posts.is_empty());
    }
}

#[tokio::test]
async fn the_cursor_never_passes_an_unacknowledged_event() {
    for way in Way::STATELESS {
        let rig = Rig::hooked(way, |policy| policy.timeout *= 10).await;
        let (mut endpoint, grant) = subscribed(&rig, json!({})).await;
        rig.emit(&["slow"]).await;
        let slow = endpoint.event("slow").await;
        rig.emit(&["quick"]).await;
        assert_eq!(endpoint.event("quick").await.body["cursor"], grant["cursor"]);
        let refresh =
            rig.subscribe(&endpoint.url, json!({"cursor": grant["cursor"]})).await.unwrap();
        assert_eq!(refresh["cursor"], grant["cursor"]);

        drop(slow);
        assert_eq!(settled(&rig, &endpoint).await.0["lastError"], json!(null));
        rig.subscribe(&endpoint.url, json!({"cursor": grant["cursor"]})).await.unwrap();
        rig.emit(&["nothing was replayed"]).await;
        endpoint.event("nothing was replayed").await;
    }
}

#[tokio::test]
async fn a_refresh_moves_the_cursor_in_quiet_times() {
    for way in Way::STATELESS {
        let rig = Rig::hooked(way, |_| {}).await;
        let params = json!({"arguments": {"service": "web"}});
        let (endpoint, _) = subscribed(&rig, params.clone()).await;
        rig.emit(&["of another service"]).await;
        let (now, refresh) =
            (rig.now().await, async || rig.subscribe(&endpoint.url, params.clone()).await);
        eventually(async || (refresh().await.unwrap()["cursor"] == now).then_some(())).await;
        assert!(endpoint.posts.is_empty());
    }
}

#[tokio::test]
async fn both_secrets_sign_during_a_rotation_and_then_only_the_new() {
    for way in Way::STATELESS {
        for (grace, old_signs) in [(Duration::from_secs(300), true), (Duration::ZERO, false)] {
            let rig = Rig::hooked(way, |policy| policy.rotation_grace = grace).await;
            let ((mut endpoint, _), new) = (subscribed(&rig, json!({})).await, Secret::generate());
            for _ in 0..2 {
                rig.subscribe(&endpoint.url, json!({"secret": new})).await.unwrap();
            }
            rig.emit(&["a"]).await;
            let post = endpoint.event("a").await;
            assert_eq!((post.is_signed_by(&new), post.is_signed_by(&secret())), (true, old_signs));
        }
    }
}

#[tokio::test]
async fn after_expiry_or_unsubscribing_nothing_comes_until_a_cursor_replays_it() {
    for way in Way::STATELESS {
        let rig = Rig::hooked(way, |_| {}).await;
        let (mut lapsed, grant) = subscribed(&rig, json!({"ttlMs": 50})).await;
        let ((left, _), (mut witness, _)) =
            (subscribed(&rig, json!({})).await, subscribed(&rig, json!({})).await);
        unsubscribe(&rig.client, &left.url, json!({})).await.unwrap();
        let end: chrono::DateTime<chrono::Utc> =
            serde_json::from_value(grant["refreshBefore"].clone()).unwrap();
        eventually(async || (chrono::Utc::now() > end).then_some(())).await;

        rig.emit(&["a"]).await;
        witness.event("a").await;
        settled(&rig, &witness).await;
        assert!(lapsed.posts.is_empty() && left.posts.is_empty());
        let again = rig.subscribe(&lapsed.url, json!({"cursor": grant["cursor"]})).await.unwrap();
        assert!(again["id"] == grant["id"] && again.get("deliveryStatus").is_none());
        lapsed.event("a").await;
    }
}

#[tokio::test]
async fn a_gap_is_in_the_grant_or_in_an_envelope() {
    for way in Way::STATELESS {
        let rig = Rig::hooked(way, |_| {}).await;
        let (mut endpoint, grant) = subscribed(&rig, json!({"cursor": "of another log"})).await;
        assert_eq!((&grant["truncated"], &grant["cursor"]), (&json!(true), &rig.now().await));

        let inflate =
            |_: &_, it: &Incident| Incident { title: "x".repeat(256 << 10), ..it.clone() };
        rig.events.define(definition().transform(inflate)).unwrap();
        rig.emit(&["too large to send"]).await;
        let gap = endpoint.next().await;
        assert_eq!(gap.body, json!({"type": "gap", "cursor": rig.now().await}));
        assert!(gap.header("webhook-id").starts_with("msg_gap_") && gap.is_signed_by(&secret()));
    }
}

#[tokio::test]
async fn an_end_is_announced_in_an_envelope() {
    for way in Way::STATELESS {
        let rig =
            Rig::hooked(way, |it| (it.no_expiry, it.give_up_after) = (true, Duration::ZERO)).await;
        for code in [-32024, -32026, -32023, -32027] {
            rig.events.define(definition()).unwrap();
            let (mut endpoint, _) = subscribed(&rig, json!({"ttlMs": null})).await;
            match code {
                -32024 => _ = rig.events.define(definition().authorize(|_| async { Ok(false) })),
                -32026 => {
                    _ = rig.events.define(definition().payload_schema(json!({"type": "object"})))
                }
                -32023 => _ = rig.events.remove("incident"),
                _ => {
                    rig.emit(&["a"]).await;
                    for _ in 0..3 {
                        endpoint.event("a").await.status(500);
                    }
                }
            }
            endpoint.next().await.status(503);
            let end = endpoint.next().await;
            assert_eq!(
                (&end.body["type"], &end.body["error"]["code"]),
                (&json!("terminated"), &json!(code))
            );
            assert!(
                end.header("webhook-id").starts_with("msg_terminated_")
                    && end.is_signed_by(&secret())
            );
            assert_eq!(refusal(unsubscribe(&rig.client, &endpoint.url, json!({})).await).0, -32023);
        }
    }
}

#[tokio::test]
async fn the_address_is_judged_again_at_delivery() {
    for way in Way::STATELESS {
        let (rig, endpoint) = (Rig::hooked(way, |_| {}).await, Endpoint::willing().await);
        let named = endpoint.url.replace("127.0.0.1", "localhost");
        for url in [&endpoint.url, &named] {
            rig.subscribe(url, json!({})).await.unwrap();
        }
        rig.server.shutdown().await;

        let strict =
            Rig::on(rig.database.clone(), way, |it| webhooks(it).allowed_networks.clear()).await;
        strict.emit(&["a"]).await;
        let refresh = async || strict.subscribe(&named, json!({})).await.unwrap();
        let abandoned =
            eventually(async || Some(refresh().await).filter(|it| it["truncated"] == true)).await;
        assert_eq!(abandoned["deliveryStatus"]["lastError"], "connection_refused");
        assert!(endpoint.posts.is_empty());
    }
}
