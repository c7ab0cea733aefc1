//! Signing in, with an authorization server on loopback and a stand-in for the browser.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::{
    Json, Router,
    extract::{Query, Request},
    http::{HeaderMap, StatusCode},
    middleware::{Next, from_fn},
    response::{IntoResponse, Redirect},
    routing::{get, post},
};
use mcp_extend_gateway::login::Login;
use mcp_extend_testkit as kit;
use serde_json::{Value, json};

use crate::support::{call, origin, soon};

/// A server that takes only the latest token. Adding to the counter makes that one expire.
async fn guarded(refresh_token: Option<&'static str>) -> (String, Arc<AtomicUsize>) {
    let latest = Arc::new(AtomicUsize::new(0));
    let base = |headers: &HeaderMap| format!("http://{}", headers["host"].to_str().unwrap());
    let (checked, issued) = (latest.clone(), latest.clone());
    let guard = from_fn(move |request: Request, next: Next| {
        let expected = format!("Bearer token-{}", checked.load(Ordering::Relaxed));
        async move {
            match request.headers().get("authorization").is_some_and(|it| *it == expected) {
                true => next.run(request).await,
                false => {
                    (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response()
                }
            }
        }
    });
    let resource = async move |headers: HeaderMap| {
        let base = base(&headers);
        Json(json!({"resource": format!("{base}/mcp"), "authorization_servers": [base]}))
    };
    let metadata = async move |headers: HeaderMap| {
        let base = base(&headers);
        Json(json!({
            "issuer": base,
            "authorization_endpoint": format!("{base}/authorize"),
            "token_endpoint": format!("{base}/token"),
            "registration_endpoint": format!("{base}/register"),
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        }))
    };
    let register = async |Json(client): Json<Value>| {
        Json(json!({"client_id": "registered", "redirect_uris": client["redirect_uris"]}))
    };
    let authorize = async |Query(query): Query<HashMap<String, String>>| {
        // As another page might. It must not end the sign-in.
        let stray = format!("{}?code=stray&state=wrong", query["redirect_uri"]);
        assert_eq!(kit::http_client().get(stray).send().await.unwrap().status(), 400);
        Redirect::to(&format!("{}?code=code&state={}", query["redirect_uri"], query["state"]))
    };
    let token = move || {
        let token = format!("token-{}", issued.fetch_add(1, Ordering::Relaxed) + 1);
        async move {
            Json(
                json!({"access_token": token, "token_type": "Bearer", "refresh_token": refresh_token}),
            )
        }
    };
    let app = Router::new()
        .route_service("/mcp", origin("o", &["x"]).build().unwrap().http())
        .route_layer(guard)
        .route("/.well-known/oauth-protected-resource/mcp", get(resource))
        .route("/.well-known/oauth-authorization-server", get(metadata))
        .route("/register", post(register))
        .route("/authorize", get(authorize))
        .route("/token", post(token));
    (format!("{}/mcp", kit::serve_router(app).await), latest)
}

fn browse(url: &str) {
    tokio::spawn(kit::http_client().get(url).send());
}

#[tokio::test]
async fn one_sign_in_serves_later_runs_from_a_private_file() {
    let ((url, latest), folder) = (guarded(Some("r")).await, tempfile::tempdir().unwrap());
    let login = Login::new(&url, folder.path().join("tokens"));
    let later_run = async || {
        let client = kit::client().build().unwrap().connect(login.transport()?).await?;
        call(&client, "x").await
    };
    let error = format!("{:?}", later_run().await.unwrap_err());
    assert!(error.contains("mcp-extend login"), "{error}");

    assert!(soon(login.sign_in(browse)).await.unwrap());
    assert_eq!(later_run().await.unwrap(), "o x");
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let tokens = folder.path().join("tokens");
        let file = std::fs::read_dir(&tokens).unwrap().next().unwrap().unwrap().path();
        assert_eq!([tokens, file].map(|it| it.metadata().unwrap().mode() & 0o777), [0o700, 0o600]);
    }

    latest.fetch_add(1, Ordering::Relaxed);
    assert_eq!(later_run().await.unwrap(), "o x");
    assert!(!Login::new(format!("{url}/other"), folder.path().join("tokens")).is_signed_in());
    login.sign_out().unwrap();
    assert!(later_run().await.is_err());
}

#[tokio::test]
async fn a_running_program_takes_up_each_sign_in_also_without_a_refresh_token() {
    let ((url, _), folder) = (guarded(None).await, tempfile::tempdir().unwrap());
    let login = Login::new(&url, folder.path());
    let (connector, transport) = (kit::client().build().unwrap(), login.transport().unwrap());
    assert!(connector.connect(transport.clone()).await.is_err());
    for _ in 0..2 {
        assert!(soon(login.sign_in(browse)).await.unwrap());
        let client = connector.connect(transport.clone()).await.unwrap();
        assert_eq!(call(&client, "x").await.unwrap(), "o x");
    }
}
