//! Tokens that the issuer or the application vouches for.

use std::sync::{Arc, Mutex};

use base64::{Engine, engine::general_purpose::STANDARD};
use mcp_extend::{Error, Payload};
use serde_json::{Value, json};

use crate::{
    issuer::{Issuer, changed, now},
    support::{Guarded, skip},
};

const TOKEN: &str = "opaque+token/4711=";

fn activate(issuer: &Issuer, token: &str, changes: Value) {
    let answer = changed(issuer.claims(json!({"active": true})), changes);
    issuer.site().answers.insert(token.into(), answer);
}

async fn running() -> (Issuer, Guarded) {
    let issuer = Issuer::start().await;
    let server = Guarded::start(issuer.auth().introspect("notes", "s:e/c ret")).await;
    (issuer, server)
}

#[tokio::test]
async fn an_answer_is_reused_for_a_minute() {
    let (issuer, server) = running().await;
    activate(&issuer, TOKEN, json!({"scope": "read", "iss": null, "exp": null}));
    assert_eq!(server.caller(TOKEN).await["scopes"], json!(["read"]));
    let credentials = format!("Basic {}", STANDARD.encode("notes:s%3Ae%2Fc+ret"));
    assert!(issuer.site().requests.contains(&("/introspect".into(), Some(credentials))));

    issuer.site().answers.clear();
    assert_eq!(server.status(TOKEN).await, 200);
    assert_eq!(issuer.requests_to("/introspect"), 1);
    skip(60).await;
    server.assert_refuses(TOKEN, "not active").await;
}

#[tokio::test]
async fn an_answer_is_checked_as_a_token_is() {
    let (issuer, server) = running().await;
    for (changes, reason) in [
        (json!({"active": null}), "not active"),
        (json!({"active": "true"}), "not active"),
        (json!({"aud": null}), "audience"),
        (json!({"aud": "https://other.example.com"}), "audience"),
        (json!({"iss": "https://other.example.com"}), "another issuer"),
        (json!({"exp": now() - 1}), "expired"),
        (json!({"token_type": "refresh_token"}), "not an access token"),
        (json!({"sub": null}), "no subject"),
    ] {
        activate(&issuer, TOKEN, changes);
        server.assert_refuses(TOKEN, reason).await;
    }
}

#[tokio::test]
async fn a_jwt_is_introspected_only_if_the_issuer_has_no_keys() {
    let (issuer, server) = running().await;
    assert_eq!(server.status(&issuer.token(json!({}))).await, 200);
    assert_eq!(issuer.requests_to("/introspect"), 0);

    issuer.publish([]);
    let server = Guarded::start(issuer.auth().introspect("notes", "secret")).await;
    let token = issuer.token(json!({}));
    activate(&issuer, &token, json!({"sub": "bob"}));
    assert_eq!(server.caller(&token).await["id"], "bob");
}

#[tokio::test]
async fn a_connection_that_the_issuer_closes_fails_no_request() {
    let (issuer, server) = running().await;
    assert_eq!(server.status("unknown").await, 401);
    activate(&issuer, TOKEN, json!({}));
    issuer.site().hangs_up = true;
    assert_eq!(server.status(TOKEN).await, 200);
}

#[tokio::test]
async fn introspection_fails_closed() {
    let (issuer, server) = running().await;
    activate(&issuer, TOKEN, json!({}));
    assert_eq!(server.status(TOKEN).await, 200);
    issuer.site().is_down = true;
    skip(60).await;
    assert_eq!(server.status(TOKEN).await, 503);
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_verifier_names_claims_and_no_token_reaches_a_handler_or_the_log() {
    // Global, because a subscriber for one thread misses events that another thread has met first.
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    tracing::subscriber::set_global_default(
        subscriber.with_writer(move || writer.clone()).finish(),
    )
    .unwrap();

    let issuer = Issuer::start().await;
    let claims = Payload::from(issuer.claims(json!({})));
    let auth = issuer.auth().verifier(move |token| {
        std::future::ready(match token.as_str() {
            "hush-good" => Ok(claims.clone().with("jti", token)),
            "hush-foreign" => Ok(claims.clone().with("aud", "other")),
            "hush-bad" => Err(Error::unauthenticated(format!("\"{token}\" is unknown\n"))),
            _ => Err(Error::internal(format!("no database to look {token} up"))),
        })
    });
    let server = Guarded::start(auth).await;
    let caller = server.caller("hush-good").await;
    assert_eq!(caller["id"], "alice");
    assert!(!caller.to_string().contains("hush"), "{caller}");
    server.assert_refuses("hush-foreign", "audience").await;
    server.assert_refuses("hush-bad", r#"error_description="[token] is unknown""#).await;
    assert_eq!(server.status("hush-other").await, 503);
    assert!(issuer.site().requests.is_empty());

    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    assert!(log.contains("no database to look [token] up"));
    assert!(!log.contains("hush") && !log.contains("eyJ") && !log.contains("4711="));
}
