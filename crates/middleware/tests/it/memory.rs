//! A message takes at most four times its size on its way through all layers, whatever its shape.

use std::{alloc::System, env, path::Path, process::Command, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use cap::Cap;
use mcp_extend::{Call, Error, ErrorKind, Layer, Next, Payload, Reply, Server};
use mcp_extend_middleware::{
    access::{Access, Condition, Rule},
    audit::Audit,
    cache::Cache,
    concurrency_limit::ConcurrencyLimit,
    metrics::Metrics,
    pins::{Lock, Pins},
    rate_limit::RateLimit,
    redact::Redact,
    retry::Retry,
    size_limit::SizeLimit,
    spans::Spans,
    timeout::Timeout,
    tower::Tower,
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
        text(format!("\"/srv/{}\0\"", r"ΐ%ff\../".repeat(SIZE / 10))),
    ]
}

/// Reads every shape as a path, a text and a list, and refuses none.
fn rules() -> Access {
    let path = || Condition::matches(["*/.env"]).and(Condition::under(["/srv"]));
    let any = path().and(Condition::one_of(["a"])).and(Condition::each(path()));
    let any = any.and(Condition::member("00000", path()));
    Access::allow_by_default()
        .rule(Rule::deny().tool("x").resource("file:///x"))
        .rule(Rule::allow().tool("t").argument("structuredContent", any))
        .rule(
            Rule::deny()
                .tool("t")
                .argument("content", Condition::each(path()))
                .argument("n", Condition::one_of([1])),
        )
}

fn guarded(folder: &Path) -> Server {
    let limit = |call: Call, next: Next| async move {
        // The message is in memory already. Reading its outline is the library's cost, not a layer's.
        let _ = (&call.params()["arguments"]["content"], &call.meta()["a"]);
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
    let listed: Lock = Payload::from(tools["tools"].clone()).items().iter().cloned().collect();
    listed.write(folder.join("lock")).unwrap();
    let stack = tower::ServiceBuilder::new().load_shed().concurrency_limit(8);
    server()
        .receiving(
            "limit",
            Layer::new(limit).only_named("tools/call").only_named("resources/read").first(),
        )
        .receiving("spans", Spans::new())
        .receiving("trace", Trace::new())
        .receiving("metrics", Metrics::new())
        .receiving("audit", Audit::to_file(folder.join("log")).unwrap().payloads(true))
        .receiving("rate", RateLimit::per_second(1000))
        .extension(rules())
        .extension(Pins::new(folder.join("lock")))
        .extension(Redact::new().literal("hunter2").key("password"))
        .extension(Cache::new())
        .extension(Validate::new())
        .receiving("retry", Retry::new().tool("t"))
        .receiving("timeout", Timeout::new(Duration::from_secs(3600)))
        .receiving("slots", ConcurrencyLimit::new(1))
        .receiving("size", SizeLimit::new(SIZE * 2))
        .receiving("tower", Tower::new(stack))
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
        let folder = tempfile::tempdir().unwrap();
        let subscriber = tracing_subscriber::fmt().with_writer(std::io::sink).finish();
        let _spans = tracing_subscriber::util::SubscriberInitExt::set_default(subscriber);
        let client = PIPE.connect(client(), &guarded(folder.path())).await;
        // The first call compiles the schemas.
        for shape in ["[1]".to_owned()].into_iter().chain(shapes()) {
            println!("{shape:.40}");
            let arguments = format!(r#"{{"content":[],"n":0,"structuredContent":{shape}}}"#);
            let arguments = Payload::parse(&arguments).unwrap();
            for (tool, is_error) in [("t", None), ("closed", Some(true))] {
                let result = client.call_tool(tool, &arguments).await.unwrap();
                assert_eq!(result.is_error, is_error, "{:.400}", result.payload());
            }
            // Access rules read through a result for what they deny, and copy the list that holds it.
            if let Some(items) = shape.strip_prefix('[') {
                let denied = r#"{"type":"resource_link","name":"x","uri":"file:///x"}"#;
                let result = format!(
                    r#"{{"content":[],"n":0,"structuredContent":1,"x":[{denied},{items}}}"#
                );
                let result = client.call_tool("t", Payload::parse(&result).unwrap()).await.unwrap();
                let count = |list: &Payload| list.iter_items().count();
                assert_eq!(count(&result.payload()["x"]), count(&Payload::parse(&shape).unwrap()));
            }
            // The layers read the params themselves too.
            let members = shape.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
            let mut places =
                ["name", "uri", "uris"].map(|key| format!(r#""{key}":{shape}"#)).to_vec();
            places.extend(members.map(|it| format!(r#""name":"t",{it}"#)));
            places.extend(members.map(|it| format!(r#""name":"t","arguments":{{"n":0,{it}}}"#)));
            places.extend(members.map(|it| format!(r#""name":"t","_meta":{{{it}}}"#)));
            for (place, method) in
                places.iter().flat_map(|it| [(it, "tools/call"), (it, "resources/read")])
            {
                println!("{method} {place:.40}");
                let params = Payload::parse(&format!("{{{place}}}")).unwrap();
                let outcome = client.call_named::<Payload>(method, params).await;
                assert!(outcome.is_ok() || outcome.is_err_and(|it| it.kind() == ErrorKind::Peer));
            }
        }
    });
}
