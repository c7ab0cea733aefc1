use std::sync::{Arc, Mutex};

use axum::{Json, Router, response::Redirect, routing::get};
use http::{HeaderMap, StatusCode};
use mcp_extend::ErrorKind;
use mcp_extend_server_card::{CardClient, MEDIA_TYPE};
use mcp_extend_testkit::{http_client, serve, serve_router, server};
use serde_json::{Value, json};

fn card(name: &str) -> Value {
    json!({"name": name, "version": "1", "description": "A server", "future": 1.5, "remotes": [{
        "type": "streamable-http",
        "url": "https://{tenant}.example.com/mcp",
        "variables": {"tenant": {"isRequired": true}},
        "headers": [{"name": "X-Key", "isSecret": true, "future": 7}],
    }]})
}

fn cards() -> CardClient {
    CardClient::with_client(http_client())
}

#[tokio::test]
async fn a_card_is_fetched_no_more_often_than_its_headers_ask() {
    for (control, expected) in [
        ("max-age=3600", &[false][..]),
        ("max-age=0", &[false, true, true]),
        ("no-cache, max-age=3600", &[false, true, true]),
        ("no-store", &[false, false, false]),
    ] {
        let revalidations = Arc::new(Mutex::new(Vec::new()));
        let seen = revalidations.clone();
        let handler = async move |headers: HeaderMap| {
            assert!(headers["accept"].to_str().unwrap().starts_with(MEDIA_TYPE));
            let is_current = headers.get("if-none-match").is_some_and(|it| it == "\"1\"");
            seen.lock().unwrap().push(is_current);
            let body =
                if is_current { Err(StatusCode::NOT_MODIFIED) } else { Ok(Json(card("a/b"))) };
            ([("cache-control", control), ("etag", "\"1\"")], body)
        };
        let origin = serve_router(Router::new().route("/server-card", get(handler))).await;
        let cards = cards();
        for _ in 0..3 {
            let remote = &cards.card(&origin).await.unwrap().unwrap().remotes[0];
            assert!(remote.variables["tenant"].is_required && remote.headers[0].input.is_secret);
        }
        assert_eq!(*revalidations.lock().unwrap(), expected, "{control}");
    }
}

#[tokio::test]
async fn a_missing_card_is_none_and_a_broken_one_an_error() {
    let url = serve(server().build().unwrap().http()).await;
    assert_eq!(cards().card(&url).await.unwrap(), None);
    assert!(cards().discover(&url).await.unwrap().is_empty());

    let app = (Router::new().route("/page/server-card", get(async || "<html>")))
        .route("/marked/server-card", get(async || format!("\u{feff}{}\r\n", card("a/b"))))
        .route("/huge/server-card", get(async || " ".repeat(2 << 20)))
        .route("/down/server-card", get(async || StatusCode::BAD_GATEWAY));
    let origin = serve_router(app).await;
    assert!(cards().card(&format!("{origin}/marked")).await.unwrap().is_some());
    for (path, kind) in [
        ("page", ErrorKind::Invalid),
        ("huge", ErrorKind::Transport),
        ("down", ErrorKind::Transport),
    ] {
        let error = cards().card(&format!("{origin}/{path}?key=hush")).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(!error.to_string().contains("hush"), "{error}");
    }
}

#[tokio::test]
async fn a_catalog_leads_to_its_cards_and_not_to_other_local_services() {
    let other = serve_router(Router::new().fallback(async || Json(card("a/private")))).await;
    let catalog = json!({"specVersion": "1.0", "entries": [
        {"type": "application/a2a-agent-card+json", "url": "/agent"},
        {"type": MEDIA_TYPE, "url": "/moved"},
        {"type": MEDIA_TYPE, "url": "/missing"},
        {"type": MEDIA_TYPE, "url": other},
        {"type": MEDIA_TYPE, "url": "/away"},
        {"type": MEDIA_TYPE, "data": card("a/inline")},
    ]});
    let app = (Router::new().route("/.well-known/ai-catalog.json", get(Json(catalog))))
        .route("/moved", get(Redirect::temporary("/linked")))
        .route("/away", get(Redirect::temporary(&other)))
        .route("/linked", get(Json(card("a/linked"))));
    let site = format!("{}/any/page", serve_router(app).await);
    let found = tokio::spawn(async move { CardClient::new()?.discover(&site).await });
    let found = found.await.unwrap().unwrap();
    let names: Vec<_> = found.iter().map(|it| it.as_ref().map_or("", |it| &it.name)).collect();
    assert_eq!(names, ["a/linked", "", "", "", "a/inline"]);
}
