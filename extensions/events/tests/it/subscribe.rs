//! `events/subscribe`: who may, consent, identity and lifetime.

use std::time::Duration;

use axum::response::Redirect;
use chrono::{DateTime, TimeDelta, Utc};
use mcp_extend::{Message, Payload};
use mcp_extend_testkit::Way;
use serde_json::{Value, json};

use crate::{endpoint::Endpoint, support::*};

fn failed(reason: &str) -> (i32, Value) {
    (-32027, json!({"reason": reason}))
}

#[tokio::test]
async fn bad_requests_are_refused_before_anything_is_sent() {
    for way in Way::STATELESS {
        let (rig, endpoint) = (Rig::hooked(way, |_| {}).await, Endpoint::manual().await);
        let (url, nobody) = (&endpoint.url, way.connect(client(), &rig.server).await);
        assert_eq!(refusal(subscribe(&nobody, url, json!({})).await).0, -32024);
        assert_eq!(refusal(unsubscribe(&nobody, url, json!({})).await).0, -32024);
        assert_eq!(
            refusal(rig.subscribe(&url.replace("https", "http"), json!({})).await).0,
            -32602
        );
        let error = rig.subscribe(url, json!({"secret": "whsec_c2hvcnQ="})).await.unwrap_err();
        assert!(error.code() == -32602 && !error.message().contains("c2hvcnQ"), "{error}");
        assert_eq!(refusal(rig.subscribe(url, json!({"name": "nothing"})).await).0, -32023);
        rig.events.define(definition().authorize(|_| async { Ok(false) })).unwrap();
        assert_eq!(refusal(rig.subscribe(url, json!({})).await).0, -32024);

        let off = json!({"feature": "deliveryMode", "value": "webhook"});
        assert_eq!(refusal(Rig::new(way).await.subscribe(url, json!({})).await), (-32026, off));
        assert!(endpoint.posts.is_empty());
    }
}

#[tokio::test]
async fn loopback_is_refused_by_default_as_an_address_and_behind_a_name() {
    for way in Way::STATELESS {
        let endpoint = Endpoint::willing().await;
        let named = endpoint.url.replace("127.0.0.1", "localhost");
        let strict = Rig::hooked(way, |policy| policy.allowed_networks.clear()).await;
        assert_eq!(refusal(strict.subscribe(&endpoint.url, json!({})).await).0, -32602);
        assert_eq!(
            refusal(strict.subscribe(&named, json!({})).await),
            failed("connection_refused")
        );
        assert!(Rig::hooked(way, |_| {}).await.subscribe(&named, json!({})).await.is_ok());
    }
}

#[tokio::test]
async fn consent_is_asked_once_for_each_caller_and_url() {
    for way in Way::STATELESS {
        let (rig, mut endpoint) = (Rig::hooked(way, |_| {}).await, Endpoint::manual().await);
        let (url, bob) = (endpoint.url.clone(), way.connect_as("bob", client(), &rig.server).await);
        let mut nonces = std::collections::HashSet::new();
        for (caller, url) in
            [(&rig.client, url.clone()), (&bob, url.clone()), (&bob, format!("{url}/2"))]
        {
            let (grant, named) = tokio::join!(subscribe(caller, &url, json!({})), async {
                let challenge = endpoint.next().await;
                assert!(challenge.is_signed_by(&secret()));
                assert!(challenge.header("webhook-id").starts_with("msg_verification_"));
                assert!(nonces.insert(challenge.body["challenge"].to_string()));
                let named = challenge.header("x-mcp-subscription-id");
                challenge.echo();
                named
            });
            assert_eq!(grant.unwrap()["id"], named);
            subscribe(caller, &url, json!({"arguments": {"shout": true}})).await.unwrap();
            assert!(endpoint.posts.is_empty());
        }
    }
}

#[tokio::test]
async fn without_an_echo_there_is_no_subscription_and_challenges_are_rationed() {
    for way in Way::STATELESS {
        let rig = Rig::hooked(way, |policy| policy.failed_challenges = 4).await;
        let (mut endpoint, elsewhere) = (Endpoint::manual().await, Endpoint::willing().await);
        let url = endpoint.url.clone();
        for attempt in 0..4 {
            let (outcome, ()) = tokio::join!(rig.subscribe(&url, json!({})), async {
                let post = endpoint.next().await;
                let echo = json!({"challenge": post.body["challenge"]}).to_string();
                match attempt {
                    0 => post.status(200),
                    1 => post.answer(json!({"challenge": "another"}).to_string()),
                    2 => post.answer((axum::http::StatusCode::BAD_REQUEST, echo)),
                    _ => post.answer(Redirect::temporary(&elsewhere.url)),
                }
            });
            assert_eq!(refusal(outcome), failed("challenge_failed"));
        }
        let rationed = json!({"limit": "verification", "max": 4});
        assert_eq!(
            refusal(rig.subscribe(&format!("{url}/2"), json!({})).await),
            (-32025, rationed)
        );
        assert_eq!(refusal(unsubscribe(&rig.client, &url, json!({})).await).0, -32023);
        assert!(endpoint.posts.is_empty());

        let bob = way.connect_as("bob", client(), &rig.server).await;
        subscribe(&bob, &elsewhere.url, json!({})).await.expect("his ration is his own");
    }
}

#[tokio::test]
async fn an_unreachable_endpoint_is_reported_by_category() {
    for way in Way::STATELESS {
        let silent = Endpoint::manual().await;
        let rig = Rig::hooked(way, |policy| policy.timeout = Duration::from_millis(200)).await;
        assert_eq!(refusal(rig.subscribe(&silent.url, json!({})).await), failed("timeout"));

        let rig = Rig::hooked(way, |policy| policy.root_certificates.clear()).await;
        assert_eq!(refusal(rig.subscribe(&silent.url, json!({})).await), failed("tls_error"));

        // It is ours, and does not listen.
        let deaf = tokio::net::TcpSocket::new_v4().unwrap();
        deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let url = format!("https://{}/", deaf.local_addr().unwrap());
        assert_eq!(refusal(rig.subscribe(&url, json!({})).await), failed("connection_refused"));
    }
}

#[tokio::test]
async fn consent_that_is_known_needs_no_challenge() {
    for way in Way::STATELESS {
        let rig =
            Rig::hooked(way, |it| _ = it.assume_consent(|caller, _| caller.id() == "alice")).await;
        let mut endpoint = Endpoint::manual().await;
        rig.subscribe(&endpoint.url, json!({})).await.unwrap();
        rig.emit(&["first"]).await;
        endpoint.event("first").await;
    }
}

#[tokio::test]
async fn the_key_is_caller_url_name_and_canonical_arguments() {
    for way in Way::STATELESS {
        let (rig, endpoint) = (Rig::hooked(way, |_| {}).await, Endpoint::willing().await);
        let (url, bob) = (&endpoint.url, way.connect_as("bob", client(), &rig.server).await);
        let spelt = async |arguments: &str| -> Value {
            let delivery = json!({"mode": "webhook", "url": url, "secret": secret()});
            let params = Payload::from(json!({"name": "incident", "delivery": delivery}));
            let params = params.with("arguments", Payload::parse(arguments).unwrap());
            let grant = rig.client.request(Message::raw("events/subscribe", params)).await;
            grant.unwrap().decode().unwrap()
        };
        let first = spelt(r#"{"a": 10, "b": ["é", {"x": 1, "y": 2}]}"#).await;
        let again = spelt(r#"{"b":["\u00e9",{"y":2,"x":1.0}],"\u0061":1e1}"#).await;
        assert_eq!(first["id"], again["id"]);
        assert!(first.get("deliveryStatus").is_none() && again["deliveryStatus"]["active"] == true);
        assert_ne!(
            spelt(r#"{"a": 9007199254740992}"#).await["id"],
            spelt(r#"{"a": 9007199254740993}"#).await["id"]
        );

        let id = rig.subscribe(url, json!({})).await.unwrap()["id"].take();
        let not_found = (-32023, json!({"kind": "subscription"}));
        let by_id = json!({"id": id, "delivery": {"url": url}});
        assert_eq!(refusal(call(&bob, "events/unsubscribe", by_id).await), not_found);
        assert_ne!(subscribe(&bob, url, json!({"id": id})).await.unwrap()["id"], id);
        unsubscribe(&rig.client, url, json!({})).await.unwrap();
        assert_eq!(refusal(unsubscribe(&rig.client, url, json!({})).await), not_found);
    }
}

#[tokio::test]
async fn a_lifetime_is_default_clamped_or_unlimited_only_if_asked_and_offered() {
    for way in Way::STATELESS {
        let endpoint = Endpoint::willing().await;
        for no_expiry in [false, true] {
            let terms = |it: &mut mcp_extend_events::Webhooks| {
                (it.no_expiry, it.min_ttl) = (no_expiry, Duration::from_secs(60))
            };
            let rig = Rig::hooked(way, terms).await;
            for (params, minutes) in [
                (json!({}), Some(60)),
                (json!({"ttlMs": 300_000}), Some(5)),
                (json!({"ttlMs": -1}), Some(1)),
                (json!({"ttlMs": 1e30}), Some(1440)),
                (json!({"ttlMs": null}), (!no_expiry).then_some(1440)),
            ] {
                let before = Utc::now() - TimeDelta::milliseconds(1);
                let grant = rig.subscribe(&endpoint.url, params).await.unwrap();
                let end: Option<DateTime<Utc>> =
                    serde_json::from_value(grant.get("refreshBefore").unwrap().clone()).unwrap();
                assert_eq!(end.map(|end| (end - before).num_minutes()), minutes);
            }
        }
    }
}

#[tokio::test]
async fn limits_refuse_new_subscriptions_but_no_refresh() {
    for way in Way::STATELESS {
        let rig =
            Rig::hooked(way, |it| (it.subscriptions, it.subscriptions_per_caller) = (2, 1)).await;
        let endpoint = Endpoint::willing().await;
        let join = async |caller, service| {
            let client = way.connect_as(caller, client(), &rig.server).await;
            subscribe(&client, &endpoint.url, json!({"arguments": {"service": service}})).await
        };
        join("alice", "a").await.unwrap();
        assert_eq!(
            refusal(join("alice", "b").await),
            (-32025, json!({"limit": "principalSubscriptions", "max": 1}))
        );
        join("bob", "a").await.unwrap();
        assert_eq!(
            refusal(join("carol", "a").await),
            (-32025, json!({"limit": "subscriptions", "max": 2}))
        );
        join("alice", "a").await.unwrap();
    }
}
