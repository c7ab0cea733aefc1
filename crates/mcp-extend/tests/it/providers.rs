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

#[tokio::test]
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
