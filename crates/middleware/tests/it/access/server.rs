//! What the server sends: its requests, its notifications, and resources inside its results.

use mcp_extend::{
    Builder, Call, Client, Context, Next, Payload, Reply, Server, code,
    method::{CreateMessage, ListRoots},
};
use mcp_extend_middleware::access::{Access, Rule};

use super::{OPEN, SECRET};
use crate::support::*;

fn denying(method: &str) -> Access {
    Access::allow_by_default().rule(Rule::deny().method(method))
}

/// Counts the messages of one method that reach its handlers, and answers them.
fn counting(client: Builder<Client>, method: &'static str, seen: &Counter) -> Builder<Client> {
    let seen = seen.clone();
    let count = mcp_extend::Layer::new(move |_: Call, _: Next| {
        seen.next();
        async { Reply::new(json!({"roots": []})) }
    });
    client.capability("roots", ()).receiving("count", count.only_named(method))
}

fn curious() -> Builder<Server> {
    server()
        .tool("input", "", |(), cx: Context| async move {
            cx.input::<ListRoots>("roots", ()).map(|_| String::new())
        })
        .tool("request", "", |(), cx: Context| async move {
            cx.peer().call::<ListRoots>(()).await.map(|_| String::new())
        })
        .tool("notify", "", |(), cx: Context| async move {
            cx.peer().notify_named("com.example/note", ()).await?;
            Ok(String::new())
        })
}

#[tokio::test]
async fn a_denied_request_never_reaches_the_client() {
    for (way, on_server) in Way::ALL.into_iter().flat_map(|way| [(way, true), (way, false)]) {
        for (denied, is_asked) in [("roots/*", false), ("sampling/*", true)] {
            let (client, server) = match on_server {
                true => (client(), curious().extension(denying(denied))),
                false => (client().extension(denying(denied)), curious()),
            };
            let asked = Counter::default();
            let client = counting(client, "roots/list", &asked);
            let client = way.connect(client, &server.build().unwrap()).await;
            let tools =
                if way.revision.has_handshake() { &["input", "request"][..] } else { &["input"] };
            for tool in tools {
                assert_eq!(call(&client, tool).await.is_ok(), is_asked, "{tool}");
            }
            assert_eq!(asked.get(), if is_asked { tools.len() } else { 0 });
        }
    }
}

#[tokio::test]
async fn a_task_cannot_carry_a_denied_request() {
    let task = json!({"inputRequests": {"a": {"method": "roots/list"}}});
    let error = through(denying("roots/list"), "tasks/get", task).await.unwrap_err();
    assert!(error.code() == code::INVALID_PARAMS && error.message().contains("roots/list"));
}

#[tokio::test]
async fn a_denied_notification_is_dropped() {
    for (denied, expected) in [("com.example/*", 0), ("com.other/*", 1)] {
        let seen = Counter::default();
        let server = curious().extension(denying(denied)).build().unwrap();
        let client = PIPE.connect(counting(client(), "com.example/note", &seen), &server).await;
        call(&client, "notify").await.unwrap();
        client.caught_up().await;
        assert_eq!(seen.get(), expected);
    }
}

async fn through(
    access: Access,
    method: &'static str,
    result: Value,
) -> Result<Payload, mcp_extend::Error> {
    let answer =
        move |call: &Call| Ok(if call.method() == method { result.clone() } else { Value::Null });
    let server = server().mount(Upstream(answer)).extension(access);
    let client = PIPE.connect(client(), &server.build().unwrap()).await;
    let params =
        if method == "resources/read" { json!({"uri": OPEN}) } else { json!({"name": "a"}) };
    ask(&client, method, params).await
}

fn embedded(uri: &str) -> Value {
    json!({"type": "resource", "resource": {"uri": uri, "text": "the file"}})
}

#[tokio::test]
async fn with_no_rule_on_resources_an_allowed_result_is_whole() {
    let access = Access::deny_by_default().rule(Rule::allow().tool("a"));
    let content = json!([embedded(SECRET)]);
    let result = through(access, "tools/call", json!({"content": content})).await.unwrap();
    assert_eq!(result["content"], Payload::from(content));
}

#[tokio::test]
async fn a_withheld_resource_leaves_a_notice_or_an_error() {
    let access = || Access::allow_by_default().rule(Rule::deny().resource("file:///secret/*"));
    let (open, secret) = (embedded(OPEN), embedded(SECRET));
    let body = |block: &Value| block["resource"].clone();
    for (method, result, is_error) in [
        ("tools/call", json!({"content": [secret]}), true),
        ("tools/call", json!({"content": [open, secret]}), false),
        ("tools/call", json!({"content": [open, secret], "structuredContent": secret}), true),
        ("tasks/get", json!({"result": {"content": [secret]}}), true),
        ("prompts/get", json!({"messages": [{"role": "user", "content": secret}]}), false),
        ("resources/read", json!({"contents": [body(&open), body(&secret)]}), false),
    ] {
        let text = through(access(), method, result).await.unwrap().to_string();
        assert!(text.contains("withheld") && !text.contains("secret"), "{text}");
        assert_eq!(text.contains("isError"), is_error, "{text}");
    }
    let read = through(access(), "resources/read", json!({"contents": [body(&secret)]})).await;
    assert!(read.unwrap_err().message().contains("withhold"));
}

#[tokio::test]
async fn a_denied_resource_is_withheld_from_a_request_for_sampling() {
    let params = |block: Value| {
        json!({"maxTokens": 1, "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "a", "input": {"a": [{"uri": SECRET}]}}]},
            {"role": "user", "content": [{"type": "tool_result", "toolUseId": "1", "content": [embedded(OPEN), block]}]},
        ]})
    };
    for way in Way::ALL {
        let sample = move |(), cx: Context| async move {
            cx.input::<CreateMessage>("a", serde_json::from_value(params(embedded(SECRET)))?)?;
            Ok("done")
        };
        let access = Access::allow_by_default().rule(Rule::deny().resource("file:///secret/*"));
        let server = server().tool("sample", "", sample).extension(access).build().unwrap();
        let (seen, mut asked) = tokio::sync::mpsc::unbounded_channel();
        let host = client().capability("sampling", json!({"tools": {}})).on_sampling(move |_, cx: Context| {
            seen.send(cx.params()["messages"].clone()).unwrap();
            let answer = json!({"model": "m", "role": "assistant", "content": {"type": "text", "text": ""}});
            async { Ok(serde_json::from_value(answer)?) }
        });
        call(&way.connect(host, &server).await, "sample").await.unwrap();
        let notice =
            json!({"type": "text", "text": "[A resource was withheld here by an access rule.]"});
        assert_eq!(asked.recv().await.unwrap(), Payload::from(params(notice))["messages"]);
    }
}

#[tokio::test]
async fn the_rules_of_a_mounted_server_cover_what_it_sends() {
    let rule = Rule::deny().method("roots/list").method("com.example/*");
    let inner = curious().extension(Access::allow_by_default().rule(rule)).build().unwrap();
    let outer = server().mount(inner).build().unwrap();
    for way in Way::ALL {
        let seen = Counter::default();
        let client = counting(client(), "roots/list", &seen);
        let count = seen.clone();
        let client = client.on_named_notification("com.example/note", move |(), _| {
            count.next();
            async { Ok(()) }
        });
        let client = way.connect(client, &outer).await;
        call(&client, "input").await.unwrap_err();
        call(&client, "request").await.unwrap_err();
        call(&client, "notify").await.unwrap();
        client.caught_up().await;
        assert_eq!(seen.get(), 0);
    }
}
