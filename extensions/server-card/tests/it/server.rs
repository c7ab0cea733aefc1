use axum::Router;
use http::request::Parts;
use mcp_extend::{
    Builder, Caller, Error, Revision, Server,
    http::Authenticator,
    model::{Icon, Implementation},
};
use mcp_extend_server_card::{CardClient, Header, Input, MEDIA_TYPE, Repository, ServerCard};
use mcp_extend_testkit::{client, http_client, serve_router, server};
use serde_json::{Value, json};

const URL: &str = "https://mcp.example.com/mcp";

async fn serve(server: Builder<Server>) -> (Server, String) {
    let server = server.build().unwrap();
    let origin = serve_router(Router::new().fallback_service(server.http().path("/mcp"))).await;
    (server, origin)
}

async fn get(url: String) -> Value {
    serde_json::from_str(&http_client().get(url).send().await.unwrap().text().await.unwrap())
        .unwrap()
}

fn secret(value: Option<&str>) -> Input {
    Input { is_secret: true, value: value.map(String::from), ..Input::default() }
}

#[tokio::test]
async fn the_card_says_what_the_server_has() {
    let info = Implementation::new("com.example/weather", "1.4.0")
        .with_title("Weather")
        .with_description("Forecasts")
        .with_website_url("https://example.com")
        .with_icons(vec![Icon::new("https://example.com/icon.png")]);
    let (url, source) = ("https://example.com/weather.git".into(), "forge".into());
    let card = ServerCard::new(URL)
        .repository(Repository { url, source, ..Repository::default() })
        .header(Header { name: "X-Key".into(), input: secret(None), ..Header::default() })
        .meta("com.example/tier", "gold");
    let builder = server().info(info).revisions(Revision::V2026_07_28..).extension(card);
    let (server, origin) = serve(builder).await;

    let expected = json!({
        "$schema": "https://static.modelcontextprotocol.io/schemas/v1/server-card.schema.json",
        "name": "com.example/weather",
        "version": "1.4.0",
        "title": "Weather",
        "description": "Forecasts",
        "websiteUrl": "https://example.com",
        "icons": [{"src": "https://example.com/icon.png"}],
        "repository": {"url": "https://example.com/weather.git", "source": "forge"},
        "remotes": [{
            "type": "streamable-http",
            "url": URL,
            "headers": [{"name": "X-Key", "isRequired": false, "isSecret": true}],
            "supportedProtocolVersions": ["2026-07-28"],
        }],
        "_meta": {"com.example/tier": "gold"},
    });
    assert_eq!(get(format!("{origin}/mcp/server-card")).await, expected);
    let entry = json!({
        "identifier": "urn:air:example.com:mcp:weather",
        "type": MEDIA_TYPE,
        "url": "https://mcp.example.com/mcp/server-card",
    });
    let catalog = get(format!("{origin}/.well-known/ai-catalog.json")).await;
    assert_eq!(catalog, json!({"specVersion": "1.0", "entries": [entry]}));
    assert!(server.config().capabilities(Revision::LATEST)["extensions"].is_null());
}

#[tokio::test]
async fn any_server_gets_a_valid_card_that_does_not_contradict_it() {
    let long = Implementation::new("My Notes/ü", "1").with_description("é".repeat(101));
    for (info, card, name, description) in [
        (
            Implementation::new("notes", "1"),
            ServerCard::new(URL),
            "com.example.mcp/notes",
            "notes".into(),
        ),
        (
            long,
            ServerCard::new(URL).namespace("org.acme"),
            "org.acme/My-Notes--",
            "é".repeat(99) + "…",
        ),
    ] {
        let (server, origin) = serve(server().info(info).extension(card)).await;
        let card = CardClient::with_client(http_client()).card(&format!("{origin}/mcp/")).await;
        let mut card = card.unwrap().unwrap();
        assert_eq!((card.name.as_str(), &card.description), (name, &description));

        let client = client().build().unwrap().connect(&server).await.unwrap();
        assert_eq!(card.contradictions(&client), [""; 0]);
        (card.name, card.version) = ("org.acme/other".into(), "2".into());
        card.remotes[0].supported_protocol_versions = vec!["2025-06-18".into()];
        assert_eq!(card.contradictions(&client), ["name", "version", "supportedProtocolVersions"]);
    }
}

struct Nobody;

impl Authenticator for Nobody {
    async fn authenticate(&self, _: &Parts) -> Result<Caller, Error> {
        Err(Error::unauthenticated("closed"))
    }
}

#[tokio::test]
async fn the_card_is_public_and_cacheable() {
    let card = ServerCard::new(URL).without_catalog();
    let (_, origin) = serve(server().authenticator(Nobody).extension(card)).await;
    let request = |method| {
        let request = http_client().request(method, format!("{origin}/mcp/server-card"));
        request.header("origin", "https://app.example.org")
    };
    let response = request(http::Method::GET).send().await.unwrap();
    let headers = response.headers();
    assert_eq!(headers["content-type"], MEDIA_TYPE);
    assert_eq!(headers["cache-control"], "public, max-age=3600");
    assert_eq!(headers["access-control-allow-origin"], "*");
    assert_eq!(headers["access-control-allow-methods"], "GET");
    assert_eq!(headers["access-control-allow-headers"], "Content-Type, If-None-Match");
    assert_eq!(headers["access-control-expose-headers"], "ETag");

    let tag = headers["etag"].to_str().unwrap();
    for (condition, status) in [(tag, 304), (&format!("\"x\", W/{tag}"), 304), ("\"x\"", 200)] {
        let response = request(http::Method::GET).header("if-none-match", condition).send().await;
        assert_eq!(response.unwrap().status(), status, "{condition}");
    }
    let preflight = (request(http::Method::OPTIONS).header("access-control-request-method", "GET"))
        .header("access-control-request-headers", "if-none-match");
    let preflight = preflight.send().await.unwrap();
    assert_eq!(preflight.headers()["access-control-allow-headers"], "if-none-match");

    let catalog = http_client().get(format!("{origin}/.well-known/ai-catalog.json")).send().await;
    assert_eq!(catalog.unwrap().status(), 404);
}

#[test]
fn what_would_leak_or_be_invalid_is_a_build_error() {
    let header = |name: &str, input| Header { name: name.into(), input, ..Header::default() };
    let plain = Input { value: Some("Bearer hush".into()), ..Input::default() };
    for (card, text) in [
        (ServerCard::new("/mcp"), "not valid"),
        (ServerCard::new("ftp://example.com"), "https://"),
        (ServerCard::new("https://a:hush@example.com/mcp"), "public"),
        (ServerCard::new("https://example.com/mcp?key=hush"), "public"),
        (ServerCard::new(URL).header(header("X-Key", secret(Some("hush")))), "`X-Key`"),
        (ServerCard::new(URL).header(header("Authorization", plain)), "`Authorization`"),
        (ServerCard::new(URL).namespace("a/b"), "reversed domain"),
        (ServerCard::new(URL).meta("not a key", true), "not a key"),
    ] {
        let error = server().extension(card).build().unwrap_err().to_string();
        assert!(error.contains(text) && !error.contains("hush"), "{error}");
    }
    let mut template = header("Authorization", secret(Some("Bearer {token}")));
    template.variables.insert("token".into(), secret(None));
    server().extension(ServerCard::new(URL).header(template)).build().unwrap();
}
