//! What a client is told about getting a token.

use mcp_extend_auth::Auth;
use mcp_extend_testkit::http_client;
use serde_json::{Value, json};

use crate::{
    issuer::{Issuer, RESOURCE},
    support::{Guarded, send},
};

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";
const POINTER: &str =
    r#"resource_metadata="https://mcp.example.com/.well-known/oauth-protected-resource/mcp""#;

#[tokio::test]
async fn the_metadata_is_public() {
    let issuer = Issuer::start().await;
    let server = Guarded::start(issuer.auth().require_scope("mcp").suggest_scope("read")).await;
    for path in ["/mcp", ""] {
        let request = http_client().get(format!("{}{WELL_KNOWN}{path}", server.origin));
        let response = request.header("origin", "https://app.example.com").send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "application/json");
        assert_eq!(response.headers()["access-control-allow-origin"], "*");
        let metadata: Value = serde_json::from_str(&response.text().await.unwrap()).unwrap();
        let expected = json!({
            "resource": RESOURCE,
            "authorization_servers": [issuer.url],
            "bearer_methods_supported": ["header"],
            "scopes_supported": ["mcp", "read"],
        });
        assert_eq!(metadata, expected);
    }
}

#[tokio::test]
async fn a_resource_without_a_path_has_its_metadata_at_the_root() {
    let issuer = Issuer::start().await;
    let server = Guarded::start(Auth::new(&issuer.url, "https://mcp.example.com")).await;
    let challenge = send(server.request("whoami")).await.challenge;
    assert_eq!(
        challenge,
        format!(r#"Bearer resource_metadata="https://mcp.example.com{WELL_KNOWN}""#)
    );
    assert_eq!(server.status(&issuer.token(json!({"aud": "https://mcp.example.com/"}))).await, 200);
}

#[tokio::test]
async fn a_request_without_a_bearer_token_is_told_where_to_get_one() {
    let issuer = Issuer::start().await;
    let server = Guarded::start(issuer.auth().suggest_scope("read")).await;
    let token = issuer.token(json!({}));
    for request in [
        server.request("whoami"),
        server.request("whoami").basic_auth("alice", Some("secret")),
        server.request("whoami").header("authorization", format!("DPoP {token}")),
        http_client().get(format!("{}/mcp?access_token={token}", server.origin)),
        http_client().delete(format!("{}/mcp", server.origin)),
    ] {
        let answer = send(request).await;
        assert_eq!(answer.status, 401);
        assert_eq!(answer.challenge, format!(r#"Bearer {POINTER}, scope="read""#));
    }
    let lax = server.request("whoami").header("authorization", format!("bearer  {token}"));
    assert_eq!(send(lax).await.status, 200);
}

#[tokio::test]
async fn a_token_given_twice_is_a_bad_request() {
    let issuer = Issuer::start().await;
    let (server, token) = (Guarded::start(issuer.auth()).await, issuer.token(json!({})));
    for request in [
        server.request("whoami").bearer_auth(&token),
        http_client().post(format!("{}/mcp?x=1&access_token={token}", server.origin)),
    ] {
        let answer = send(request.bearer_auth(&token)).await;
        assert_eq!(answer.status, 400);
        assert!(answer.challenge.contains(r#"error="invalid_request""#), "{answer:?}");
    }
}

#[tokio::test]
async fn a_step_up_names_the_missing_scopes_and_keeps_the_granted_ones() {
    let issuer = Issuer::start().await;
    let server = Guarded::start(issuer.auth().require_scope("mcp")).await;
    for (tool, granted, asked) in [
        ("whoami", "read", "mcp read"),
        ("write", "mcp read offline_access odd\"one", "mcp read write"),
    ] {
        let answer = server.call(tool, &issuer.token(json!({"scope": granted}))).await;
        assert_eq!(answer.status, 403);
        let expected = format!(r#"Bearer error="insufficient_scope", {POINTER}, scope="{asked}""#);
        assert_eq!(answer.challenge, expected);
        assert_eq!(server.call(tool, &issuer.token(json!({"scope": asked}))).await.status, 200);
    }
}
