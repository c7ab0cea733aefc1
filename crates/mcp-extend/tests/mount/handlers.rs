//! What a handler is given.

use std::{borrow::Cow, time::Duration};

use mcp_extend::{
    Call, Context, Error, Message, Mount, Next, Payload, Requirement, Revision, Server, code,
    method::{CallTool, RootsChanged},
};
use mcp_extend_testkit::{self as testkit, Way, both_runtimes};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, model::*, service::RequestContext, tool, tool_handler,
    tool_router,
};
use serde_json::json;

use crate::{
    shop::{Shop, typed},
    support::{Events, ask, mounting, open, run, soon, text},
};

#[both_runtimes]
async fn capabilities_and_instructions_join_those_of_the_application() {
    let server = mounting(&Shop::default()).instructions("Be kind.").extension_with(
        "com.example/needy",
        |setup| {
            setup.advertise(()).require(Requirement::resources());
            Ok(())
        },
    );
    let server = server.build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        assert_eq!(client.greeting()["instructions"], "Be kind.\n\nAsk for sizes.");
        assert_eq!(
            client.capabilities()["experimental"]["com.example/old"]["on"].as_bool(),
            Some(true)
        );
        assert!(client.extension("com.example/needy").is_some());
        assert!(client.extension("io.modelcontextprotocol/tasks").is_some());
    }
}

#[both_runtimes]
async fn the_builder_names_the_server_and_can_take_the_handlers_info() {
    let shop = Shop::default();
    let named = || Server::builder("outer", "2").mount(shop.clone());
    for (server, name) in
        [(named(), "outer"), (named().info(shop.get_info().server_info), "test-server")]
    {
        let server = server.build().unwrap();
        for way in Way::ALL {
            assert_eq!(way.connect(testkit::client(), &server).await.info()["name"], name);
        }
    }
}

#[both_runtimes]
async fn what_the_handler_advertises_and_leaves_to_its_defaults_is_served_for_it() {
    struct Plain;

    impl ServerHandler for Plain {
        fn get_info(&self) -> ServerConfig {
            ServerConfig::new(typed(json!({"logging": {}, "tools": {"listChanged": true}})))
        }
    }

    let server = testkit::server().mount(Plain).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        let filter = json!({"toolsListChanged": true, "promptsListChanged": true});
        let changes = soon(client.listen(filter)).await.unwrap();
        assert_eq!(changes.accepted().to_json(), r#"{"toolsListChanged":true}"#);
        if way.revision.has_handshake() {
            ask(&client, "logging/setLevel", json!({"level": "error"})).await.unwrap();
        }
    }
}

#[both_runtimes]
async fn the_context_has_the_callers_version_capabilities_meta_and_http_parts() {
    let server = mounting(&Shop::default()).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client().capability("roots", ()), &server).await;
        let params = json!({"name": "inspect", "_meta": {"com.example/k": [1]}});
        let seen =
            Payload::parse(&text(&ask(&client, "tools/call", params).await.unwrap())).unwrap();
        assert_eq!(seen["version"], way.revision.as_str());
        assert_eq!(seen["client"], "test-client");
        assert!(seen["capabilities"]["roots"].is_object());
        assert_eq!(seen["meta"]["com.example/k"].to_json(), "[1]");
        assert_eq!(seen["path"].as_str().as_deref(), way.http.then_some("/mcp"));
    }
}

#[both_runtimes]
async fn the_context_holds_ours_with_the_caller_and_what_layers_left() {
    struct Desk;

    #[tool_router]
    impl Desk {
        #[tool(description = "Tells who is calling")]
        async fn who(&self, cx: RequestContext<RoleServer>) -> String {
            let ours = cx.extensions.get::<Context>().unwrap();
            format!("{} {}", ours.caller().unwrap().id(), ours.extensions().get::<u8>().unwrap())
        }
    }

    #[tool_handler]
    impl ServerHandler for Desk {}

    let server = testkit::server().mount(Desk).receiving("tier", |mut call: Call, next: Next| {
        call.extensions_mut().insert(3_u8);
        next.run(call)
    });
    let server = server.build().unwrap();
    for way in Way::ALL {
        let client = way.connect_as("ann", testkit::client(), &server).await;
        assert_eq!(run(&client, "who", json!({})).await, "ann 3");
    }
}

#[both_runtimes]
async fn an_input_round_keeps_its_state_and_also_serves_a_handshake_client() {
    let server = mounting(&Shop::default()).build().unwrap();
    for way in Way::ALL {
        let client = testkit::client().on_elicitation(|_, _| async {
            Ok(typed(json!({"action": "accept", "content": {"size": "M"}})))
        });
        let client = way.connect(client, &server).await;
        assert_eq!(run(&client, "order", json!({})).await, r#"my "state" "M""#);
        if !way.revision.has_handshake() {
            let first = client.call_tool("order", ()).single_round().await.unwrap();
            assert_eq!(first["requestState"], r#"my "state""#);
        }
    }
}

#[both_runtimes]
async fn a_cancelled_handler_rolls_back() {
    for way in Way::ALL {
        let (shop, client) = open(way).await;
        tokio::select! {
            _ = client.call_tool("wait", ()).into_future() => panic!("it ended by itself"),
            event = shop.events.next() => assert_eq!(event, "waiting"),
        }
        assert_eq!(shop.events.next().await, "rolled back");
    }
}

#[tokio::test(start_paused = true)]
async fn shutdown_waits_for_the_rollback() {
    let shop = Shop::default();
    let server = mounting(&shop).build().unwrap();
    let client = Way::STATELESS[0].connect(testkit::client(), &server).await;
    tokio::spawn(client.call_tool("wait", ()).into_future());
    assert_eq!(shop.events.next().await, "waiting");
    server.shutdown().await;
    assert_eq!(shop.events.so_far(), ["rolled back"]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_ignores_cancellation_is_dropped_after_the_grace() {
    struct Deaf(Events);

    impl Drop for Deaf {
        fn drop(&mut self) {
            self.0.push("dropped");
        }
    }

    impl ServerHandler for Deaf {
        async fn on_custom_request(
            &self,
            _: CustomRequest,
            _: RequestContext<RoleServer>,
        ) -> Result<CustomResult, ErrorData> {
            let _held = Deaf(self.0.clone());
            std::future::pending().await
        }
    }

    let (events, grace) = (Events::default(), Duration::from_secs(3));
    let server = testkit::server().mount(Deaf(events.clone()));
    let server = server.limits(|limits| limits.shutdown_grace = grace).build().unwrap();
    let client = Way::STATELESS[0].connect(testkit::client(), &server).await;
    let call = client.call_named::<()>("com.example/hang", ()).timeout(Duration::from_secs(1));
    call.await.unwrap_err();

    let cancelled = tokio::time::Instant::now();
    assert_eq!(events.next().await, "dropped");
    assert_eq!(cancelled.elapsed().as_secs(), grace.as_secs());
}

#[both_runtimes]
async fn a_panic_fails_its_own_call_and_tells_nothing() {
    for way in Way::ALL {
        let (_, client) = open(way).await;
        let error = client.call_tool("crash", ()).await.unwrap_err();
        assert_eq!((error.code(), &*error.message()), (code::INTERNAL_ERROR, "Internal error"));
        assert_eq!(run(&client, "echo", json!({"text": "still here"})).await, "still here");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn notifications_reach_their_callbacks_in_order() {
    for way in Way::ALL {
        let (shop, client) = open(way).await;
        for n in 0..50 {
            client
                .send(Message::named("com.example/tick", json!({"n": n})).unwrap())
                .await
                .unwrap();
        }
        for n in 0..50 {
            assert_eq!(shop.events.next().await, format!("com.example/tick {n}"));
        }
    }
}

#[both_runtimes]
async fn a_callback_may_call_the_client_and_never_return() {
    for way in Way::HANDSHAKE {
        let shop = Shop::default();
        let client = testkit::client()
            .on_roots(|(), _| async { Ok(typed(json!({"roots": [{"uri": "file:///a"}]}))) });
        let client = way.connect(client, &mounting(&shop).build().unwrap()).await;
        client.notify::<RootsChanged>(()).await.unwrap();
        assert_eq!(shop.events.next().await, "root file:///a");
        client.send(Message::named("com.example/tick", json!({"n": 1})).unwrap()).await.unwrap();
        assert_eq!(shop.events.next().await, "com.example/tick 1");
    }
}

#[both_runtimes]
async fn a_custom_method_reaches_the_mount_that_knows_it() {
    struct Idle;
    impl ServerHandler for Idle {}

    let server = testkit::server().mount(Idle).mount(Shop::default()).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        let found = ask(&client, "com.example/search", json!({"q": "hat"})).await.unwrap();
        assert_eq!(found["q"], "hat");
        let unknown = ask(&client, "com.example/other", json!({})).await.unwrap_err();
        assert_eq!(unknown.code(), code::METHOD_NOT_FOUND);
    }
}

#[test]
fn a_declared_method_or_an_advertised_extension_cannot_be_claimed_again() {
    let error = testkit::server()
        .mount(Mount::new(Shop::default()).name("shop").methods(["com.example/search"]))
        .on_named_request("com.example/search", |(), _| async { Ok(()) })
        .extension_with("io.modelcontextprotocol/tasks", |_| Ok(()))
        .build()
        .unwrap_err();
    assert_eq!(error.problems().len(), 2);
    for part in ["`com.example/search`", "`io.modelcontextprotocol/tasks`", "`shop`"] {
        assert!(error.to_string().contains(part), "{error}");
    }
}

#[both_runtimes]
async fn a_subrequest_has_the_id_and_meta_of_the_outer_request() {
    async fn relay((): (), cx: Context) -> Result<Payload, Error> {
        let call = cx.subrequest("tools/call", json!({"name": "inspect"}).into());
        let seen = Payload::parse(&text(&*cx.dispatch(call).await?))?;
        let tools = cx.list(mcp_extend::Kind::Tool).await?;
        Ok(seen.with("outer", cx.id().unwrap()).with("tools", tools))
    }

    let server = mounting(&Shop::default()).on_named_request("com.example/relay", relay);
    let server = server.build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        let seen =
            ask(&client, "com.example/relay", json!({"_meta": {"a.b/c": "d"}})).await.unwrap();
        assert_eq!(seen["id"], seen["outer"]);
        assert_eq!(seen["meta"]["a.b/c"], "d");
        assert!(seen["tools"].items().iter().any(|tool| tool["name"] == "echo"));
    }
}

#[both_runtimes]
async fn a_handler_works_inside_a_nested_server() {
    let inner = mounting(&Shop::default()).receiving(
        "shout",
        |mut call: Call<CallTool>, next: Next<CallTool>| {
            call.params_mut().entry("arguments").set("text", "LOUD");
            next.run(call)
        },
    );
    let server = testkit::server().mount(inner.build().unwrap()).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        let mut stream = client.call_tool("work", json!({"text": "quiet"})).stream();
        assert_eq!(soon(stream.message()).await.unwrap().params()["message"], "LOUD");
        assert_eq!(text(stream.finish().await.unwrap().payload()), "LOUD");
    }
}

/// Speaks two versions, and has its own word on who may come in.
struct Picky;

impl Picky {
    fn welcome(&self, name: &str) -> Result<ServerConfig, ErrorData> {
        if name != "test-client" {
            return Err(ErrorData::new(ErrorCode(4003), "Not you", None));
        }
        let capabilities = typed(json!({"experimental": {"vip": {}}}));
        Ok(ServerConfig::new(capabilities).with_instructions(format!("Welcome, {name}")))
    }
}

impl ServerHandler for Picky {
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        vec![ProtocolVersion::V_2025_11_25, ProtocolVersion::V_2026_07_28].into()
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        self.welcome(&request.client_info.name)
    }

    async fn discover(&self, cx: RequestContext<RoleServer>) -> Result<DiscoverResult, ErrorData> {
        let info = self.welcome(&cx.client_info().unwrap().name)?;
        Ok(DiscoverResult::from_server_info(self.supported_protocol_versions().into(), info))
    }
}

#[both_runtimes]
async fn overrides_of_the_greeting_and_of_the_versions_count() {
    let server: Server = testkit::server().mount(Picky).build().unwrap();
    let revisions: Vec<_> = server.config().revisions().collect();
    assert_eq!(revisions, [Revision::V2026_07_28, Revision::V2025_11_25]);

    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        assert_eq!(client.greeting()["instructions"], "Welcome, test-client");
        assert!(client.capabilities()["experimental"]["vip"].is_object());

        let other =
            mcp_extend::Client::builder("other", "1").revisions(way.revision..=way.revision);
        assert_eq!(other.build().unwrap().connect(&server).await.unwrap_err().code(), 4003);
    }
}

#[both_runtimes]
async fn a_ping_reaches_the_handler() {
    struct Unwell;

    impl ServerHandler for Unwell {
        async fn ping(&self, _: RequestContext<RoleServer>) -> Result<(), ErrorData> {
            Err(ErrorData::internal_error("the database is down", None))
        }
    }

    let server = testkit::server().mount(Unwell).build().unwrap();
    for way in Way::HANDSHAKE {
        let client = way.connect(testkit::client(), &server).await;
        assert_eq!(client.ping().await.unwrap_err().message(), "the database is down");
    }
}
