//! What layers and handlers learn from a token.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use http::StatusCode;
use mcp_extend::{Caller, Error};
use mcp_extend_middleware::access::{Access, Rule};
use serde_json::json;

use crate::{
    issuer::{Issuer, now},
    support::{Guarded, server},
};

#[tokio::test]
async fn scopes_and_groups_are_read_as_providers_write_them() {
    let issuer = Issuer::start().await;
    let server = Guarded::start(issuer.auth()).await;
    for (claims, scopes, groups) in [
        (json!({"scope": "a  b"}), json!(["a", "b"]), json!(null)),
        (json!({"scope": ["a", "b"], "groups": ["x"]}), json!(["a", "b"]), json!(["x"])),
        (json!({"scp": "a b", "roles": ["x"]}), json!(["a", "b"]), json!(["x"])),
        (json!({"scp": ["a"], "groups": "x y", "roles": ["z"]}), json!(["a"]), json!(["x y", "z"])),
        (json!({"scope": 7, "groups": {"x": true}}), json!([]), json!(null)),
    ] {
        let caller = server.caller(&issuer.token(claims)).await;
        assert_eq!((&caller["scopes"], &caller["claims"]["groups"]), (&scopes, &groups));
    }
}

#[tokio::test]
async fn named_claims_replace_the_usual_ones() {
    let issuer = Issuer::start().await;
    let auth = (issuer.auth().scope_claim("permissions"))
        .group_claim("realm_access.roles")
        .group_claim("https://example.com/teams")
        .group_claim("resource_access.mcp.example.com.roles");
    let token = issuer.token(json!({
        "scope": "ignored",
        "groups": ["ignored"],
        "permissions": ["read"],
        "realm_access": {"roles": ["a"]},
        "https://example.com/teams": ["b"],
        "resource_access": {"mcp.example.com": {"roles": ["c"]}},
    }));
    let caller = Guarded::start(auth).await.caller(&token).await;
    assert_eq!(caller["scopes"], json!(["read"]));
    assert_eq!(caller["claims"]["groups"], json!(["a", "b", "c"]));
}

#[tokio::test]
async fn a_broad_scope_implies_the_narrow_ones() {
    let issuer = Issuer::start().await;
    let auth = (issuer.auth().imply_scope("admin", "write"))
        .imply_scope("write", "read")
        .imply_scope("read", "read");
    let server = Guarded::start(auth).await;
    let scopes = async |scope| server.caller(&issuer.token(json!({"scope": scope}))).await;
    assert_eq!(scopes("admin").await["scopes"], json!(["admin", "read", "write"]));
    assert_eq!(scopes("read").await["scopes"], json!(["read"]));
}

#[tokio::test]
async fn a_client_is_not_the_user_of_the_same_name() {
    let issuer = Issuer::start().await;
    let token = issuer.token(json!({"sub": null, "client_id": "alice"}));
    let caller = Guarded::start(issuer.auth()).await.caller(&token).await;
    assert_eq!(caller["id"], "client:alice");
    assert!(!caller.to_string().contains(&token), "{caller}");
}

#[tokio::test]
async fn the_application_maps_each_token_once() {
    let (issuer, runs) = (Issuer::start().await, Arc::new(AtomicUsize::new(0)));
    let counter = runs.clone();
    let auth = issuer.auth().map_caller(move |caller| {
        counter.fetch_add(1, Ordering::Relaxed);
        match caller.claims()["email"].as_str() {
            Some(email) => Ok(Caller::new(email.into_owned())),
            None => Err(Error::invalid_params("no email").with_http_status(StatusCode::FORBIDDEN)),
        }
    });
    let (server, token) = (Guarded::start(auth).await, issuer.token(json!({"email": "a@b.test"})));
    for _ in 0..3 {
        assert_eq!(server.caller(&token).await["id"], "a@b.test");
    }
    assert_eq!(runs.load(Ordering::Relaxed), 1);
    assert_eq!(server.status(&issuer.token(json!({}))).await, 403);
}

#[tokio::test]
async fn access_rules_match_scopes_and_groups() {
    let issuer = Issuer::start().await;
    let access = Access::deny_by_default()
        .rule(Rule::allow().tool("whoami").claim("groups", "ops").scope("me"));
    let server = Guarded::serve(server(issuer.auth()).extension(access)).await;
    let call = async |claims| server.call("whoami", &issuer.token(claims)).await;

    assert!(call(json!({"roles": ["ops"], "scope": "me"})).await.body.contains("alice"));
    let lacks_scope = call(json!({"roles": ["ops"]})).await;
    assert_eq!(lacks_scope.status, 403);
    assert!(lacks_scope.challenge.ends_with(r#"scope="me""#), "{lacks_scope:?}");
    let outsider = call(json!({"scope": "me"})).await;
    assert!(outsider.challenge.is_empty() && !outsider.body.contains("alice"), "{outsider:?}");
}

#[tokio::test]
async fn a_stream_ends_with_its_token() {
    let issuer = Issuer::start().await;
    let server = Guarded::start(issuer.auth()).await;
    let mut listen = server.request("whoami").build().unwrap();
    let call = listen.body().unwrap().as_bytes().unwrap();
    let mut message: serde_json::Value = serde_json::from_slice(call).unwrap();
    message["method"] = json!("subscriptions/listen");
    message["params"]["notifications"] = json!({"toolsListChanged": true});
    *listen.body_mut() = Some(message.to_string().into());
    let token = issuer.token(json!({"exp": now() + 200}));
    let headers = listen.headers_mut();
    headers.remove("mcp-name");
    headers.insert("mcp-method", "subscriptions/listen".parse().unwrap());
    headers.insert("authorization", format!("Bearer {token}").parse().unwrap());

    let mut stream = mcp_extend_testkit::http_client().execute(listen).await.unwrap();
    let first = stream.chunk().await.unwrap().unwrap();
    assert!(String::from_utf8_lossy(&first).contains("acknowledged"), "{first:?}");
    crate::support::skip(201).await;
    let rest = tokio::time::timeout(std::time::Duration::from_secs(60), stream.text()).await;
    assert!(rest.expect("the stream ends").unwrap().contains("expired"));
}
