//! What an extension can add to HTTP: routes, authentication, statuses and challenges.

use std::time::{Duration, SystemTime};

use ::http::{HeaderName, HeaderValue, StatusCode, request::Parts};
use mcp_extend::http::{Authenticator, Route};

use crate::support::*;

/// Reads `x-token: ID LIFETIME_MS SCOPE… @GROUP…`.
struct Tokens;

impl Authenticator for Tokens {
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Error> {
        tokio::task::yield_now().await;
        let token = request.headers.get("x-token").map_or("", |token| token.to_str().unwrap());
        match token.split(' ').collect::<Vec<_>>()[..] {
            ["panic"] => panic!("the authenticator is broken"),
            [id, lifetime, ref rights @ ..] => {
                let (groups, scopes): (Vec<&str>, Vec<&str>) =
                    rights.iter().partition(|right| right.starts_with('@'));
                let lifetime = Duration::from_millis(lifetime.parse().unwrap());
                Ok(Caller::new(id)
                    .with_scopes(scopes)
                    .with_claims(json!({"team": "red", "groups": groups}))
                    .with_expiry(SystemTime::now() + lifetime))
            }
            _ => Err(Error::unauthenticated("Bad token")),
        }
    }

    fn credential_headers(&self) -> Vec<HeaderName> {
        vec![HeaderName::from_static("x-token")]
    }

    fn challenge(&self, error: &Error, _: Option<&Caller>) -> Option<HeaderValue> {
        error.required_scopes().is_none().then(|| HeaderValue::from_static("Token realm=\"test\""))
    }
}

const ADA: &str = "ada 600000 read";

fn guarded() -> Builder<Server> {
    echo_server().extension_with("com.example/tokens", |setup| {
        setup.authenticator(Tokens);
        Ok(())
    })
}

/// Answers with who called, whether a token got through, and the body.
fn mirror(method: &str, path: &str) -> Route {
    Route::new(method.parse().unwrap(), path, |request, server: Server| async move {
        let seen = json!({
            "server": server.info()["name"],
            "caller": request.extensions().get().map(Caller::id),
            "token": request.headers().contains_key("x-token"),
            "body": str::from_utf8(request.body()).unwrap(),
        });
        Ok(::http::Response::new(seen.to_string().into()))
    })
}

/// The origins of the server under `serve`, and inside an axum router.
async fn serve_both_ways(server: &Server) -> [String; 2] {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let alone = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(server.http().serve(listener));
    let app = axum::Router::new().fallback_service(server.http().path("/mcp"));
    [alone, mcp_extend_testkit::serve_router(app).await]
}

async fn open_session(url: &str, token: &str) -> String {
    let response =
        post(url, initialize("2025-11-25")).header("x-token", token).send().await.unwrap();
    response.headers()["mcp-session-id"].to_str().unwrap().to_owned()
}

fn in_session(url: &str, session: &str, token: &str, method: &str) -> reqwest::RequestBuilder {
    let request = post(url, json!({"jsonrpc": "2.0", "id": 1, "method": method}));
    request.header("mcp-session-id", session).header("x-token", token)
}

#[both_runtimes]
async fn routes_are_served_beside_the_endpoint_and_guarded_unless_public() {
    let teapot =
        |_, _| async { Err(Error::new(1, "No").with_http_status(StatusCode::IM_A_TEAPOT)) };
    let server = guarded()
        .http_route(mirror("GET", "/.well-known/card").public())
        .http_route(mirror("POST", "notes"))
        .http_route(Route::get("/teapot", teapot).public())
        .http_route(Route::get("/panic", |_, _| async { panic!("the route is broken") }).public());
    let server = server.build().unwrap();
    for origin in serve_both_ways(&server).await {
        let send = |method: &str, path: &str| {
            http_client().request(method.parse().unwrap(), format!("{origin}{path}"))
        };
        let card = fetch(send("GET", "/.well-known/card").header("x-token", ADA)).await.1;
        let expected = json!({"server": "test-server", "caller": null, "token": false, "body": ""});
        assert_eq!(card, payload(expected));
        let note = fetch(send("POST", "/mcp/notes").header("x-token", ADA).body("hi")).await.1;
        let expected =
            json!({"server": "test-server", "caller": "ada", "token": false, "body": "hi"});
        assert_eq!(note, payload(expected));
        for (method, path, status) in [
            ("HEAD", "/.well-known/card", 200),
            ("POST", "/.well-known/card", 405),
            ("POST", "/mcp/notes", 401),
            ("POST", "/mcp", 401),
            ("POST", "/other/notes", 404),
            ("GET", "/teapot", 418),
            ("GET", "/panic", 500),
        ] {
            assert_eq!(fetch(send(method, path)).await.0, status, "{method} {path}");
        }
    }
}

#[test]
fn clashes_are_build_errors_and_the_configuration_shows_the_rest() {
    let refused =
        |route| refusal(server().http_route(mirror("GET", "/mcp/card")).http_route(route));
    assert!(refused(mirror("GET", "card")).contains("route `GET /mcp/card` is declared by"));
    assert!(refused(mirror("GET", "/mcp")).contains("is the MCP endpoint"));
    assert!(refused(mirror("GET", "/a?b")).contains("is not the path of a URL"));
    assert_eq!(
        refusal(guarded().authenticator(Tokens)),
        "the authenticator is declared by the extension `com.example/tokens` and by the application; remove one"
    );
    let inner = guarded().build().unwrap();
    assert!(refusal(server().mount(inner)).contains("register them on the outer server"));

    let server =
        guarded().http_route(mirror("GET", "card").public()).http_route(mirror("PUT", "card"));
    let server = server.on_failed_authentication(|_| {}).build().unwrap();
    let table = server.config().to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    let expected = "http authenticator the extension `com.example/tokens` on failed authentication \
                    the application GET card the application, public PUT card the application";
    assert!(table.ends_with(expected), "{table}");
    assert!(
        server.config().authenticator().is_some() && server.config().http_routes().count() == 2
    );
}

#[both_runtimes]
async fn a_handler_sees_the_rights_and_never_the_credential() {
    let who = |(), cx: Context| async move {
        let (caller, headers) = (cx.caller().unwrap(), &cx.http().unwrap().headers);
        let leaks = headers.contains_key("x-token") || headers.contains_key("authorization");
        Ok(json!({"seen": [caller.id(), caller.scopes(), caller.claims()["team"], leaks]}))
    };
    let server = guarded().on_named_request("who", who).build().unwrap();
    let by_key = |parts: &Parts| parts.headers.get("authorization").map(|_| Caller::new("bob"));
    let url = serve(server.http().authenticate(by_key)).await;
    let ask = || post_stateless(&url, &request(1, "who", json!({})));
    let seen = async |request| fetch(request).await.1["result"]["seen"].clone();
    assert_eq!(
        seen(ask().header("x-token", ADA)).await,
        payload(json!(["ada", ["read"], "red", false]))
    );
    assert_eq!(seen(ask().bearer_auth("key")).await, payload(json!(["bob", [], null, false])));
}

#[both_runtimes]
async fn failed_authentication_is_challenged_and_observed() {
    let events = Events::new();
    let log = events.clone();
    let server = guarded().on_failed_authentication(move |failure| {
        let has_token = failure.request.headers.contains_key("x-token");
        log.push(format!("{} {} {has_token}", failure.error.message(), failure.address.is_some()));
    });
    let [origin, _] = serve_both_ways(&server.build().unwrap()).await;
    let send = |token| post(&format!("{origin}/mcp"), "{}").header("x-token", token).send();
    let refused = send("wrong").await.unwrap();
    assert_eq!(refused.status(), 401);
    assert_eq!(refused.headers()["www-authenticate"], "Token realm=\"test\"");
    assert_eq!(send("ada 0").await.unwrap().status(), 401);
    assert_eq!(send("panic").await.unwrap().status(), 500);
    let expected = [
        "Bad token true false",
        "Unauthorized: the credentials have expired true false",
        "the authenticator panicked true false",
    ];
    assert_eq!(events.take(), expected);
}

#[both_runtimes]
async fn a_slow_handler_asks_for_more_scopes_in_both_eras() {
    let write = |(), cx: Context| async move {
        for _ in 0..10 {
            tokio::task::yield_now().await;
        }
        cx.require_scope("write")
    };
    let url = serve(guarded().on_named_request("write", write).build().unwrap().http()).await;
    let session = open_session(&url, ADA).await;
    let requests = |token| {
        let stateless = post_stateless(&url, &request(1, "write", json!({})));
        [stateless.header("x-token", token), in_session(&url, &session, token, "write")]
    };
    for request in requests(ADA) {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 403);
        let challenge = r#"Bearer error="insufficient_scope", scope="write""#;
        assert_eq!(response.headers()["www-authenticate"], challenge);
    }
    for request in requests("ada 600000 read write") {
        assert_eq!(fetch(request).await.0, 200);
    }
}

#[both_runtimes]
async fn an_outage_says_when_to_try_again() {
    let down = Error::new(1, "Down").with_http_status(StatusCode::SERVICE_UNAVAILABLE);
    let server = server()
        .on_named_request("work", move |(), _| std::future::ready(Err::<(), _>(down.clone())));
    let url = serve(server.build().unwrap().http()).await;
    let response = post_stateless(&url, &request(1, "work", json!({}))).send().await.unwrap();
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "1");
}

#[both_runtimes]
async fn a_status_is_our_own_to_give_and_a_peers_is_not_passed_on() {
    let fail = |error: Error| move |(), _| std::future::ready(Err::<(), _>(error.clone()));
    let pay = Error::new(1, "Pay").with_http_status(StatusCode::PAYMENT_REQUIRED);
    let server = server()
        .on_named_request("pay", fail(pay.with_challenge(HeaderValue::from_static("Coin"))))
        .on_named_request(
            "peer",
            fail(Error::from_wire(Error::insufficient_scope(["a"]).into_wire())),
        )
        .on_named_request("odd", fail(Error::insufficient_scope(["a", "b\", x=\"y"])));
    let url = serve(server.build().unwrap().http()).await;
    for (method, status, challenge) in [
        ("pay", 402, Some("Coin")),
        ("peer", 200, None),
        ("odd", 403, Some(r#"Bearer error="insufficient_scope", scope="a""#)),
    ] {
        let response = post_stateless(&url, &request(1, method, json!({}))).send().await.unwrap();
        let given = response.headers().get("www-authenticate").map(|it| it.to_str().unwrap());
        assert_eq!((response.status().as_u16(), given), (status, challenge));
    }
}

#[both_runtimes]
async fn streams_and_sessions_do_not_outlive_their_rights() {
    let url = serve(guarded().build().unwrap().http()).await;
    let brief = "ada 1500 read write";
    let demoted = open_session(&url, "ada 1500 read @admins").await;
    let (narrowed, renewed) = (open_session(&url, brief).await, open_session(&url, brief).await);
    let stream =
        http_client().get(&url).header("mcp-session-id", &renewed).header("x-token", brief);
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let listen = post_stateless(&url, &request(1, Listen::METHOD, filter)).header("x-token", brief);
    let to_its_end = async |request: reqwest::RequestBuilder| {
        request.send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
    };
    let (_, listened) = tokio::join!(to_its_end(stream), to_its_end(listen));
    assert!(listened.contains("the credentials have expired"), "{listened}");

    assert_eq!(fetch(in_session(&url, &demoted, ADA, "ping")).await.0, 404);
    assert_eq!(fetch(in_session(&url, &narrowed, ADA, "ping")).await.0, 404);
    assert_eq!(fetch(in_session(&url, &renewed, "ada 600000 write read", "ping")).await.0, 200);
}
