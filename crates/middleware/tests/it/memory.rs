//! A message takes at most four times its size on its way through all layers, whatever its shape.

use std::{alloc::System, env, process::Command, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use cap::Cap;
use mcp_extend::{Call, Error, Layer, Next, Payload, Reply, Server};
use mcp_extend_middleware::{
    access::{Access, Rule},
    audit::Audit,
    cache::Cache,
    concurrency_limit::ConcurrencyLimit,
    metrics::Metrics,
    rate_limit::RateLimit,
    redact::Redact,
    retry::Retry,
    size_limit::SizeLimit,
    timeout::Timeout,
    trace::Trace,
    validate::Validate,
};

use crate::support::*;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

const SIZE: usize = 512 << 10;

/// For what does not grow with the message.
const SLACK: usize = 64 << 10;

fn shapes() -> Vec<String> {
    let list = |item: &dyn Fn(usize) -> String| {
        (0..SIZE / (item(0).len() + 1)).map(item).collect::<Vec<_>>().join(",")
    };
    let text = |text: String| Payload::from(text).to_string();
    let file = format!("{}hunter2", "a line of text\n".repeat(SIZE / 20));
    vec![
        format!("[{}]", list(&|_| "0".into())),
        format!("[{}]", list(&|_| "[[{}]]".into())),
        format!("[{}]", list(&|n| (n + 1_000_000).to_string())),
        format!("{{{}}}", list(&|n| format!(r#""{n:05x}":0"#))),
        format!("[{}]", list(&|_| r#"{"password":"open sesame"}"#.into())),
        text(format!("[{},\"hunter2\"]", list(&|_| "0".into()))),
        text(format!("{} hunter%32", r"a \\n %20 &amp; ".repeat(SIZE / 18))),
        text(BASE64_STANDARD.encode(file)),
    ]
}

fn guarded(log: &tempfile::NamedTempFile) -> Server {
    let limit = |call: Call, next: Next| async move {
        // The message is in memory already. Reading its outline is the library's cost, not a layer's.
        assert!(call.params()["arguments"]["content"].is_array());
        let room = call.params().json_len() * 3 + SLACK;
        if call.params().json_len() > SIZE / 2 {
            HEAP.set_limit(HEAP.allocated() + room).unwrap();
        }
        let outcome = next.run(call).await;
        HEAP.set_limit(usize::MAX).unwrap();
        outcome
    };
    // The result is the same text as the params, which have all that a result needs.
    let echo = |call: Call, _: Next| async move {
        Ok::<Reply, Error>(call.params()["arguments"].clone().into())
    };
    let value = json!({"additionalProperties": {"type": "integer"}, "items": {"minimum": 0}});
    let value = json!({"allOf": [value], "if": {"uniqueItems": true}, "then": {"minItems": 1}});
    let input = json!({"properties": {"structuredContent": value}});
    let closed = json!({"additionalProperties": false, "items": false, "maxLength": 0});
    let closed = json!({"anyOf": [closed, {"type": "null"}], "unevaluatedProperties": false});
    let tools = json!({"tools": [
        {"name": "t", "inputSchema": input, "outputSchema": value},
        {"name": "closed", "inputSchema": {"properties": {"structuredContent": closed}}},
    ]});
    server()
        .receiving("limit", Layer::new(limit).only_named("tools/call").first())
        .receiving("trace", Trace::new())
        .receiving("metrics", Metrics::new())
        .receiving("audit", Audit::to_file(log).unwrap().payloads(true))
        .receiving("rate", RateLimit::per_second(1000))
        .extension(Access::allow_by_default().rule(Rule::deny().tool("x").resource("file:///x")))
        .extension(Redact::new().literal("hunter2").key("password"))
        .extension(Cache::new())
        .extension(Validate::new())
        .receiving("retry", Retry::new().tool("t"))
        .receiving("timeout", Timeout::new(Duration::from_secs(3600)))
        .receiving("slots", ConcurrencyLimit::new(1))
        .receiving("size", SizeLimit::new(SIZE * 2))
        .receiving("echo", Layer::new(echo).only_named("tools/call").last())
        .mount(Upstream(move |call: &Call| {
            Ok(if call.method() == "tools/list" { tools.clone() } else { Value::Null })
        }))
        .build()
        .unwrap()
}

#[test]
fn a_message_takes_at_most_four_times_its_size() {
    // The heap is the whole process's, so the test runs alone in another. Past the limit, that aborts.
    if env::var_os("IS_ALONE").is_none() {
        let mut alone = Command::new(env::current_exe().unwrap());
        let output = alone.args(["memory::", "--nocapture"]).env("IS_ALONE", "1").output().unwrap();
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(output.status.success() && stdout.contains("1 passed"), "{stdout}{stderr}");
        return;
    }
    block_on(async {
        let log = tempfile::NamedTempFile::new().unwrap();
        let client = PIPE.connect(client(), &guarded(&log)).await;
        // The first call compiles the schemas.
        for shape in ["[1]".to_owned()].into_iter().chain(shapes()) {
            println!("{shape:.40}");
            let arguments = format!(r#"{{"content":[],"structuredContent":{shape}}}"#);
            let arguments = Payload::parse(&arguments).unwrap();
            for (tool, is_error) in [("t", None), ("closed", Some(true))] {
                let result = client.call_tool(tool, &arguments).await.unwrap();
                assert_eq!(result.is_error, is_error, "{:.400}", result.payload());
            }
        }
    });
}
