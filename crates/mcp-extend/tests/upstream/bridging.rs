//! A caller in one era, and an upstream in the other.
#![expect(deprecated, reason = "sampling is deprecated, and still proxied")]

use mcp_extend::{
    Builder, Client, Context, Entry, Error, Payload, Revision, Upstream, code,
    method::{CreateMessage, Elicit},
};
use mcp_extend_testkit::{self as testkit, Way, both_runtimes, client};
use serde_json::{Value, json};

use crate::{
    script::{End, between, initialized, stateless},
    support::{Origin, host, mount, raw, routes, soon},
};

#[both_runtimes]
async fn input_is_asked_of_the_caller_on_every_route() {
    for (front, back) in routes() {
        let origin = Origin::new(back);
        let client = front.connect(host("file:///a").0, &origin.proxy().await).await;
        for _ in 0..2 {
            let result = soon(client.call_tool("roots", ())).await.unwrap();
            assert_eq!(result.payload()["content"][0]["text"], "file:///a");
        }
    }
}

#[both_runtimes]
async fn changes_reach_subscribers_on_every_route() {
    for (front, back) in routes() {
        let origin = Origin::new(back);
        let client = front.connect(client(), &origin.proxy().await).await;
        let filter = json!({"toolsListChanged": true, "resourceSubscriptions": ["memo:a"]});
        let mut changes = soon(client.listen(filter)).await.unwrap();

        origin.server.notifier().resource_updated("memo:other");
        origin.server.notifier().resource_updated("memo:a");
        let update = soon(changes.message()).await.unwrap();
        assert_eq!(update.params()["uri"], "memo:a");
        assert_eq!(update.meta().is_null(), front.revision.has_handshake());

        let tool = Entry::tool("new", |(), _| async { Ok(String::new()) });
        origin.server.registry().add(tool).unwrap();
        let change = soon(changes.message()).await.unwrap();
        assert_eq!(change.method(), "notifications/tools/list_changed");
    }
}

#[both_runtimes]
async fn only_what_can_be_bridged_is_advertised() {
    for (front, back) in
        [(Way::STATELESS[0], Way::HANDSHAKE[0]), (Way::HANDSHAKE[0], Way::STATELESS[0])]
    {
        let origin = Origin::with(back, |server| {
            let extensions = json!({"com.example/plain": {"a": 1}, "com.example/bound": {}});
            server.capability("tasks", ()).capability("extensions", extensions)
        });
        let proxy = mount(origin.upstream().await.bridge_extension("com.example/plain")).await;
        let client = front.connect(client(), &proxy).await;
        let offered = client.capabilities();
        assert!(offered["tools"].is_object() && offered["tasks"].is_null(), "{offered}");
        assert_eq!(offered["extensions"].to_json(), r#"{"com.example/plain":{"a":1}}"#);
    }
}

#[both_runtimes]
async fn an_upstream_with_only_tools_is_advertised_with_only_tools() {
    for (front, back) in routes() {
        let origin = testkit::server().revisions(back.revision..=back.revision);
        let origin = origin.tool("only", "", |(), _| async { Ok(String::new()) }).build().unwrap();
        let proxy = mount(Upstream::builder(move || mcp_extend::Transport::from(&origin))).await;
        let client = front.connect(client(), &proxy).await;
        let names: Vec<_> = client.capabilities().members().map(|(name, _)| name).collect();
        assert_eq!(names, ["tools"]);
    }
}

#[both_runtimes]
async fn each_side_sees_only_its_own_era() {
    let old = Origin::new(Way::HANDSHAKE[0]);
    let new_client = Way::STATELESS[0].connect(client(), &old.proxy().await).await;
    new_client.list_tools().await.unwrap();
    assert_eq!(old.received("tools/list")[0].params().to_json(), "{}");

    let new = Origin::new(Way::STATELESS[0]);
    let (old_client, mut heard) = host("file:///a");
    let old_client = Way::HANDSHAKE[0].connect(old_client, &new.proxy().await).await;
    let echo = old_client.request(raw("com.example/echo", json!({"value": 1}))).await.unwrap();
    assert_eq!(echo.payload().to_json(), r#"{"got":1}"#);
    let missing = old_client.read_resource("memo:absent").await.unwrap_err();
    assert_eq!(missing.code(), code::RESOURCE_NOT_FOUND);

    old_client.request(raw("logging/setLevel", json!({"level": "error"}))).await.unwrap();
    old_client.call_tool("count", json!({"label": "a"})).await.unwrap();
    assert_eq!(new.received("tools/call")[0].meta()[crate::support::LOG_LEVEL], "error");
    assert!(heard.try_recv().is_err());
}

/// Reports progress, and asks for an elicitation and then a sampling.
async fn interview(arguments: Payload, cx: Context) -> Result<String, Error> {
    cx.progress(1.0, None, None).await;
    let schema = json!({"type": "object", "properties": {}});
    let form = json!({"message": arguments["question"], "requestedSchema": schema});
    let person = cx.input::<Elicit>("person", serde_json::from_value(form)?)?;
    cx.progress(2.0, None, None).await;
    let prompt = serde_json::from_value(json!({"messages": [], "maxTokens": 1}))?;
    let sample = cx.input::<CreateMessage>("sample", prompt)?;
    cx.progress(3.0, None, None).await;
    Ok(format!("{} {}", person.content.unwrap_or_default()["echo"], sample.model))
}

/// A client that answers a form with its own name and the form's message.
fn interviewee(name: &'static str) -> Builder<Client> {
    let client = client().on_elicitation(move |form, _| async move {
        let echo = format!("{name}: {}", Payload::encode(&form)?["message"].as_str().unwrap());
        Ok(serde_json::from_value(json!({"action": "accept", "content": {"echo": echo}}))?)
    });
    client.on_sampling(move |_, _| async move {
        let content = json!({"type": "text", "text": ""});
        Ok(serde_json::from_value(json!({"role": "assistant", "model": name, "content": content}))?)
    })
}

#[both_runtimes]
async fn callers_at_once_each_get_their_own_questions_and_progress_never_falls() {
    let crosses = |(front, back): &(Way, Way)| front.revision != back.revision;
    for (front, back) in routes().filter(crosses) {
        let origin = Origin::with(back, |server| server.tool("interview", "", interview));
        let proxy = origin.proxy().await;
        let visit = async |name| {
            let client = front.connect(interviewee(name), &proxy).await;
            let mut call = client.call_tool("interview", json!({"question": name})).stream();
            let mut steps = Vec::new();
            while let Some(message) = soon(call.message()).await {
                steps.extend(message.params()["progress"].as_f64());
            }
            let result = call.finish().await.unwrap();
            let expected = format!(r#""{name}: {name}" {name}"#);
            assert_eq!(result.payload()["content"][0]["text"], &*expected);
            assert_eq!(steps, [1.0, 2.0, 3.0]);
        };
        tokio::join!(visit("ann"), visit("bob"), visit("cy"));
    }
}

/// Opens with a stateless call, for an upstream that knows only the handshake.
async fn translated(capabilities: &Value) -> (End, End) {
    let (mut caller, mut upstream, _) = between(|proxy| proxy).await;
    caller.send(stateless(1, "tools/call", json!({"name": "t"}), capabilities)).await;
    upstream.refuse("server/discover", code::METHOD_NOT_FOUND).await;
    upstream.answer("initialize", initialized(Revision::V2025_11_25)).await;
    upstream.expect("notifications/initialized").await;
    (caller, upstream)
}

/// The params that answer the one request of an `input_required` result.
fn next_round(result: &Value, answer: Value) -> Value {
    let key = result["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let mut params = json!({"name": "t", "inputResponses": {key: answer}});
    if let Some(state) = result.get("requestState") {
        params["requestState"] = state.clone();
    }
    params
}

#[tokio::test(start_paused = true)]
async fn an_upstream_that_keeps_roots_has_the_present_ones_before_each_call() {
    let capabilities = json!({"roots": {}});
    let roots = |uri: &str| json!({"roots": [{"uri": uri}]});
    let (mut caller, mut upstream) = translated(&capabilities).await;
    upstream.send(json!({"id": "first", "method": "roots/list"})).await;
    upstream.answer("ping", json!({})).await;

    let asked = caller.receive().await;
    let params = next_round(&asked["result"], roots("file:///a"));
    caller.send(stateless(2, "tools/call", params, &capabilities)).await;
    let mut read = [upstream.receive().await, upstream.receive().await];
    read.sort_by_key(|message| message["method"] == "ping");
    assert_eq!(read[0]["result"], roots("file:///a"));
    upstream.send(json!({"id": read[1]["id"], "result": {}})).await;
    let call = upstream.answer("tools/call", json!({"content": []})).await;
    assert_eq!(call["params"], json!({"name": "t"}));
    assert_eq!(caller.receive().await["result"]["resultType"], "complete");

    caller.send(stateless(3, "tools/call", json!({"name": "t"}), &capabilities)).await;
    let params = next_round(&caller.receive().await["result"], roots("file:///b"));
    caller.send(stateless(4, "tools/call", params, &capabilities)).await;
    upstream.expect("notifications/roots/list_changed").await;
    let ping = upstream.expect("ping").await;
    upstream.send(json!({"id": "second", "method": "roots/list"})).await;
    assert_eq!(upstream.receive().await["result"], roots("file:///b"));
    upstream.send(json!({"id": ping["id"], "result": {}})).await;
    upstream.expect("tools/call").await;
}

#[tokio::test(start_paused = true)]
async fn a_question_is_answered_only_in_its_own_call_and_not_waited_for_for_ever() {
    let capabilities = json!({"elicitation": {}});
    let (mut caller, mut upstream) = translated(&capabilities).await;
    upstream.expect("tools/call").await;
    upstream.send(json!({"id": "s", "method": "sampling/createMessage", "params": {}})).await;
    assert_eq!(upstream.receive().await["error"]["code"], code::MISSING_CAPABILITY);
    upstream.send(json!({"id": "e", "method": "elicitation/create", "params": {}})).await;

    let mut params = next_round(&caller.receive().await["result"], json!({"action": "accept"}));
    params["arguments"] = json!({"other": true});
    caller.send(stateless(2, "tools/call", params, &capabilities)).await;
    assert_eq!(caller.receive().await["error"]["code"], code::INVALID_PARAMS);

    tokio::time::sleep(mcp_extend::Limits::default().input_timeout).await;
    let mut read = [upstream.receive().await, upstream.receive().await];
    read.sort_by_key(|message| message["id"] == "e");
    assert_eq!(read[0]["method"], "notifications/cancelled");
    assert!(read[1]["error"].is_object());
}

#[both_runtimes]
async fn errors_that_only_the_handshake_era_has_take_the_stateless_form() {
    let capabilities = json!({"elicitation": {"url": {}}});
    let (mut caller, mut upstream) = translated(&capabilities).await;
    let id = upstream.expect("tools/call").await["id"].clone();
    let visit = json!({"mode": "url", "url": "https://example.com", "message": "Sign in"});
    let error = json!({"code": -32042, "message": "No", "data": {"elicitations": [visit]}});
    upstream.send(json!({"id": id, "error": error})).await;
    let asked = caller.receive().await;
    let params = next_round(&asked["result"], json!({"action": "accept"}));
    caller.send(stateless(2, "tools/call", params, &capabilities)).await;
    upstream.refuse("tools/call", code::RESOURCE_NOT_FOUND).await;
    assert_eq!(caller.receive().await["error"]["code"], code::INVALID_PARAMS);
}
