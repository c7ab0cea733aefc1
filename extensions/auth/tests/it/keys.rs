//! Discovery, the rotation of keys, and an issuer that is down.

use futures_util::future::join_all;
use mcp_extend_auth::Auth;
use serde_json::json;

use crate::{
    issuer::{Issuer, Key, METADATA, RESOURCE, changed},
    support::{Guarded, skip},
};

async fn running() -> (Issuer, Guarded, String) {
    let issuer = Issuer::start().await;
    let (server, token) = (Guarded::start(issuer.auth()).await, issuer.token(json!({})));
    assert_eq!(server.status(&token).await, 200);
    (issuer, server, token)
}

#[tokio::test]
async fn metadata_is_found_wherever_the_specification_puts_it() {
    for (path, place) in [
        ("", "/.well-known/openid-configuration"),
        ("/", METADATA),
        ("/realm", "/.well-known/oauth-authorization-server/realm"),
        ("/realm", "/.well-known/openid-configuration/realm"),
        ("/realm/", "/realm/.well-known/openid-configuration"),
    ] {
        let issuer = Issuer::start().await;
        let id = format!("{}{path}", issuer.url);
        let metadata = issuer.site().documents.remove(METADATA).unwrap();
        issuer.site().documents.insert(place.into(), changed(metadata, json!({"issuer": id})));
        let server = Guarded::start(Auth::new(&id, RESOURCE)).await;
        assert_eq!(server.status(&issuer.token(json!({"iss": id}))).await, 200, "{place}");
    }
}

#[tokio::test]
async fn metadata_that_cannot_be_trusted_is_not_used() {
    for changes in [
        json!({"issuer": "https://other.example.com"}),
        json!({"introspection_endpoint": "http://auth.example.com/introspect"}),
        json!({"padding": "x".repeat(1 << 20)}),
    ] {
        let issuer = Issuer::start().await;
        let metadata = issuer.site().documents.remove(METADATA).unwrap();
        issuer.site().documents.insert(METADATA.into(), changed(metadata, changes));
        let server = Guarded::start(issuer.auth()).await;
        assert_eq!(server.status(&issuer.token(json!({}))).await, 503);
        assert_eq!(issuer.requests_to("/keys"), 0);
    }
}

#[tokio::test]
async fn a_new_key_works_at_once_and_a_withdrawn_one_ends_its_tokens() {
    for id in ["second", "first"] {
        let (issuer, server, old) = running().await;
        let key = Key::new(id);
        issuer.publish([key.jwk()]);
        assert_eq!(server.status(&key.sign(&issuer.claims(json!({})))).await, 200);
        server.assert_refuses(&old, "not signed by").await;
    }
}

#[tokio::test]
async fn a_withdrawal_is_noticed_without_any_new_token() {
    let (issuer, server, token) = running().await;
    issuer.publish([]);
    assert_eq!(server.status(&token).await, 200);
    skip(301).await;
    server.wait_for_status(&token, 401).await;
}

#[tokio::test]
async fn unknown_keys_cause_one_fetch_in_five_seconds() {
    let (issuer, server, _) = running().await;
    let tokens: Vec<_> = (0..20).map(|_| Key::new("x").sign(&issuer.claims(json!({})))).collect();
    let (before, start) = (issuer.requests_to("/keys"), std::time::Instant::now());
    for _ in 0..2 {
        assert_eq!(join_all(tokens.iter().map(|it| server.status(it))).await, [401; 20]);
    }
    let fetches = (issuer.requests_to("/keys") - before) as u64;
    assert!((1..=1 + start.elapsed().as_secs() / 5).contains(&fetches), "{fetches}");

    let key = Key::new("late");
    issuer.publish([key.jwk()]);
    skip(5).await;
    assert_eq!(server.status(&key.sign(&issuer.claims(json!({})))).await, 200);
}

#[tokio::test]
async fn known_keys_outlast_an_outage() {
    let (issuer, server, seen) = running().await;
    issuer.site().is_down = true;
    skip(301).await;
    let unknown = server.call("whoami", &Key::new("x").sign(&issuer.claims(json!({})))).await;
    assert_eq!((unknown.status, unknown.challenge.as_str()), (503, ""));
    assert!(!unknown.body.contains(&issuer.url), "{unknown:?}");

    assert_eq!(server.status(&seen).await, 200);
    assert_eq!(server.status(&issuer.token(json!({"sub": "bob"}))).await, 200);
    server.assert_refuses(&Key::new("first").sign(&issuer.claims(json!({}))), "not signed").await;
}

#[tokio::test]
async fn a_server_that_starts_before_its_issuer_fails_closed_and_recovers() {
    let issuer = Issuer::start().await;
    issuer.site().is_down = true;
    let (server, token) = (Guarded::start(issuer.auth()).await, issuer.token(json!({})));
    assert_eq!(server.status(&token).await, 503);
    issuer.site().is_down = false;
    skip(5).await;
    assert_eq!(server.status(&token).await, 200);
}
