//! Both eras on one engine, and how a client finds the right one.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

#[both_runtimes]
async fn a_client_finds_the_newest_version_in_common() {
    for newest in Revision::all() {
        let server = echo_server().revisions(..=newest).build().unwrap();
        for transport in [Transport::from(&server), transport(&serve(server.http()).await).into()] {
            let client = client().build().unwrap().connect(transport).await.unwrap();
            assert_eq!(client.revision(), newest);
            assert_eq!(first_text(&client.call_tool("echo", text("a")).await.unwrap()), "a");
        }
    }
}

#[both_runtimes]
async fn pinned_peers_without_a_version_in_common_say_so() {
    let (old, new) = (..=Revision::V2025_11_25, Revision::V2026_07_28..);
    let error = client()
        .revisions(old)
        .build()
        .unwrap()
        .connect(&server().revisions(new.clone()).build().unwrap())
        .await
        .unwrap_err();
    assert_eq!(error.to_string(), "Unsupported protocol version; supported: 2026-07-28 (-32022)");
    let error = client()
        .revisions(new)
        .build()
        .unwrap()
        .connect(&server().revisions(old).build().unwrap())
        .await
        .unwrap_err();
    assert_eq!(error.code(), code::UNSUPPORTED_VERSION);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_ignores_or_refuses_discovery_gets_the_handshake() {
    for refusal in [None, Some(-32601), Some(-32000)] {
        let (ours, theirs) = tokio::io::duplex(4096);
        tokio::spawn(async move {
            let mut lines = BufReader::new(theirs).lines();
            while let Some(line) = lines.next_line().await.unwrap() {
                let request: Value = serde_json::from_str(&line).unwrap();
                let result = json!({"protocolVersion": "2025-03-26", "capabilities": {}, "serverInfo": {"name": "old", "version": "1"}});
                let answer = match (request["method"].as_str().unwrap(), refusal) {
                    ("initialize", _) => {
                        json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
                    }
                    ("server/discover", Some(code)) => {
                        json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": ""}})
                    }
                    _ => json!("a line of junk"),
                };
                lines.get_mut().write_all(format!("{answer}\n").as_bytes()).await.unwrap();
            }
        });
        let (reader, writer) = tokio::io::split(ours);
        let client =
            client().build().unwrap().connect(Transport::io(reader, writer)).await.unwrap();
        assert_eq!(client.revision(), Revision::V2025_03_26);
    }
}

#[both_runtimes]
async fn one_connection_serves_both_eras_each_in_its_own_shape() {
    let server = echo_server().build().unwrap();
    let mut wire = Wire::new(&server);
    assert_eq!(
        ask(&mut wire, initialize("1999-01-01")).await["result"]["protocolVersion"],
        "2025-11-25"
    );
    assert_eq!(code_of(&ask(&mut wire, initialize("2025-11-25")).await), code::INVALID_REQUEST);

    let keys = |response: Payload| {
        response["result"].members().map(|(key, _)| key.into_owned()).collect::<Vec<_>>()
    };
    assert_eq!(
        keys(ask(&mut wire, json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})).await),
        ["tools"]
    );
    assert_eq!(
        keys(ask(&mut wire, request(2, "tools/list", json!({}))).await),
        ["tools", "resultType", "ttlMs", "cacheScope", "_meta"]
    );
    for method in ["ping", "initialize", "logging/setLevel", "resources/subscribe"] {
        assert_eq!(
            code_of(&ask(&mut wire, request(3, method, json!({}))).await),
            code::METHOD_NOT_FOUND
        );
    }
}

#[both_runtimes]
async fn an_unknown_version_is_refused_with_the_known_ones() {
    let line = request(1, "tools/list", json!({})).to_string().replace("2026-07-28", "2031-01-01");
    let response =
        ask(&mut Wire::new(&server().revisions(Revision::V2025_11_25..).build().unwrap()), line)
            .await;
    assert_eq!(
        response["error"]["data"],
        payload(json!({"supported": ["2026-07-28", "2025-11-25"], "requested": "2031-01-01"}))
    );
}

#[both_runtimes]
async fn an_extension_or_a_method_is_limited_to_some_versions() {
    let events = Events::new();
    let server = server()
        .on_named_request("old", echo)
        .rules("old", Rules::new().revisions(..=Revision::V2025_11_25))
        .extension_with("com.example/new", |setup| {
            setup
                .advertise(())
                .on_request::<Echo>(echo)
                .tool("echo", "", echo_tool)
                .receiving("trace", events.trace::<Echo>("layer"));
            setup.revisions(Revision::V2026_07_28..);
            Ok(())
        });
    let server = server.build().unwrap();
    for way in Way::ALL {
        let (client, is_old) = (way.connect(client(), &server).await, way.revision.has_handshake());
        assert_eq!(client.call_named::<Text>("old", text("")).await.is_ok(), is_old);
        assert_eq!(client.call::<Echo>(text("")).await.is_err(), is_old);
        assert_eq!(client.call_tool("echo", text("")).await.is_err(), is_old);
        assert_eq!(client.capabilities().members().len() == 0, is_old);
        assert_eq!(events.take().is_empty(), is_old);
    }
}

#[both_runtimes]
async fn a_refused_handshake_leaves_no_session() {
    let refuse = |_: Call<Initialize>, _: Next<Initialize>| async {
        tokio::task::yield_now().await;
        Err(Error::new(1, "no"))
    };
    let server = echo_server().receiving("refuse", refuse).build().unwrap();
    let mut wire = Wire::new(&server);
    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    assert_eq!(code_of(&ask(&mut wire, format!("{}\n{list}", initialize("2025-11-25"))).await), 1);
    assert_eq!(code_of(&wire.receive().await.unwrap()), code::INVALID_PARAMS);

    let response =
        post(&serve(server.http()).await, initialize("2025-11-25")).send().await.unwrap();
    assert!(!response.headers().contains_key("mcp-session-id"));
}

#[both_runtimes]
async fn only_a_session_on_2025_03_26_takes_a_batch() {
    let server = echo_server().build().unwrap();
    let url = serve(server.http()).await;
    let call = |id: i32| json!({"jsonrpc": "2.0", "id": id, "method": Echo::METHOD, "params": {"text": id.to_string()}});
    let note = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let batch = json!([note, call(1), 7, call(2)]);

    for version in ["2025-03-26", "2025-06-18"] {
        let mut wire = Wire::new(&server);
        ask(&mut wire, initialize(version)).await;
        let session =
            post(&url, initialize(version)).send().await.unwrap().headers()["mcp-session-id"]
                .clone();
        let posted =
            async |body: &Value| fetch(post(&url, body).header("mcp-session-id", &session)).await;
        for answers in [ask(&mut wire, &batch).await, posted(&batch).await.1] {
            if version == "2025-03-26" {
                let summary = answers.items().iter().map(|answer| {
                    format!(
                        "{} {} {}",
                        answer["id"], answer["result"]["text"], answer["error"]["code"]
                    )
                });
                assert_eq!(
                    summary.collect::<Vec<_>>(),
                    ["null null -32600", r#"1 "1" null"#, r#"2 "2" null"#]
                );
                assert_eq!(
                    (posted(&json!([note])).await.0, posted(&json!([])).await.0),
                    (202, 400)
                );
            } else {
                assert_eq!(code_of(&answers), code::INVALID_REQUEST);
            }
        }
    }
}
