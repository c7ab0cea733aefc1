//! Several sources behind one list.

use crate::support::*;

/// A server with these tools, two to a page, each of which answers with the server's name.
fn source(name: &'static str, tools: &[&str]) -> Server {
    let tools =
        tools.iter().map(|tool| Entry::tool(tool, move |(), _| async move { Ok(name.to_owned()) }));
    let resource = Entry::text(&format!("{name}://file"), "file", name);
    tools
        .fold(Server::builder(name, "1"), Builder::entry)
        .entry(resource)
        .instructions(name)
        .limits(|limits| limits.page_size = 2)
        .build()
        .unwrap()
}

/// Hides what it has from `build()`, as a dynamic list does.
struct Opaque(Server);

impl Provider for Opaque {
    fn manifest(&self, revision: Revision) -> Option<Manifest> {
        self.0
            .manifest(revision)
            .map(|manifest| Manifest::new(manifest.name, manifest.capabilities))
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        self.0.call(call).await
    }
}

#[tokio::test]
async fn lists_are_joined_and_the_first_claimant_wins_in_lists_and_calls() {
    let (log, _guard) = capture_log();
    let server = server()
        .instructions("own")
        .mount(Opaque(source("one", &["a", "b", "own", "c", "both"])))
        .mount(Opaque(source("two", &["d", "e", "both", "f"])))
        .tool("own", "", |(), _| async { Ok("own".to_owned()) })
        .build()
        .unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        let tools = client.list_tools().await.unwrap();
        assert_eq!(
            tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>(),
            ["own", "a", "b", "c", "both", "d", "e", "f"]
        );
        for (tool, owner) in [("own", "own"), ("both", "one"), ("c", "one"), ("f", "two")] {
            assert_eq!(first_text(&client.call_tool(tool, ()).await.unwrap()), owner);
        }
        assert_eq!(
            client.read_resource("two://file").await.unwrap().payload()["contents"][0]["text"],
            "two"
        );
        assert_eq!(
            client
                .call_named::<()>("tools/list", json!({"cursor": "junk"}))
                .await
                .unwrap_err()
                .code(),
            code::INVALID_PARAMS
        );
        assert_eq!(client.greeting()["instructions"], "own\n\none\n\ntwo");
    }
    assert!(
        log().contains(r#"the tool "own" is claimed by the application and by the mounted `one`"#)
    );
    assert!(
        log().contains(
            r#"the tool "both" is claimed by the mounted `one` and by the mounted `two`"#
        )
    );
}

#[test]
fn what_a_mount_declares_is_checked_at_build() {
    let advertise = |setup: &mut Setup<Server>| {
        setup.advertise(());
        Ok(())
    };
    let inner = echo_server().extension_with("com.example/a", advertise).build().unwrap();
    let error = echo_server()
        .extension_with("com.example/a", advertise)
        .mount(inner.clone())
        .build()
        .unwrap_err();
    assert!(
        matches!(
            error.problems(),
            [
                Problem::DuplicateEntry { .. },
                Problem::DuplicateMethod { .. },
                Problem::AlreadyMounted { .. }
            ]
        ),
        "{error}"
    );

    let needy = |setup: &mut Setup<Server>| {
        setup.require(Requirement::tools()).require(Requirement::extension("com.example/a"));
        Ok(())
    };
    server().extension_with("com.example/b", needy).mount(inner).build().unwrap();
}

#[both_runtimes]
async fn a_mounts_changes_reach_listeners_once_beside_the_servers_own() {
    let inner = source("inner", &["a"]);
    let server =
        server().entry(Entry::text("own://file", "file", "")).mount(inner.clone()).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        let mut changes = client
            .listen(json!({"resourceSubscriptions": ["inner://file", "own://file"]}))
            .await
            .unwrap();
        for (source, uri) in
            [(&inner, "inner://file"), (&server, "own://file"), (&inner, "inner://file")]
        {
            source.notifier().resource_updated(uri);
            assert_eq!(changes.message().await.unwrap().params()["uri"], uri);
        }
    }
}

/// Its one tool mirrors an argument, and it lists it only for a call that has passed the chain.
struct Guarded;

#[derive(Clone)]
struct Admitted;

impl Provider for Guarded {
    fn manifest(&self, _: Revision) -> Option<Manifest> {
        Some(Manifest::new("guarded", json!({"tools": {}})))
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        let schema = json!({"type": "object", "properties": {"text": {"type": "string", "x-mcp-header": "Text"}}});
        match (call.method(), call.extensions().get::<Admitted>()) {
            ("tools/list" | "tools/call", None) => panic!("no layer has run"),
            ("tools/list", _) => Reply::new(
                json!({"tools": [{"name": "t", "inputSchema": schema}], "cacheScope": "private"}),
            ),
            ("tools/call", _) => Reply::new(json!({"content": []})),
            (other, _) => Err(Error::method_not_found(other)),
        }
    }
}

fn guarded() -> Builder<Server> {
    server().mount(Guarded).receiving("admit", |mut call: Call, next: Next| {
        call.extensions_mut().insert(Admitted);
        if call.is::<CallTool>() {
            call.params_mut().entry("arguments").set("text", "rewritten");
        }
        next.run(call)
    })
}

#[both_runtimes]
async fn a_providers_headers_are_checked_behind_the_chain_against_what_was_sent() {
    let url = serve(guarded().build().unwrap().http()).await;
    let call = request(1, "tools/call", json!({"name": "t", "arguments": {"text": "a"}}));
    for (header, status) in [("a", 200), ("rewritten", 400)] {
        let (actual, body) = fetch(
            post_stateless(&url, &call).header("mcp-name", "t").header("mcp-param-text", header),
        )
        .await;
        assert_eq!((actual, body["result"].is_object()), (status, status == 200), "{body}");
    }
}

#[both_runtimes]
async fn a_joined_list_is_never_public() {
    let server = guarded()
        .tool("own", "", echo_tool)
        .cache_lists(std::time::Duration::from_secs(60), model::CacheScope::Public);
    let response =
        ask(&mut Wire::new(&server.build().unwrap()), request(1, "tools/list", json!({}))).await;
    assert_eq!(
        format!("{} {}", response["result"]["cacheScope"], response["result"]["ttlMs"]),
        r#""private" 0"#
    );
}

#[both_runtimes]
async fn rules_hold_for_the_methods_of_a_mount() {
    let long_lived = |(), cx: Context| async move { Ok(text(cx.is_long_lived())) };
    let inner = echo_server()
        .on_named_request("feed", long_lived)
        .rules("feed", Rules::new().long_lived())
        .build()
        .unwrap();
    let server = server()
        .mount(inner)
        .rules(Echo::METHOD, Rules::new().revisions(Revision::V2026_07_28..))
        .build()
        .unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        assert_eq!(client.call_named::<Text>("feed", ()).await.unwrap().text, "true");
        assert_eq!(client.call::<Echo>(text("")).await.is_err(), way.revision.has_handshake());
    }
}

#[both_runtimes]
async fn a_uri_that_its_provider_refuses_is_not_acknowledged() {
    async fn refuse(mut call: Call<Listen>, next: Next<Listen>) -> Result<Reply<Listen>, Error> {
        call.params_mut()
            .entry("notifications")
            .set("resourceSubscriptions", json!(["inner://open"]));
        next.run(call).await
    }
    let inner = server()
        .entry(Entry::text("inner://open", "open", ""))
        .receiving("refuse", refuse)
        .build()
        .unwrap();
    let server =
        server().entry(Entry::text("own://file", "file", "")).mount(inner).build().unwrap();
    let client = Way::ALL[0].connect(client(), &server).await;
    let changes = client
        .listen(json!({"resourceSubscriptions": ["own://file", "inner://open", "inner://shut"]}))
        .await
        .unwrap();
    assert_eq!(
        changes.accepted()["resourceSubscriptions"],
        payload(json!(["own://file", "inner://open"]))
    );
}
