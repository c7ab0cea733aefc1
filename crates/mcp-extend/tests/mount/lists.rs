//! One list from the application and its mounts, and calls that agree with it.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering},
};

use mcp_extend::{Client, Entry, Kind, Mount, Payload, Server, code};
use mcp_extend_testkit::{self as testkit, Way, both_runtimes};
use rmcp::{ErrorData, RoleServer, ServerHandler, model::*, service::RequestContext};
use serde_json::{Value, json};

use crate::{
    shop::{Shop, typed},
    support::{ask, mounting, run},
};

/// Lists its tools by hand, one on a page, and answers each with its own name.
#[derive(Clone, Default)]
struct Shelf {
    name: &'static str,
    tools: &'static [&'static str],
    /// The header that mirrors the argument `region`.
    header: Arc<Mutex<Option<&'static str>>>,
    has_get_tool: bool,
    is_broken: bool,
    is_unadvertised: bool,
}

impl Shelf {
    fn new(name: &'static str, tools: &'static [&'static str]) -> Self {
        Self { name, tools, ..Self::default() }
    }

    fn tool(&self, name: &str) -> Tool {
        let mut region = json!({"type": "string"});
        self.header.lock().unwrap().iter().for_each(|it| region["x-mcp-header"] = json!(it));
        let schema = json!({"type": "object", "properties": {"region": region}});
        typed(json!({"name": name, "description": self.name, "inputSchema": schema}))
    }
}

impl ServerHandler for Shelf {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(typed(if self.is_unadvertised {
            json!({})
        } else {
            json!({"tools": {}})
        }))
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        (self.has_get_tool && self.tools.contains(&name)).then(|| self.tool(name))
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if self.is_broken {
            return Err(ErrorData::internal_error("the index is down", None));
        }
        let place = request.and_then(|it| it.cursor).map_or(0, |cursor| cursor.parse().unwrap());
        let next = (place + 1 < self.tools.len()).then(|| (place + 1).to_string());
        Ok(typed(json!({"tools": [self.tool(self.tools[place])], "nextCursor": next})))
    }

    async fn call_tool(
        &self,
        _: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        Ok(CallToolResult::success(vec![ContentBlock::text(self.name)]).into())
    }
}

async fn listed(client: &Client, kind: Kind) -> Vec<String> {
    let entries = client.pages(kind.list_method(), kind.list_key()).await.unwrap();
    entries.iter().map(|entry| entry[kind.id_key()].as_str().unwrap().into()).collect()
}

fn application(name: &str) -> Entry {
    Entry::tool(name, |(), _| async { Ok("application".to_owned()) })
}

#[both_runtimes]
async fn pages_run_through_all_sources_and_the_first_claim_wins() {
    let server = testkit::server()
        .limits(|limits| limits.page_size = 1)
        .entry(application("a"))
        .entry(application("b"))
        .mount(Shelf::new("first", &["c", "b", "d"]))
        .mount(Shelf::new("second", &["d", "e"]));
    let server = server.build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        assert_eq!(listed(&client, Kind::Tool).await, ["a", "b", "c", "d", "e"]);
        for (tool, owner) in [("b", "application"), ("d", "first"), ("e", "second")] {
            assert_eq!(run(&client, tool, json!({})).await, owner);
        }
    }
}

#[both_runtimes]
async fn resources_and_prompts_are_listed_and_served_beside_the_applications() {
    let server = mounting(&Shop::default())
        .entry(Entry::text("app://about", "about", "ours"))
        .entry(Entry::prompt("thank", |(), _| async {
            Ok(vec![PromptMessage::new_text(Role::User, "Thanks")])
        }));
    let server = server.build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        assert_eq!(
            listed(&client, Kind::Resource).await,
            ["app://about", "shop://hats", "shop://shoes"]
        );
        assert_eq!(listed(&client, Kind::Prompt).await, ["thank", "greet"]);
        for (uri, text) in [("app://about", "ours"), ("shop://hats", "hats")] {
            let read = ask(&client, "resources/read", json!({"uri": uri})).await.unwrap();
            assert_eq!(read["contents"][0]["text"], text);
        }
        let prompt = client.get_prompt("greet", json!({"text": "Ann"})).await.unwrap();
        assert_eq!(prompt.payload()["messages"][0]["content"]["text"], "Hello, Ann");
    }
}

/// There is no runtime here, as there need be none where a server is built.
#[test]
fn a_tool_that_is_claimed_twice_fails_the_build() {
    let error =
        mounting(&Shop::default()).entry(application("echo")).build().unwrap_err().to_string();
    assert!(error.contains("`echo`") && error.contains("Shop"), "{error}");
}

#[both_runtimes]
async fn a_list_that_needs_a_caller_does_not_stop_the_build_and_routes_each_caller_apart() {
    struct Personal;

    impl ServerHandler for Personal {
        fn get_info(&self) -> ServerConfig {
            ServerConfig::new(typed(json!({"tools": {}})))
        }

        async fn list_tools(
            &self,
            _: Option<PaginatedRequestParams>,
            cx: RequestContext<RoleServer>,
        ) -> Result<ListToolsResult, ErrorData> {
            let ours = cx.extensions.get::<mcp_extend::Context>().expect("there is a caller");
            let tool = Shelf::default().tool(ours.caller().unwrap().id());
            Ok(ListToolsResult::with_all_items(vec![tool]))
        }

        async fn call_tool(
            &self,
            request: CallToolRequestParams,
            cx: RequestContext<RoleServer>,
        ) -> Result<CallToolResponse, ErrorData> {
            Shelf::new("personal", &[]).call_tool(request, cx).await
        }
    }

    let server = testkit::server().mount(Personal).mount(Shelf::new("common", &["ann"]));
    let server = server.build().unwrap();
    for way in Way::ALL {
        for (caller, owner) in [("ann", "personal"), ("bob", "common")] {
            let client = way.connect_as(caller, testkit::client(), &server).await;
            assert_eq!(run(&client, "ann", json!({})).await, owner);
        }
    }
}

#[both_runtimes]
async fn a_dynamic_mount_gives_way_to_a_registered_tool() {
    let server = testkit::server().mount(Mount::new(Shop::default()).dynamic());
    let server = server.entry(application("echo")).build().unwrap();
    let client = Way::ALL[0].connect(testkit::client(), &server).await;
    assert_eq!(run(&client, "echo", json!({})).await, "application");
}

#[both_runtimes]
async fn tools_that_a_handler_forgot_to_advertise_are_served() {
    let shelf = Shelf { is_unadvertised: true, ..Shelf::new("shy", &["a"]) };
    let server = testkit::server().mount(shelf).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        assert_eq!(run(&client, "a", json!({})).await, "shy");
    }
}

#[both_runtimes]
async fn a_handler_whose_listing_fails_can_still_be_called() {
    let first = Shelf { is_broken: true, has_get_tool: true, ..Shelf::new("first", &["a"]) };
    let last = Shelf { is_broken: true, ..Shelf::new("last", &["b"]) };
    let server = testkit::server().mount(first).mount(last).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        assert_eq!(client.list_tools().await.unwrap_err().message(), "the index is down");
        assert_eq!(run(&client, "a", json!({})).await, "first");
        assert_eq!(run(&client, "b", json!({})).await, "last");
    }
}

/// The error code for a call with the argument `region` and this header.
async fn post(url: &str, header: &str) -> Option<i64> {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "a", "arguments": {"region": "north"}, "_meta": meta});
    let body: Value = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let request = testkit::http_client()
        .post(url)
        .header("content-type", "application/json")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", "a")
        .header(header, "north");
    let answer = request.body(body.to_string()).send().await.unwrap().text().await.unwrap();
    Payload::parse(&answer).unwrap()["error"]["code"].as_i64()
}

#[both_runtimes]
async fn headers_are_checked_against_the_schema_of_the_moment() {
    let shelf = Shelf { has_get_tool: true, ..Shelf::new("shelf", &["a"]) };
    let server: Server = testkit::server().mount(shelf.clone()).build().unwrap();
    let url = testkit::serve(server.http()).await;
    for (right, wrong) in [("Region", "Zone"), ("Zone", "Region")] {
        *shelf.header.lock().unwrap() = Some(right);
        assert_eq!(post(&url, &format!("mcp-param-{right}")).await, None);
        let mismatch = Some(code::HEADER_MISMATCH.into());
        assert_eq!(post(&url, &format!("mcp-param-{wrong}")).await, mismatch);
    }
}

/// Advertises nothing, awaits in every method, and needs HTTP parts to list.
#[derive(Clone, Default)]
struct Modest(Arc<AtomicUsize>);

impl ServerHandler for Modest {
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        cx: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.0.fetch_add(1, Ordering::Relaxed);
        cx.extensions.get::<http::request::Parts>().expect("it is served over HTTP");
        tokio::task::yield_now().await;
        Ok(ListToolsResult::with_all_items(vec![Shelf::default().tool("a")]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        cx: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        Shelf::new("modest", &[]).call_tool(request, cx).await
    }

    async fn complete(
        &self,
        _: CompleteRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CompleteResult, ErrorData> {
        Ok(typed(json!({"completion": {"values": ["north"]}})))
    }
}

#[both_runtimes]
async fn a_handler_serves_what_it_does_not_advertise_and_lists_only_when_asked() {
    for way in [Way::STATELESS[1], Way::HANDSHAKE[1]] {
        let handler = Modest::default();
        let server =
            testkit::server().entry(application("own")).mount(handler.clone()).build().unwrap();
        let client = way.connect(testkit::client(), &server).await;
        assert_eq!(run(&client, "a", json!({})).await, "modest");
        assert_eq!(handler.0.load(Ordering::Relaxed), 0);
        assert_eq!(listed(&client, Kind::Tool).await, ["own", "a"]);
        assert_eq!(handler.0.load(Ordering::Relaxed), 1);
        let values = client.complete(Reference::for_prompt("any"), "region", "").await.unwrap();
        assert_eq!(values.completion.values, ["north"]);
    }
}

#[both_runtimes]
async fn a_factory_makes_one_instance_for_a_stateless_call() {
    let made = Arc::new(AtomicUsize::new(0));
    let count = made.clone();
    let factory = move || {
        count.fetch_add(1, Ordering::Relaxed);
        Shelf { has_get_tool: true, ..Shelf::new("shelf", &["a"]) }
    };
    let url = testkit::serve(testkit::server().mount(factory).build().unwrap().http()).await;
    assert_eq!(made.load(Ordering::Relaxed), 1, "`build` reads the capabilities of one");
    assert_eq!(post(&url, "x-other").await, None);
    assert_eq!(made.load(Ordering::Relaxed), 2);
}
