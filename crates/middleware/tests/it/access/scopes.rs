//! Rules on what a caller's token says.

use mcp_extend::{Caller, Client, Payload};
use mcp_extend_middleware::access::{Access, Condition, Rule};
use mcp_extend_testkit as testkit;

use super::generous;
use crate::support::*;

/// Serves callers whose token is their scopes, joined by `+`.
async fn serve(access: Access, claims: Value) -> String {
    let service = generous().extension(access).build().unwrap().http();
    testkit::serve(service.authenticate(move |request| {
        let token = request.headers.get("authorization")?.to_str().ok()?.strip_prefix("Bearer ")?;
        let caller = Caller::new("ann").with_scopes(token.split('+'));
        Some(caller.with_claims(Payload::from(claims.clone())))
    }))
    .await
}

async fn connect(url: &str, token: &str) -> Client {
    client().build().unwrap().connect(testkit::transport(url).bearer(token)).await.unwrap()
}

/// The status and challenge of a call.
async fn post(url: &str, token: &str, tool: &str, path: &str) -> (u16, String) {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": tool, "arguments": {"path": path}, "_meta": meta});
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let response = (testkit::http_client().post(url).bearer_auth(token))
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", tool)
        .body(body.to_string());
    let response = response.send().await.unwrap();
    let challenge = response.headers().get("www-authenticate").map(|it| it.to_str().unwrap());
    (response.status().as_u16(), challenge.unwrap_or_default().to_owned())
}

#[tokio::test]
async fn a_caller_who_lacks_only_a_scope_is_asked_for_it() {
    let notes = Condition::under(["/notes"]);
    let access = Access::deny_by_default()
        .rule(Rule::allow().scope("read").scope("write").tool("open").argument("path", notes))
        .rule(Rule::allow().scope("write").claim("groups", "admins").tool("secret"));
    let url = serve(access, json!({"groups": ["users"]})).await;

    let (status, challenge) = post(&url, "read", "open", "/notes/a").await;
    let names_scopes = challenge.contains(r#"scope="read write""#);
    assert!(
        status == 403 && challenge.contains("insufficient_scope") && names_scopes,
        "{challenge}"
    );
    // No scope would help with these.
    for (tool, path) in [("open", "/etc/a"), ("secret", "/notes/a")] {
        assert_ne!(post(&url, "read", tool, path).await.0, 403);
    }
    let tools = ask(&connect(&url, "read").await, "tools/list", json!({})).await.unwrap();
    assert_eq!(column(&tools["tools"], "name"), ["open"]);
    assert_eq!(tools["cacheScope"], "private");

    let params = json!({"name": "open", "arguments": {"path": "/notes/a"}});
    ask(&connect(&url, "read+write").await, "tools/call", params).await.unwrap();
}

#[tokio::test]
async fn claims_match_alone_in_lists_and_nested() {
    let claims = json!({
        "email": "ann@example.com",
        "verified": true,
        "realm_access": {"roles": ["user", "admin"]},
        "https://example.com/team": "ops",
    });
    for (rule, is_allowed) in [
        (Rule::allow().claim("email", "*@example.com").claim("verified", "true"), true),
        (
            Rule::allow().claim("realm_access.roles", "root").claim("realm_access.roles", "admin"),
            true,
        ),
        (Rule::allow().claim("https://example.com/team", "ops"), true),
        (Rule::allow().claim("email", "*@example.com").claim("verified", "false"), false),
        (Rule::allow().claim("absent", "*"), false),
        (Rule::allow().claim("realm_access", "*admin*"), false),
    ] {
        let url =
            serve(Access::deny_by_default().rule(rule.clone().tool("open")), claims.clone()).await;
        assert_eq!(
            call(&connect(&url, "none").await, "open").await.is_ok(),
            is_allowed,
            "{rule:?}"
        );
    }
}
