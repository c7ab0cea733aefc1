//! Mistakes fail at `build()`, and what a new user tries first works.

use crate::support::*;

#[test]
fn a_misspelt_or_forbidden_name_fails_the_build() {
    let named = |name: &str| server().tool(name, "", echo_tool);
    for (builder, cause) in [
        (
            echo_server().rules("com.example/ecoh", Rules::new().long_lived()),
            "`com.example/ecoh`, which nothing handles",
        ),
        (named("read file"), "a tool's name has at most 128"),
        (named(&"a".repeat(129)), "a tool's name has at most 128"),
        (server().entry(Entry::text("about.txt", "about", "")), "starts with a scheme"),
        (server().entry(Entry::text("file:///my notes", "notes", "")), "percent-encode"),
    ] {
        let refusal = refusal(builder);
        assert!(refusal.contains(cause), "{refusal}");
    }
    named("files.read_v-2").entry(Entry::text("urn:note:é", "note", "")).build().unwrap();
}

#[test]
fn a_body_that_cannot_be_an_object_fails_the_build() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Names(Vec<String>);

    let builder = server()
        .on_named_request("a", |(), _| async { Ok(String::new()) })
        .on_named_request("b", |_: Option<Names>, _| async { Ok(()) })
        .on_named_notification("c", |_: u32, _| async { Ok(()) })
        .on_named_request("fine", |_: Value, _| async { Ok(Payload::object()) });
    let error = builder.build().unwrap_err();
    assert_eq!(error.problems().len(), 3, "{error}");
    for cause in [
        "the result of `a` must be a JSON object",
        "is a string",
        "is an array",
        "`u32` is a number",
    ] {
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[both_runtimes]
async fn a_requirement_where_available_leaves_no_version_unguarded() {
    let refuse = |_: Call<CallTool>, _: Next<CallTool>| async { Err(Error::new(1, "Over quota")) };
    let with = |requirement: Requirement| {
        let newer = |setup: &mut Setup<Server>| {
            setup.revisions(Revision::V2026_07_28..);
            Ok(())
        };
        echo_server().extension_with("com.example/newer", newer).extension_with(
            "com.example/quota",
            |setup| {
                setup.require(requirement).receiving("refuse", refuse);
                Ok(())
            },
        )
    };
    assert!(
        refusal(with(Requirement::extension("com.example/newer"))).contains("`.where_available()`")
    );
    assert!(
        refusal(with(Requirement::extension("com.example/other").where_available()))
            .contains("is missing")
    );

    let server =
        with(Requirement::extension("com.example/newer").where_available()).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        assert_eq!(client.call_tool("echo", text("")).await.unwrap_err().message(), "Over quota");
    }
}

#[both_runtimes]
async fn a_tool_returns_a_literal_or_typed_json() {
    let typed = |(), _| async { Ok(Ok::<_, &str>(rmcp::Json(text("hi")))) };
    let server =
        server().tool("literal", "", |(), _| async { Ok("pong") }).tool("typed", "", typed);
    let server = server.tool("failing", "", |(), _| async { Ok(Err::<String, _>("no such file")) });
    let client = Way::ALL[0].connect(client(), &server.build().unwrap()).await;

    assert_eq!(first_text(&client.call_tool("literal", ()).await.unwrap()), "pong");
    assert_eq!(
        client.call_tool("typed", ()).await.unwrap().payload()["structuredContent"]["text"],
        "hi"
    );
    assert_eq!(client.call_tool("failing", ()).await.unwrap().is_error, Some(true));
    let tools = client.list_tools().await.unwrap();
    assert!(tools[0].output_schema.is_none());
    assert_eq!(tools[1].payload()["outputSchema"]["required"][0], "text");
}

#[test]
fn other_errors_convert_and_only_those_made_for_a_peer_reach_it() {
    let for_peer = || Error::invalid_params("Bad date");
    let rmcps = || rmcp::ErrorData::invalid_params("Bad date", None);
    let public: [Error; 4] = [
        anyhow::Error::new(for_peer()).context("parsing").into(),
        BoxError::from(for_peer()).into(),
        BoxError::from(rmcps()).into(),
        rmcp::ServiceError::McpError(rmcps()).into(),
    ];
    for error in public {
        assert_eq!(error.into_wire()["message"], "Bad date");
    }
    let private: [Error; 3] = [
        anyhow::anyhow!("hunter2").into(),
        BoxError::from("hunter2").into(),
        rmcp::ServiceError::TransportClosed.into(),
    ];
    for error in private {
        assert_eq!(error.into_wire()["message"], "Internal error");
    }
}
