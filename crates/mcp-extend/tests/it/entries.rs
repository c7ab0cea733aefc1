//! Tools, prompts, resources and completion.

use std::{collections::BTreeMap, time::Duration};

use mcp_extend::model::{CacheScope, PromptMessage, Reference, Role};

use crate::support::*;

#[both_runtimes]
async fn a_tool_has_its_schemas_and_reports_bad_arguments_to_the_model() {
    let structured = Entry::tool("shout", |params: Text, _| async move {
        Ok(rmcp::Json(text(params.text.to_uppercase())))
    })
    .output::<Text>();
    let server = server().entry(structured).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        let tool = client.list_tools().await.unwrap().remove(0);
        assert_eq!(tool.payload()["inputSchema"]["required"], payload(json!(["text"])));
        assert_eq!(tool.payload()["outputSchema"]["type"], "object");
        assert_eq!(
            client.call_tool("shout", text("a")).await.unwrap().structured_content,
            Some(json!({"text": "A"}))
        );

        let misfit = client.call_tool("shout", json!({"text": []})).await.unwrap();
        assert!(
            misfit.is_error == Some(true) && first_text(&misfit).contains("text: invalid type")
        );
        assert_eq!(
            client.call_tool("nope", ()).await.unwrap_err().to_string(),
            "Unknown tool: nope (-32602)"
        );
        for params in [json!({}), json!({"name": "shout", "arguments": ["a"]})] {
            assert_eq!(
                client.call_named::<()>("tools/call", params).await.unwrap_err().code(),
                code::INVALID_PARAMS
            );
        }
    }
}

#[both_runtimes]
async fn a_prompt_lists_its_arguments_and_completes_them() {
    let greet =
        |params: Text, _| async move { Ok(vec![PromptMessage::new_text(Role::User, params.text)]) };
    let suggest = |params: model::CompleteRequestParams, _| async move {
        Ok((0..150).map(|n| format!("{}{n}", params.argument.value)).collect())
    };
    let server = server().entry(Entry::prompt("greet", greet).complete(suggest)).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        assert_eq!(
            client.list_prompts().await.unwrap()[0].payload()["arguments"],
            payload(json!([{"name": "text", "required": true}]))
        );
        assert_eq!(
            client.get_prompt("greet", text("hi")).await.unwrap().payload()["messages"][0]["content"]
                ["text"],
            "hi"
        );
        assert_eq!(client.get_prompt("greet", ()).await.unwrap_err().code(), code::INVALID_PARAMS);

        let completion = client
            .complete(Reference::for_prompt("greet"), "text", "x")
            .await
            .unwrap()
            .into_inner()
            .completion;
        assert_eq!(
            (
                completion.values.len(),
                &*completion.values[0],
                completion.total,
                completion.has_more
            ),
            (100, "x0", Some(150), Some(true))
        );
        assert_eq!(
            client.complete(Reference::for_prompt("nope"), "text", "").await.unwrap_err().code(),
            code::INVALID_PARAMS
        );
    }
}

#[both_runtimes]
async fn resources_and_templates_are_read() {
    let variables =
        |variables: BTreeMap<String, String>, _| async move { Ok(format!("{variables:?}")) };
    let server = server()
        .entry(
            Entry::resource("a://bytes", "bytes", |(), _| async { Ok(vec![0xff_u8]) })
                .mime_type("image/png"),
        )
        .entry(Entry::template("a://{user}.x/{+path}", "files", variables))
        .entry(Entry::text("a://fixed.x/é", "fixed", "wins"))
        .build()
        .unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        let read = async |uri| {
            client.read_resource(uri).await.map(|result| result.payload()["contents"][0].clone())
        };
        assert_eq!(
            read("a://bytes").await.unwrap(),
            payload(json!({"uri": "a://bytes", "mimeType": "image/png", "blob": "/w=="}))
        );
        assert_eq!(
            read("a://ad%C3%A1.x/b/c").await.unwrap()["text"],
            r#"{"path": "b/c", "user": "adá"}"#
        );
        assert_eq!(read("a://fixed.x/é").await.unwrap()["text"], "wins");

        let missing = read("a://a/b.x/c").await.unwrap_err();
        assert_eq!(
            missing.code(),
            if way.revision.has_handshake() {
                code::RESOURCE_NOT_FOUND
            } else {
                code::INVALID_PARAMS
            }
        );
        assert_eq!(missing.data().unwrap()["uri"], "a://a/b.x/c");
        assert_eq!(
            (
                client.list_resources().await.unwrap().len(),
                client.list_resource_templates().await.unwrap().len()
            ),
            (2, 1)
        );
    }
}

#[both_runtimes]
async fn a_change_between_pages_neither_skips_nor_repeats() {
    let tools = (0..5).map(|n| Entry::tool(&n.to_string(), echo_tool));
    let server =
        tools.fold(server(), Builder::entry).limits(|limits| limits.page_size = 2).build().unwrap();
    let client = Way::ALL[0].connect(client(), &server).await;
    assert!(
        client
            .list_tools()
            .await
            .unwrap()
            .iter()
            .map(|tool| &*tool.name)
            .eq(["0", "1", "2", "3", "4"])
    );

    let page = async |cursor: &Payload| {
        client
            .request(Message::raw("tools/list", Payload::object().with("cursor", cursor.clone())))
            .await
    };
    let first = page(&Payload::null()).await.unwrap();
    assert!(server.registry().remove(Kind::Tool, "0"));
    assert_eq!(page(&first["nextCursor"]).await.unwrap()["tools"][0]["name"], "2");
    for cursor in [json!("junk"), json!("999"), json!(2)] {
        assert_eq!(page(&cursor.into()).await.unwrap_err().code(), code::INVALID_PARAMS);
    }
}

#[both_runtimes]
async fn the_lists_change_while_serving_and_the_capabilities_do_not() {
    let server = echo_server().build().unwrap();
    let client = Way::ALL[0].connect(client(), &server).await;
    let registry = server.registry();
    assert!(
        registry
            .add(Entry::tool("echo", echo_tool))
            .unwrap_err()
            .to_string()
            .contains("rename or remove one")
    );
    assert!(
        registry
            .add(Entry::text("a://b", "b", ""))
            .unwrap_err()
            .to_string()
            .contains("does not advertise `resources`")
    );
    registry.replace(Entry::tool("echo", |(), _| async { Ok("replaced".to_owned()) })).unwrap();
    assert_eq!(first_text(&client.call_tool("echo", ()).await.unwrap()), "replaced");
}

#[both_runtimes]
async fn cache_hints_default_to_private() {
    let hints = async |builder: Builder<Server>, method| {
        let server = builder.entry(Entry::text("a://b", "b", "")).build().unwrap();
        let result = ask(&mut Wire::new(&server), request(1, method, json!({"uri": "a://b"})))
            .await["result"]
            .clone();
        format!("{} {}", result["ttlMs"], result["cacheScope"])
    };
    let public = || server().cache_lists(Duration::from_secs(2), CacheScope::Public);
    for method in ["server/discover", "resources/list", "resources/templates/list"] {
        assert_eq!(hints(server(), method).await, r#"0 "private""#);
        assert_eq!(hints(public(), method).await, r#"2000 "public""#);
    }
    assert_eq!(hints(public(), "resources/read").await, r#"0 "private""#);
}

#[both_runtimes]
async fn a_list_decodes_only_the_tools_that_have_changed() {
    let server = echo_server().entry(Entry::tool("other", echo_tool)).build().unwrap();
    let client = Way::ALL[0].connect(client(), &server).await;
    let before = client.list_tools().await.unwrap();
    server.registry().replace(Entry::tool("other", echo_tool).title("New")).unwrap();
    let after = client.list_tools().await.unwrap();
    assert!(std::sync::Arc::ptr_eq(&before[0].input_schema, &after[0].input_schema));
    assert_eq!(after[1].title.as_deref(), Some("New"));

    assert!(server.registry().remove(Kind::Tool, "echo"));
    assert!(client.list_tools().await.unwrap().iter().map(|it| &**it).eq([&*after[1]]));
}

#[both_runtimes]
async fn one_odd_entry_does_not_fail_the_list() {
    let odd = Entry::tool("odd", echo_tool).set("icons", json!([{"src": "a", "theme": "sepia"}]));
    let client = Way::ALL[0].connect(client(), &echo_server().entry(odd).build().unwrap()).await;
    assert_eq!(
        (
            client.list_tools().await.unwrap().len(),
            client.definitions(Kind::Tool).await.unwrap().len()
        ),
        (1, 2)
    );
}
