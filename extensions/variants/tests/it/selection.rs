//! How a request finds its variant.

use std::time::Duration;

use mcp_extend::{Call, Entry, Next, method::CallTool, model::CacheScope, testing};
use mcp_extend_testkit::{Way, client};
use mcp_extend_variants::{HEADER, ID, InVariant, VariantsHost, active};
use serde_json::json;

use crate::*;

#[tokio::test]
async fn names_resolve_inside_the_variant() {
    let shared = server().tool("where", "Is in all", |(), cx: Context| async move {
        Ok(active(&cx).unwrap().id.clone())
    });
    let server = shared.extension(plain(&["a", "b"])).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        for id in ["a", "b"] {
            assert_eq!(who(&client, Some(id)).await, id);
            assert_eq!(call(&client, Some(id), "where").await.unwrap(), id);
            let list = ask(&client, Some(id), "tools/list", json!({})).await.unwrap();
            assert!(list["tools"].items().iter().map(|it| &it["name"]).eq(["where", "who", id]));
        }
        let error = call(&client, Some("b"), "a").await.unwrap_err();
        assert_refusal(error, "Unknown tool: a", json!({"activeVariant": "b"}));

        let error = client.call_tool("who", ()).meta(META_KEY, 7).await.unwrap_err();
        let data = json!({"requestedVariant": 7, "availableVariants": ["a", "b"]});
        assert_refusal(error, "Invalid server variant", data);
    }
}

#[tokio::test]
async fn the_header_selects_and_loses_to_meta() {
    let server = server().cache_lists(Duration::from_secs(9), CacheScope::Public);
    let server = server.extension(plain(&["a", "b", "c"])).build().unwrap();
    let header = |id: &str| {
        http::HeaderMap::from_iter([(
            http::HeaderName::from_static(HEADER),
            http::HeaderValue::from_str(id).unwrap(),
        )])
    };
    for way in Way::ALL.into_iter().filter(|way| way.http) {
        let client = way.connect(client(), &server).await;
        let who = |id| client.call_tool("who", ()).extension(header(id));
        assert_eq!(who("b").await.unwrap().payload()["content"][0]["text"], "b");
        assert_eq!(who("b").in_variant("c").await.unwrap().payload()["content"][0]["text"], "c");
        assert_eq!(who("z").await.unwrap_err().message(), "Invalid server variant");

        if !way.revision.has_handshake() {
            let list = || client.call_named::<Payload>("tools/list", ());
            for (list, ttl) in [(list().in_variant("b"), 9000), (list().extension(header("b")), 0)]
            {
                let list = list.await.unwrap();
                assert!(list["cacheScope"] == "private" && list["ttlMs"].as_i64() == Some(ttl));
            }
            assert_eq!(client.greeting()["cacheScope"], "private");
        }
    }
}

#[tokio::test]
async fn a_cursor_is_bound_to_its_variant() {
    let paged = |id| (id, inner(id).limits(|limits| limits.page_size = 1));
    let server = outer(serving([paged("a"), paged("b")]));
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        let first = ask(&client, Some("b"), "tools/list", json!({})).await.unwrap();
        let next = json!({"cursor": first["nextCursor"]});
        let second = ask(&client, Some("b"), "tools/list", next.clone()).await.unwrap();
        assert_eq!(second["tools"][0]["name"], "b");

        let error = ask(&client, None, "tools/list", next).await.unwrap_err();
        let data = json!({"cursorVariant": "b", "requestedVariant": "a"});
        assert_refusal(error, "Cursor invalid for requested variant", data);
        for cursor in [json!("1"), json!(1)] {
            let error = ask(&client, None, "tools/list", json!({"cursor": cursor})).await;
            assert_eq!(error.unwrap_err().message(), "Invalid cursor");
        }
    }
}

#[tokio::test]
async fn choosing_a_variant_passes_no_guard() {
    let refusing = |tool: &'static str| {
        move |call: Call<CallTool>, next: Next<CallTool>| async move {
            if call.params()["name"] == tool {
                Err(Error::new(403, "No"))
            } else {
                next.run(call).await
            }
        }
    };
    let variants =
        serving([("a", inner("a")), ("b", inner("b").receiving("guard", refusing("who")))]);
    let server = server().receiving("guard", refusing("b")).extension(variants).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        assert_eq!(who(&client, None).await, "a");
        for tool in ["who", "b"] {
            assert_eq!(call(&client, Some("b"), tool).await.unwrap_err().code(), 403);
        }
    }
}

#[tokio::test]
async fn a_client_switches_for_all_requests_or_for_one() {
    let server = outer(plain(&["a", "b", "c"]));
    for way in Way::ALL {
        let preference = VariantsHost::new();
        preference.select(Some("b"));
        let client = way.connect(client().extension(preference.clone()), &server).await;
        assert_eq!([who(&client, None).await, who(&client, Some("c")).await], ["b", "c"]);
        preference.select(None);
        assert_eq!(who(&client, None).await, "a");
    }
}

#[tokio::test]
async fn a_client_never_sends_a_selection_that_was_not_offered() {
    let connector = client().extension(VariantsHost::new()).build().unwrap();
    for (server, message) in [
        (outer(plain(&["a"])), "Invalid server variant"),
        (inner("a").build().unwrap(), "Server variants not supported"),
    ] {
        let (client, wire) = testing::connect(&connector, &server).await.unwrap();
        assert_eq!(call(&client, Some("b"), "who").await.unwrap_err().message(), message);
        assert_eq!(wire.methods(), ["server/discover"]);
    }
}

#[tokio::test]
async fn a_server_with_no_variants_refuses_a_selection() {
    let refusing = || inner("a").extension(Variants::new());
    for way in Way::ALL {
        let alone = way.connect(client(), &refusing().build().unwrap()).await;
        assert_eq!((alone.extension(ID), who(&alone, None).await), (None, "a".into()));
        let error = call(&alone, Some("a"), "who").await.unwrap_err();
        assert_eq!((error.code(), &*error.message()), (-32602, "Server variants not supported"));
    }
}

#[tokio::test]
async fn header_arguments_follow_the_variants_own_schema() {
    let tool = |header: &'static str| {
        let region = json!({"type": "string", "x-mcp-header": header});
        let tool = Entry::tool("go", move |_: Payload, _| async move { Ok(header.to_owned()) });
        server().entry(
            tool.set("inputSchema", json!({"type": "object", "properties": {"region": region}})),
        )
    };
    let server = outer(serving([("a", tool("A")), ("b", tool("B"))]));
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        for (id, expected) in [("b", "B"), ("a", "A")] {
            let result =
                client.call_tool("go", json!({"region": "eu"})).in_variant(id).await.unwrap();
            assert_eq!(result.payload()["content"][0]["text"], expected);
        }
    }
}
