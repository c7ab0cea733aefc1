use std::time::Duration;

use axum::http::HeaderMap;
use mcp_extend::{Builder, Call, Client, Error, Message, Payload, Server};
use mcp_extend_middleware::cache::Cache;

use crate::support::*;

/// Each read has a new number for its text, and the hints that its URI names.
fn numbered() -> Builder<Server> {
    let reads = Counter::default();
    server().mount(Upstream(move |call: &Call| {
        if call.method() != "resources/read" {
            return Ok(Value::Null);
        }
        let (uri, number) = (call.params()["uri"].as_str().unwrap(), reads.next());
        let mut result =
            json!({"contents": [{"uri": uri, "text": number.to_string()}], "odd": [null]});
        match &*uri {
            "n:flaky" if number == 1 => return Err(Error::new(7, "not yet")),
            "n:bare" => return Ok(result),
            "n:public" => result["cacheScope"] = "public".into(),
            "n:racing" => call.notifier().resource_updated(&uri),
            _ => {}
        }
        result["ttlMs"] = 60_000.into();
        Ok(result)
    }))
}

async fn number(client: &Client, uri: &str) -> String {
    column(&read(client, uri).await.unwrap()["contents"], "text").concat()
}

#[tokio::test]
async fn nothing_crosses_callers_no_error_is_kept_and_no_field_is_lost() {
    for way in Way::ALL {
        let server = numbered().extension(Cache::new()).build().unwrap();
        let ann = way.connect_as("ann", client(), &server).await;
        let bob = way.connect_as("bob", client(), &server).await;
        read(&ann, "n:flaky").await.unwrap_err();
        assert_eq!([number(&ann, "n:flaky").await, number(&ann, "n:flaky").await], ["2", "2"]);
        assert_eq!(number(&bob, "n:flaky").await, "3");
        assert_eq!(read(&ann, "n:flaky").await.unwrap()["odd"].to_json(), "[null]");
        assert_ne!(number(&ann, "n:bare").await, number(&ann, "n:bare").await);
    }
}

#[tokio::test]
async fn whatever_may_select_a_result_is_in_the_key() {
    let plain = numbered().build().unwrap();
    let caching = numbered().extension(Cache::new()).build().unwrap();
    for (client, server) in [(client().extension(Cache::new()), plain), (client(), caching)] {
        let client = Way::STATELESS[1].connect_as("ann", client, &server).await;
        let header: HeaderMap =
            HeaderMap::from_iter([("mcp-server-variant".parse().unwrap(), 1.into())]);
        let round = json!({"uri": "n:a", "requestState": "s"});
        let request = || client.call_named::<Payload>("resources/read", json!({"uri": "n:a"}));
        for (request, expected) in [
            (request(), "1"),
            (request().progress(true).meta("traceparent", "x"), "1"),
            (request().meta("io.modelcontextprotocol/server-variant", "b"), "2"),
            (request().extension(header), "3"),
            (request().capabilities(json!({"roots": {}}).into()), "4"),
            (client.call_named("resources/read", &round), "5"),
            (client.call_named("resources/read", &round), "6"),
        ] {
            assert_eq!(request.await.unwrap()["contents"][0]["text"], expected);
        }
    }
}

#[tokio::test]
async fn anonymous_http_callers_share_only_what_is_public() {
    let server = numbered().extension(Cache::new()).build().unwrap();
    let client = Way::STATELESS[1].connect(client(), &server).await;
    assert_ne!(number(&client, "n:a").await, number(&client, "n:a").await);
    assert_eq!(number(&client, "n:public").await, number(&client, "n:public").await);
}

#[tokio::test]
async fn one_connector_keeps_its_servers_apart() {
    let connector = client().extension(Cache::new()).build().unwrap();
    let server = numbered().build().unwrap();
    for expected in ["1", "2"] {
        assert_eq!(number(&connector.connect(&server).await.unwrap(), "n:a").await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn an_entry_ages_and_expires() {
    let client = PIPE.connect(client().extension(Cache::new()), &numbered().build().unwrap()).await;
    number(&client, "n:a").await;
    tokio::time::advance(Duration::from_secs(59)).await;
    assert_eq!(read(&client, "n:a").await.unwrap()["ttlMs"].as_i64(), Some(1000));
    tokio::time::advance(Duration::from_secs(1)).await;
    assert_eq!(number(&client, "n:a").await, "2");
}

#[tokio::test]
async fn a_change_reaches_a_listening_client() {
    for way in Way::ALL {
        let server = numbered().build().unwrap();
        let cache = Cache::new().default_ttl(Duration::from_secs(60));
        let client = way.connect(client().extension(cache), &server).await;
        let mut changes = client.listen(json!({"resourcesListChanged": true})).await.unwrap();
        assert_eq!([number(&client, "n:a").await, number(&client, "n:a").await], ["1", "1"]);
        server.notifier().publish::<mcp_extend::method::ResourcesChanged>(()).unwrap();
        changes.message().await.unwrap();
        assert_eq!(number(&client, "n:a").await, "2");
    }
}

#[tokio::test]
async fn a_server_sees_changes_that_nobody_listens_for_even_during_a_call() {
    let server = numbered().extension(Cache::new()).build().unwrap();
    let client = PIPE.connect(client(), &server).await;
    number(&client, "n:a").await;
    let update = Message::named("notifications/resources/updated", json!({"uri": "n:a"}));
    server.notifier().deliver(&update.unwrap());
    assert_eq!(number(&client, "n:a").await, "2");
    assert_ne!(number(&client, "n:racing").await, number(&client, "n:racing").await);
}

#[tokio::test]
async fn the_least_recently_used_makes_room() {
    let cache = Cache::new().max_bytes(4096);
    let client = PIPE.connect(client().extension(cache), &numbered().build().unwrap()).await;
    assert_eq!([number(&client, "n:a").await, number(&client, "n:a").await], ["1", "1"]);
    for other in 0..300 {
        number(&client, &format!("n:{other}")).await;
    }
    assert_eq!(number(&client, "n:a").await, "302");
}

#[tokio::test]
async fn a_request_for_input_is_not_kept() {
    let rounds = Counter::default();
    let server = server().extension(Cache::new()).mount(Upstream(move |call: &Call| {
        let state = (call.method() == "resources/read").then(|| rounds.next().to_string());
        Ok(state.map_or(
            Value::Null,
            |state| json!({"resultType": "input_required", "requestState": state, "ttlMs": 60_000}),
        ))
    }));
    let client = PIPE.connect(client(), &server.build().unwrap()).await;
    for state in ["1", "2"] {
        assert_eq!(
            client.read_resource("n:a").single_round().await.unwrap()["requestState"],
            state
        );
    }
}

#[tokio::test]
async fn a_change_on_a_shared_upstream_reaches_every_callers_entries() {
    let origin = numbered().tool("write", "", |(), cx: mcp_extend::Context| async move {
        cx.notifier().resource_updated("n:a");
        Ok(String::new())
    });
    let origin = origin.build().unwrap();
    let upstream = mcp_extend::Upstream::builder(move || mcp_extend::Transport::from(&origin))
        .connect()
        .await
        .unwrap();
    let proxy = server().extension(Cache::new()).mount(upstream).build().unwrap();
    let ann = Way::STATELESS[1].connect_as("ann", client(), &proxy).await;
    let bob = Way::STATELESS[1].connect_as("bob", client(), &proxy).await;
    let mut changes = bob.listen(json!({"resourceSubscriptions": ["n:a"]})).await.unwrap();
    assert_eq!([number(&ann, "n:a").await, number(&ann, "n:a").await], ["1", "1"]);
    call(&ann, "write").await.unwrap();
    changes.message().await.unwrap();
    assert_eq!(number(&ann, "n:a").await, "2");
}

#[tokio::test]
async fn a_change_that_an_upstream_announces_to_nobody_is_heard() {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

    // Unlike our own server, it announces a change although no stream is listening.
    async fn announcing(stream: tokio::io::DuplexStream) {
        let (reader, mut writer) = tokio::io::split(stream);
        let (mut lines, mut version) = (BufReader::new(reader).lines(), 1);
        while let Ok(Some(line)) = lines.next_line().await {
            let request: Value = serde_json::from_str(&line).unwrap();
            let mut output = String::new();
            let (key, answer) = match request["method"].as_str().unwrap() {
                "server/discover" => (
                    "result",
                    json!({"supportedVersions": ["2026-07-28"], "capabilities": {"resources": {}}}),
                ),
                "resources/read" => (
                    "result",
                    json!({"contents": [{"uri": "n:a", "text": version.to_string()}], "ttlMs": 600_000}),
                ),
                "x/write" => {
                    version += 1;
                    let method = "notifications/resources/updated";
                    output = format!(
                        "{}\n",
                        json!({"jsonrpc": "2.0", "method": method, "params": {"uri": "n:a"}})
                    );
                    ("result", json!({}))
                }
                _ => ("error", json!({"code": -32601, "message": "Unknown"})),
            };
            output += &format!("{}\n", json!({"jsonrpc": "2.0", "id": request["id"], key: answer}));
            let _ = writer.write_all(output.as_bytes()).await;
        }
    }
    let upstream = mcp_extend::Upstream::builder(|| {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        tokio::spawn(announcing(theirs));
        let (reader, writer) = tokio::io::split(ours);
        mcp_extend::Transport::io(reader, writer)
    });
    let proxy = server().extension(Cache::new()).mount(upstream.connect().await.unwrap());
    let ann = Way::STATELESS[1].connect_as("ann", client(), &proxy.build().unwrap()).await;
    assert_eq!(number(&ann, "n:a").await, "1");
    ask(&ann, "x/write", json!({})).await.unwrap();
    assert_eq!(number(&ann, "n:a").await, "2");
}

#[tokio::test]
async fn a_token_with_fewer_scopes_is_not_served_what_another_read() {
    struct ScopeIsToken;

    impl mcp_extend::http::Authenticator for ScopeIsToken {
        async fn authenticate(
            &self,
            request: &axum::http::request::Parts,
        ) -> Result<mcp_extend::Caller, Error> {
            let token = request.headers["authorization"].to_str().unwrap();
            Ok(mcp_extend::Caller::new("ann").with_scopes([token.trim_start_matches("Bearer ")]))
        }
    }
    let server = numbered().extension(Cache::new()).authenticator(ScopeIsToken).build().unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let service = server.http();
    tokio::spawn(async move { service.serve(listener).await });
    for (token, expected) in [("admin", "1"), ("guest", "2"), ("admin", "1")] {
        let transport = mcp_extend_testkit::transport(&url).bearer(token);
        let client = client().build().unwrap().connect(transport).await.unwrap();
        assert_eq!(number(&client, "n:a").await, expected);
    }
}
