//! What handlers and layers can read about a call.

use crate::support::*;

#[derive(Clone)]
struct Local(String);

#[both_runtimes]
async fn handlers_read_the_caller_the_transport_and_the_peer() {
    let describe = |(), cx: Context| async move {
        Ok(json!({
            "caller": cx.caller().map(Caller::id),
            "path": cx.http().map(|parts| parts.uri.path()),
            "revision": cx.revision().as_str(),
            "client": cx.peer().info()["name"],
            "settings": cx.peer().extension("org.unknown/ext"),
            "id": cx.id(),
        }))
    };
    let server = server().on_named_request("describe", describe).build().unwrap();
    for way in Way::ALL {
        let client = way
            .connect_as(
                "ada",
                client().capability("extensions", json!({"org.unknown/ext": {"a": {"b": [1]}}})),
                &server,
            )
            .await;
        let mut seen = client.call_named::<Value>("describe", ()).await.unwrap().into_inner();
        seen.as_object_mut().unwrap().retain(|key, _| key != "_meta" && key != "resultType");
        let (path, revision) = (way.http.then_some("/mcp"), way.revision.as_str());
        assert_eq!(
            seen,
            json!({"caller": "ada", "path": path, "revision": revision, "client": "test-client", "settings": {"a": {"b": [1]}}, "id": 2})
        );
        assert_eq!(client.info()["name"], "test-server");
    }
}

#[both_runtimes]
async fn the_typed_map_goes_inward_and_is_neither_shared_nor_sent() {
    async fn fill(mut call: Call<Echo>, next: Next<Echo>) -> Result<Reply<Echo>, Error> {
        let local = Local(format!("local-{}", call.decode()?.text));
        assert!(call.extensions_mut().insert(local).is_none());
        next.run(call).await
    }
    async fn expect(call: Call<Echo>, next: Next<Echo>) -> Result<Reply<Echo>, Error> {
        assert_eq!(call.extensions().get::<Local>().unwrap().0, "unsent");
        next.run(call).await
    }
    let read = |_: Text, cx: Context| async move {
        Ok(text(cx.extensions().get::<Local>().unwrap().0.len()))
    };
    let server = server().on_request::<Echo>(read).receiving("fill", fill).build().unwrap();
    let (client, wire) =
        testing::connect(&client().sending("expect", expect).build().unwrap(), &server)
            .await
            .unwrap();
    for (word, length) in [("a", "7"), ("abc", "9")] {
        assert_eq!(
            client.call::<Echo>(text(word)).extension(Local("unsent".into())).await.unwrap().text,
            length
        );
    }
    assert!(!wire.to_string().contains("local-") && !wire.to_string().contains("unsent"));
}

#[both_runtimes]
async fn a_streamed_message_names_its_operation_on_both_sides() {
    let progressing = |params: Text, cx: Context| async move {
        cx.progress(1.0, None, None).await;
        Ok(params)
    };
    for way in Way::ALL {
        let events = Events::new();
        let related = || {
            with_state(
                events.clone(),
                |events: Events, call: Call<Progress>, next: Next<Progress>| {
                    let related = call.related().unwrap();
                    events.push(format!(
                        "{} {} {} {:?}",
                        related.method,
                        related.id.unwrap(),
                        call.is_outgoing(),
                        call.caller().map(Caller::id)
                    ));
                    next.run(call)
                },
            )
        };
        let server =
            server().on_request::<Echo>(progressing).sending("related", related()).build().unwrap();
        let client = way.connect_as("ada", client().receiving("related", related()), &server).await;
        client.call::<Echo>(text("")).progress(true).await.unwrap();
        assert_eq!(
            events.take(),
            [r#"com.example/echo 2 true Some("ada")"#, "com.example/echo 2 false None"]
        );
    }
}

#[both_runtimes]
async fn a_subrequest_passes_the_guards_of_the_outermost_server() {
    async fn hide(call: Call<ListTools>, next: Next<ListTools>) -> Result<Reply<ListTools>, Error> {
        assert!(call.is_subrequest());
        let mut reply = next.run(call).await?;
        reply.edit(|list| list.tools.retain(|tool| tool.name != "secret"))?;
        Ok(reply)
    }
    let count = |(), cx: Context| async move { Ok(text(cx.list(Kind::Tool).await?.len())) };
    let inner = echo_server()
        .tool("secret", "", echo_tool)
        .on_named_request("count", count)
        .build()
        .unwrap();
    let server = server().mount(inner).receiving("hide", hide).build().unwrap();
    let client = Way::ALL[0].connect(client(), &server).await;
    assert_eq!(client.call_named::<Text>("count", ()).await.unwrap().text, "1");
}

#[both_runtimes]
async fn subrequests_without_end_fail_their_own_call() {
    async fn careless(call: Call, next: Next) -> Result<Reply, Error> {
        if call.method().starts_with("tools/") {
            call.list(Kind::Tool).await?;
        }
        next.run(call).await
    }
    let client = Way::ALL[0]
        .connect(client(), &echo_server().receiving("careless", careless).build().unwrap())
        .await;
    assert_eq!(client.call_tool("echo", text("")).await.unwrap_err().code(), code::INTERNAL_ERROR);
}

#[both_runtimes]
async fn a_subrequest_reports_no_progress() {
    let inner = |(), cx: Context| async move {
        cx.progress(100.0, None, None).await;
        Ok(())
    };
    let outer = |(), cx: Context| async move {
        cx.dispatch(cx.subrequest("inner", Payload::object())).await.map(drop)
    };
    let server =
        server().on_named_request("inner", inner).on_named_request("outer", outer).build().unwrap();
    let client = Way::ALL[0].connect(client(), &server).await;
    assert!(client.call_named::<()>("outer", ()).stream().message().await.is_none());
}
