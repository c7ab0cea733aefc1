//! What checking a token adds to a call. Requests go straight to the HTTP service, with no socket.

use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::{encoding::AsDer, rsa};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use mcp_extend::{Builder, Error, Server, http::Route};
use mcp_extend_auth::Auth;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tower::ServiceExt;

use crate::{
    input,
    measure::{Case, Meter, Outcome, check, heading, show, verdict},
    rig,
};

const RESOURCE: &str = "https://mcp.example.com/mcp";
const SEEN_TARGET_NANOSECONDS: f64 = 2000.0;
const CALLERS: usize = 64;

pub async fn tokens(meter: Meter) -> Outcome {
    let (issuer, tokens) = issuer().await?;
    let auth = Auth::new(issuer, RESOURCE).require_scope("mcp");
    // A token that is refused in the end is not cached, so each request has the whole check.
    let refusing = auth.clone().map_caller(|_| Err(Error::unauthenticated("checked")));
    let calls = |label: &str, server, expected| calls(label, server, &tokens, expected);
    let seen = format!("A token seen before ({} bytes, {CALLERS} callers)", tokens[0].len());
    let new = "The whole check of a new RS256 token, without the call";
    let cases = vec![
        calls("No authentication", rig::server(), Expected::Echo)?,
        calls(&seen, rig::server().extension(auth), Expected::Echo)?,
        calls(new, rig::server().extension(refusing), Expected::Refusal)?,
    ];
    let timings = meter.time(cases).await?;
    heading("A call with a token, at the HTTP service", &["Case", "CPU time"]);
    for timing in &timings {
        println!("| {} | {} |", timing.label, show(timing.median()));
    }
    let added = timings[1].over(&timings[0]);
    let (target, verdict) =
        (show(SEEN_TARGET_NANOSECONDS), verdict(added, SEEN_TARGET_NANOSECONDS));
    println!("\nA token seen before adds {}; the target of {target} is {verdict}.", show(added));
    Ok(())
}

#[derive(Clone, Copy)]
enum Expected {
    Echo,
    Refusal,
}

fn calls(
    label: &str,
    server: Builder<Server>,
    tokens: &[String],
    expected: Expected,
) -> Outcome<Case> {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let text = input::prose(20);
    let params = json!({"name": "echo", "arguments": {"text": text}, "_meta": meta});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let request = |token| {
        Request::post("/mcp")
            .header("host", "localhost")
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", "tools/call")
            .header("mcp-name", "echo")
            .header("authorization", format!("Bearer {token}"))
            .body(Full::new(Bytes::from(call.to_string())))
    };
    let requests = tokens.iter().map(request).collect::<Result<Vec<_>, _>>()?;
    let (status, wanted) = match expected {
        Expected::Echo => (StatusCode::OK, json!(text).to_string()),
        Expected::Refusal => (StatusCode::UNAUTHORIZED, "checked".to_owned()),
    };
    let (service, mut requests) = (server.build()?.http(), requests.into_iter().cycle());
    Ok(Case::new(label, async move || {
        let request = requests.next().ok_or("no request")?;
        let (head, body) = service.clone().oneshot(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        check(head.status == status && str::from_utf8(&body)?.contains(&wanted), "response")
    }))
}

/// Serves an issuer's metadata and key on loopback. Gives its URL, and a token for each caller.
async fn issuer() -> Outcome<(String, Vec<String>)> {
    let der = STANDARD.encode(rsa::KeyPair::generate(rsa::KeySize::Rsa2048)?.as_der()?.as_ref());
    let pem = format!("-----BEGIN PRIVATE KEY-----\n{der}\n-----END PRIVATE KEY-----\n");
    let key = EncodingKey::from_rsa_pem(pem.as_bytes())?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let route = |path, document: Value| {
        let response = Response::new(Bytes::from(document.to_string()));
        Route::get(path, move |_, _| std::future::ready(Ok(response.clone()))).public()
    };
    let metadata = json!({"issuer": url, "jwks_uri": format!("{url}/keys")});
    let keys = json!({"keys": [Jwk::from_encoding_key(&key, Algorithm::RS256)?]});
    let site = Server::builder("issuer", "1.0")
        .http_route(route("/.well-known/oauth-authorization-server", metadata))
        .http_route(route("/keys", keys));
    tokio::spawn(site.build()?.http().serve(listener));

    let expiry = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() + 86_400;
    let sign = |subject: &String| {
        let claims = json!({
            "iss": url, "aud": RESOURCE, "sub": subject, "exp": expiry,
            "scope": "mcp files:read files:write", "name": input::prose(200),
        });
        jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key)
    };
    let tokens = input::names(CALLERS).iter().map(sign).collect::<Result<_, _>>()?;
    Ok((url, tokens))
}
