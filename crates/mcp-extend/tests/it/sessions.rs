//! Handshake sessions over HTTP.

use std::time::Duration;

use crate::support::*;

async fn open(url: &str, caller: &str) -> String {
    let response = post(url, initialize("2025-06-18")).bearer_auth(caller).send().await.unwrap();
    let session = response.headers()["mcp-session-id"].to_str().unwrap().to_owned();
    let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    assert_eq!(fetch(within(url, &session, caller, initialized)).await.0, 202);
    session
}

fn within(url: &str, session: &str, caller: &str, body: Value) -> reqwest::RequestBuilder {
    post(url, body).header("mcp-session-id", session).bearer_auth(caller)
}

async fn ping(url: &str, session: &str, caller: &str) -> u16 {
    fetch(within(url, session, caller, json!({"jsonrpc": "2.0", "id": 1, "method": "ping"})))
        .await
        .0
}

async fn standalone(url: &str, session: &str) -> reqwest::Response {
    http_client()
        .get(url)
        .header("mcp-session-id", session)
        .bearer_auth("ada")
        .send()
        .await
        .unwrap()
}

async fn read_until(response: &mut reqwest::Response, wanted: &str) {
    while !str::from_utf8(&response.chunk().await.unwrap().expect("the stream ended"))
        .unwrap()
        .contains(wanted)
    {}
}

#[both_runtimes]
async fn a_session_belongs_to_its_caller_until_it_is_deleted() {
    let url = serve(echo_server().build().unwrap().http()).await;
    let session = open(&url, "ada").await;
    assert!(session.len() == 32 && session != open(&url, "ada").await);
    assert_eq!(
        (
            ping(&url, &session, "ada").await,
            ping(&url, &session, "bob").await,
            ping(&url, "guess", "ada").await
        ),
        (200, 404, 404)
    );
    assert_eq!(
        fetch(post(&url, json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}))).await.0,
        400
    );
    assert_eq!(
        fetch(
            within(&url, &session, "ada", json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}))
                .header("mcp-protocol-version", "1")
        )
        .await
        .0,
        400
    );

    let delete = |caller| {
        fetch(http_client().delete(&url).header("mcp-session-id", &session).bearer_auth(caller))
    };
    assert_eq!(
        (delete("bob").await.0, delete("ada").await.0, ping(&url, &session, "ada").await),
        (404, 200, 404)
    );
}

#[both_runtimes]
async fn the_get_stream_carries_changes_and_can_be_replaced() {
    let server = echo_server().build().unwrap();
    let url = serve(server.http()).await;
    let session = open(&url, "ada").await;
    server.notifier().publish::<ToolsChanged>(()).unwrap();
    let mut first = standalone(&url, &session).await;
    read_until(&mut first, ToolsChanged::METHOD).await;

    let mut second = standalone(&url, &session).await;
    assert!(!first.text().await.unwrap().contains("data:"));
    server.notifier().publish::<ToolsChanged>(()).unwrap();
    read_until(&mut second, ToolsChanged::METHOD).await;
}

#[both_runtimes]
async fn a_dropped_stream_cancels_nothing_and_a_delete_does() {
    let events = Events::new();
    let url = serve(
        server()
            .entry(hanging_tool(&events))
            .build()
            .unwrap()
            .http()
            .keep_alive(Duration::from_millis(1)),
    )
    .await;
    let session = open(&url, "ada").await;
    let call =
        json!({"jsonrpc": "2.0", "id": "h", "method": "tools/call", "params": {"name": "hang"}});
    drop(within(&url, &session, "ada", call).send().await.unwrap());
    for _ in 0..5 {
        assert_eq!(ping(&url, &session, "ada").await, 200);
    }
    assert_eq!(events.take(), ["started"]);
    fetch(http_client().delete(&url).header("mcp-session-id", &session).bearer_auth("ada")).await;
    assert_eq!(events.next().await, "handler Some(Disconnected)");
}

#[both_runtimes]
async fn past_the_cap_a_caller_loses_its_own_idle_session_and_one_in_use_stays() {
    let url = serve(echo_server().build().unwrap().http().max_sessions(2)).await;
    let (ada, bob) = (open(&url, "ada").await, open(&url, "bob").await);
    open(&url, "bob").await;
    assert_eq!((ping(&url, &ada, "ada").await, ping(&url, &bob, "bob").await), (200, 404));

    let url = serve(echo_server().build().unwrap().http().max_sessions(1)).await;
    let _in_use = standalone(&url, &open(&url, "ada").await).await;
    assert_eq!(fetch(post(&url, initialize("2025-11-25"))).await.0, 503);
}

#[both_runtimes]
async fn an_idle_session_expires() {
    let events = Events::new();
    let watch = with_state(
        events.clone(),
        |events: Events, call: Call<Initialize>, next: Next<Initialize>| {
            let peer = call.peer().clone();
            tokio::spawn(async move {
                peer.closed().await;
                events.push("closed");
            });
            next.run(call)
        },
    );
    let url = serve(
        server()
            .receiving("watch", watch)
            .build()
            .unwrap()
            .http()
            .session_timeout(Duration::from_millis(1)),
    )
    .await;
    let response = post(&url, initialize("2025-11-25")).send().await.unwrap();
    assert_eq!(events.next().await, "closed");
    assert_eq!(ping(&url, response.headers()["mcp-session-id"].to_str().unwrap(), "").await, 404);
}

#[both_runtimes]
async fn a_client_whose_session_is_forgotten_starts_a_new_one() {
    let events = Events::new();
    let session = |(), cx: Context| async move {
        Ok(text(cx.http().unwrap().headers["mcp-session-id"].to_str().unwrap()))
    };
    let server = server()
        .on_named_request("session", session)
        .receiving("greetings", events.trace::<Initialize>("initialize"))
        .build()
        .unwrap();
    let url = serve(server.http()).await;
    let client = client()
        .revisions(..=Revision::V2025_11_25)
        .build()
        .unwrap()
        .connect(transport(&url))
        .await
        .unwrap();
    let session =
        async || client.call_named::<Text>("session", ()).await.unwrap().into_inner().text;

    let first = session().await;
    fetch(http_client().delete(&url).header("mcp-session-id", &first)).await;
    let (second, same) = tokio::join!(session(), session());
    assert!(second != first && second == same);
    assert_eq!(events.take().len(), 4, "one more handshake");

    client.close().await;
    assert_eq!(fetch(http_client().delete(&url).header("mcp-session-id", &second)).await.0, 404);
}

#[both_runtimes]
async fn a_server_calls_its_client_outside_any_request() {
    for way in Way::HANDSHAKE {
        let events = Events::new();
        let greet = with_state(events.clone(), |events: Events, (): (), cx: Context| async move {
            events.push(&cx.peer().call::<Echo>(text("welcome")).await?.text);
            Ok(())
        });
        let _client = way
            .connect(
                client().on_request::<Echo>(echo),
                &server().watch::<Initialized>(greet).build().unwrap(),
            )
            .await;
        assert_eq!(events.next().await, "welcome");
    }
}

#[both_runtimes]
async fn a_session_that_is_being_opened_is_not_the_one_to_go() {
    let url = serve(echo_server().build().unwrap().http().max_sessions(2)).await;
    let stale = open(&url, "ada").await;
    let opening = post(&url, initialize("2025-11-25")).bearer_auth("ada").send();
    let (first, second) = tokio::join!(opening, open(&url, "ada"));
    assert_eq!(
        ping(&url, first.unwrap().headers()["mcp-session-id"].to_str().unwrap(), "ada").await,
        200
    );
    assert_eq!((ping(&url, &second, "ada").await, ping(&url, &stale, "ada").await), (200, 404));
}

#[both_runtimes]
async fn a_refused_stream_is_opened_again_and_a_new_session_can_be_listened_to() {
    use axum::{extract::Request, http::StatusCode, response::IntoResponse};

    let (server, gets) = (echo_server().build().unwrap(), Events::new());
    let (seen, refusals) = (gets.clone(), std::sync::Arc::new(tokio::sync::Semaphore::new(1)));
    let limiter =
        axum::middleware::from_fn(move |request: Request, next: axum::middleware::Next| {
            let is_get = request.method() == "GET";
            let is_refused = is_get && refusals.forget_permits(1) == 1;
            is_get.then(|| seen.push(request.headers()["mcp-session-id"].to_str().unwrap()));
            async move {
                if is_refused {
                    StatusCode::TOO_MANY_REQUESTS.into_response()
                } else {
                    next.run(request).await
                }
            }
        });
    let url = mcp_extend_testkit::serve_router(
        axum::Router::new().fallback_service(server.http()).layer(limiter),
    )
    .await;
    let client = client()
        .revisions(..=Revision::V2025_11_25)
        .build()
        .unwrap()
        .connect(transport(&url))
        .await
        .unwrap();
    for _ in 0..2 {
        let mut changes = client.listen(json!({"toolsListChanged": true})).await.unwrap();
        server.notifier().publish::<ToolsChanged>(()).unwrap();
        assert!(changes.message().await.unwrap().is::<ToolsChanged>());
        fetch(http_client().delete(&url).header("mcp-session-id", gets.next().await)).await;
    }
}

#[both_runtimes]
async fn sessions_are_shared_out_and_the_abandoned_go_first() {
    let url = serve(echo_server().build().unwrap().http().max_sessions(4)).await;
    let (first, second, abandoned) =
        (open(&url, "ada").await, open(&url, "ada").await, open(&url, "ada").await);
    let _streams = [standalone(&url, &first).await, standalone(&url, &second).await];
    let bobs = open(&url, "bob").await;

    let cys = open(&url, "cy").await;
    assert_eq!(ping(&url, &abandoned, "ada").await, 404);
    // All of her own are in use, and she gets nobody else's.
    assert_eq!(fetch(post(&url, initialize("2025-11-25")).bearer_auth("ada")).await.0, 503);
    open(&url, "di").await;
    let mut adas = [ping(&url, &first, "ada").await, ping(&url, &second, "ada").await];
    adas.sort_unstable();
    assert_eq!(adas, [200, 404]);
    assert_eq!((ping(&url, &bobs, "bob").await, ping(&url, &cys, "cy").await), (200, 200));
}

#[both_runtimes]
async fn a_call_that_nobody_waits_for_does_not_keep_its_session() {
    let events = Events::new();
    let server = server().entry(hanging_tool(&events)).build().unwrap();
    let url = serve(server.http().max_sessions(1).keep_alive(Duration::from_millis(1))).await;
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "hang"}});
    drop(within(&url, &open(&url, "ada").await, "ada", call).send().await.unwrap());
    assert_eq!(events.next().await, "started");
    // It is refused until the server has seen the hang-up.
    let reopen = async { while fetch(post(&url, initialize("2025-11-25"))).await.0 == 503 {} };
    assert_eq!(tokio::join!(events.next(), reopen).0, "handler Some(Displaced)");
}
