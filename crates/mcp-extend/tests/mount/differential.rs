//! The same messages to one handler, under `rmcp`'s own service and mounted.

use mcp_extend::Revision;
use mcp_extend_testkit::both_runtimes;
use serde_json::{Value, json};

use crate::{raw::Line, shop::SKILL};

/// How two replies must compare. All but the first are differences on purpose.
#[derive(Clone, Copy)]
enum Verdict {
    Same,
    /// Both refuse with one code, in their own words.
    SameCode,
    /// `rmcp` takes params that do not fit for an unknown method.
    InvalidParams,
    /// `rmcp` leaves `resultType` in the results of `tasks/*`, though the handshake revisions have none.
    NoResultType,
    /// In an HTTP session `rmcp` puts all notifications but progress on the GET stream.
    LogsWithTheCall,
}

use Verdict::*;

fn requests(revision: Revision, is_http: bool) -> Vec<(&'static str, Value, Verdict)> {
    let call = |name: &str| json!({"name": name, "arguments": {"text": "grüß \"dich\""}});
    let argument = json!({"name": "text", "value": "h"});
    let task = if revision.has_handshake() { NoResultType } else { Same };
    let work = if is_http && revision.has_handshake() { LogsWithTheCall } else { Same };
    let mut requests = vec![
        ("tools/list", json!({}), Same),
        ("tools/list", json!({"cursor": "odd"}), Same),
        ("tools/call", call("echo"), Same),
        ("tools/call", call("wrap"), Same),
        ("tools/call", call("sizes"), Same),
        ("tools/call", call("refuse"), Same),
        ("tools/call", call("missing"), Same),
        ("tools/call", call("inspect"), Same),
        ("tools/call", call("work"), work),
        ("tools/call", call("defer"), Same),
        ("tools/call", call("crash"), SameCode),
        ("tools/call", json!({"name": "echo"}), Same),
        ("tools/call", json!({"name": "echo", "arguments": {"text": 1}}), Same),
        ("tools/call", json!({"name": "echo", "arguments": {"text": "a"}, "odd": 1}), Same),
        ("tools/call", json!({"name": "echo", "arguments": null}), SameCode),
        ("tools/call", json!({"name": "echo", "arguments": []}), SameCode),
        ("tools/call", json!({}), SameCode),
        ("prompts/list", json!({}), Same),
        ("prompts/get", call("greet"), Same),
        ("prompts/get", call("missing"), Same),
        ("prompts/get", json!({}), InvalidParams),
        ("resources/list", json!({}), Same),
        ("resources/list", json!({"cursor": "second"}), Same),
        ("resources/list", json!({"cursor": "odd"}), Same),
        ("resources/templates/list", json!({}), Same),
        ("resources/read", json!({"uri": "shop://hats"}), Same),
        ("resources/read", json!({"uri": "other://a"}), Same),
        ("resources/read", json!({}), InvalidParams),
        (
            "completion/complete",
            json!({"ref": {"type": "ref/prompt", "name": "greet"}, "argument": argument}),
            Same,
        ),
        ("tasks/get", json!({"taskId": "t1"}), task),
        ("tasks/update", json!({"taskId": "t1", "inputResponses": {}}), task),
        ("tasks/cancel", json!({"taskId": "t1"}), task),
        ("tasks/get", json!({}), Same),
        ("skills/list", json!({}), Same),
        ("skills/get", json!({"uri": SKILL}), Same),
        ("skills/get", json!({"uri": "odd"}), Same),
        ("resources/directory/read", json!({"uri": "skill://restock"}), Same),
        ("com.example/search", json!({"content": [], "hits": [1, null]}), Same),
        ("com.example/other", json!({}), Same),
    ];
    let era = if revision.has_handshake() { Same } else { SameCode };
    requests.extend([
        ("ping", json!({}), era),
        ("logging/setLevel", json!({"level": "debug"}), era),
        ("resources/subscribe", json!({"uri": "shop://hats"}), era),
        ("resources/unsubscribe", json!({"uri": "shop://hats"}), era),
    ]);
    if !revision.has_handshake() {
        requests
            .extend([("server/discover", json!({}), Same), ("tools/call", call("order"), Same)]);
    }
    requests
}

/// On 2026-07-28 each of our results names the server, and has the `resultType` that is required.
fn add_what_we_always_send(messages: &mut [Value]) {
    if let Some(result) = messages.last_mut().unwrap().get_mut("result") {
        result["_meta"]["io.modelcontextprotocol/serverInfo"] =
            json!({"name": "test-server", "version": "1.0"});
        result.as_object_mut().unwrap().entry("resultType").or_insert(json!("complete"));
    }
}

async fn compare(lines: [Line; 2], revision: Revision, capabilities: &Value) -> Vec<String> {
    let [mut theirs, mut ours] = lines;
    let requests = requests(revision, matches!(ours, Line::Http(_)));
    let info = json!({"name": "test-client", "version": "1.0"});
    let mut meta = json!({"progressToken": "p", "com.example/trace": [1]});
    if revision.has_handshake() {
        let params = json!({"protocolVersion": revision.as_str(), "capabilities": capabilities, "clientInfo": info});
        let request =
            json!({"jsonrpc": "2.0", "id": "hello", "method": "initialize", "params": params});
        assert_eq!(ours.ask(&request).await, theirs.ask(&request).await);
        for line in [&mut theirs, &mut ours] {
            line.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        }
    } else {
        meta["io.modelcontextprotocol/protocolVersion"] = json!(revision.as_str());
        meta["io.modelcontextprotocol/clientCapabilities"] = capabilities.clone();
        meta["io.modelcontextprotocol/clientInfo"] = info;
        meta["io.modelcontextprotocol/logLevel"] = json!("debug");
    }

    let mut differences = Vec::new();
    for (id, (method, mut params, verdict)) in requests.into_iter().enumerate() {
        params["_meta"] = meta.clone();
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        let (mut expected, mut got) = (theirs.ask(&request).await, ours.ask(&request).await);
        if !revision.has_handshake() {
            add_what_we_always_send(&mut expected);
        }
        // Ours name the newest version first.
        if let Some(Value::Array(versions)) = got[0].pointer_mut("/result/supportedVersions") {
            versions.reverse();
        }
        let codes = [&expected, &got].map(|messages| messages[0]["error"]["code"].as_i64());
        let agrees = match verdict {
            Same => got == expected,
            NoResultType => {
                let result = expected[0].get_mut("result").and_then(Value::as_object_mut);
                result.map(|result| result.remove("resultType"));
                got == expected
            }
            LogsWithTheCall => {
                let is_shared =
                    |it: &&Value| it["id"] == id || it["params"]["progress"].is_number();
                got.len() == expected.len() + 3 && got.iter().filter(is_shared).eq(&expected)
            }
            SameCode => codes[0].is_some() && codes[0] == codes[1],
            InvalidParams => codes[0].is_some() && codes[1] == Some(-32602),
        };
        if !agrees {
            let (expected, got) = (json!(expected), json!(got));
            differences
                .push(format!("{revision} {method} {id}\n  rmcp: {expected}\n  ours: {got}"));
        }
    }
    differences
}

async fn assert_agreement(both: impl AsyncFn(Revision) -> [Line; 2]) {
    let with_tasks =
        json!({"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
    let mut differences = Vec::new();
    for revision in Revision::all() {
        for capabilities in [&with_tasks, &json!({"elicitation": {}})] {
            differences.extend(compare(both(revision).await, revision, capabilities).await);
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[both_runtimes]
async fn the_replies_agree_on_a_byte_stream() {
    assert_agreement(async |_| Line::byte_streams()).await;
}

#[both_runtimes]
async fn the_replies_agree_over_http() {
    assert_agreement(Line::over_http).await;
}
