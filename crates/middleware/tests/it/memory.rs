//! A message takes at most four times its size on its way through all layers, whatever its shape.

use std::{alloc::System, env, path::Path, process::Command, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use cap::Cap;
use mcp_extend::{
    Call, Error, ErrorKind, Layer, Next, Payload, Reply, Server, code, rmcp::ServerHandler,
};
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
        .rule(Rule::deny().tool("x").prompt("x").resource("file:///x").resource("x:x"))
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
        if call.params().json_len() > SIZE / 2 && !call.is_subrequest() {
            HEAP.set_limit(HEAP.allocated() + room).unwrap();
        }
        let is_nested = call.is_subrequest();
        let outcome = next.run(call).await;
        if !is_nested {
            HEAP.set_limit(usize::MAX).unwrap();
        }
        outcome
    };
    // The result is the same text as the params, which have all that a result needs.
    let echo = |call: Call, _: Next| async move {
        Ok::<Reply, Error>(call.params()["arguments"].clone().into())
    };
    // So is a list, where the request brings one.
    let list = |call: Call, next: Next| async move {
        match call.params().get("arguments") {
            Some(result) => Ok(result.clone().into()),
            None => next.run(call).await,
        }
    };
    let list = Layer::new(list).only_named("tools/list").only_named("prompts/list");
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
        .receiving("limit", Layer::new(limit).first())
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
        .receiving("list", list.only_named("resources/list").last())
        .mount(Upstream(move |call: &Call| {
            Ok(if call.method() == "tools/list" { tools.clone() } else { Value::Null })
        }))
        .build()
        .unwrap()
}

/// The heap is the whole process's, so a test runs alone in another. Past the heap's limit, that aborts.
fn is_alone(test: &str) -> bool {
    if env::var_os("IS_ALONE").is_some() {
        return true;
    }
    let mut alone = Command::new(env::current_exe().unwrap());
    let output = alone.args([test, "--nocapture"]).env("IS_ALONE", "1").output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success() && stdout.contains("1 passed"), "{stdout}{stderr}");
    false
}

/// As many of `item` as make up `SIZE`, with commas between them.
fn many(item: &str) -> String {
    vec![item; SIZE / (item.len() + 1)].join(",")
}

#[test]
fn a_list_or_result_that_is_rewritten_takes_at_most_four_times_its_size() {
    if !is_alone("memory::a_list_or_result") {
        return;
    }
    block_on(async {
        let folder = tempfile::tempdir().unwrap();
        let client = PIPE.connect(client(), &guarded(folder.path())).await;
        let echo = async |method: &str, result: String| {
            println!("{method} {result:.60}");
            let name = if method == "tools/call" { r#""name":"t","# } else { "" };
            let params = Payload::parse(&format!(r#"{{{name}"arguments":{result}}}"#));
            client.call_named::<Payload>(method, params.unwrap()).await
        };
        let count = |list: &Payload| list.iter_items().count();

        for (key, denied, other) in [
            ("tools", r#"{"name":"x","inputSchema":{}}"#, r#"{"name":"y","inputSchema":{}}"#),
            ("prompts", r#"{"name":"x"}"#, r#"{"name":"y"}"#),
            ("resources", r#"{"name":"","uri":"x:x"}"#, r#"{"name":"","uri":"x:y"}"#),
        ] {
            let list = format!(r#"{{"{key}":[{denied},{}]}}"#, many(other));
            let list = echo(&format!("{key}/list"), list).await.unwrap();
            // None of the tools is pinned.
            let kept = if key == "tools" { 0 } else { SIZE / (other.len() + 1) };
            assert_eq!(count(&list[key]), kept);
        }

        let call = async |members: String| {
            echo("tools/call", format!(r#"{{"n":0,"structuredContent":1,{members}}}"#)).await
        };
        // The first call compiles the schemas.
        call(r#""content":[]"#.into()).await.unwrap();
        let wide = |value: &str| {
            let members = (0..SIZE / (value.len() + 9)).map(|n| format!(r#""{n:05x}":{value}"#));
            members.collect::<Vec<_>>().join(",")
        };
        for members in [wide("0"), wide(r#"[{"uri":"x:x"}]"#), wide(r#"{"uri":"x:y"}"#)] {
            let result = call(format!(r#""content":[],"x":[{{"uri":"x:x"}}],{members}"#)).await;
            assert!(!result.unwrap().to_json().contains("x:x"));
        }

        let link =
            |name: &str| format!(r#"{{"type":"resource_link","name":"{name}","uri":"x:x"}}"#);
        let links = many(&link(&"a".repeat(30)));
        let result = call(format!(r#""content":[{links}]"#)).await.unwrap();
        assert!(result["content"].iter_items().all(|block| block["type"] == "text"));
        assert_eq!(result["isError"].as_bool(), Some(true));
        let tiny = call(format!(r#""content":[{}]"#, many(&link("")))).await.unwrap_err();
        assert!(tiny.message().contains("too many resources"), "{tiny}");
    });
}

#[tokio::test]
async fn the_index_of_a_list_of_tiny_entries_counts_against_the_memory() {
    let tools = (0..10_000).map(|n| json!({"name": n.to_string(), "inputSchema": {}}));
    let tools = json!({"tools": tools.collect::<Vec<_>>()});
    for (memory, fits) in [(4 << 20, false), (16 << 20, true)] {
        let tools = tools.clone();
        let upstream = Upstream(move |call: &Call| {
            Ok(if call.method() == "tools/list" { tools.clone() } else { json!({"content": []}) })
        });
        let server = server().limits(|it| (it.message_size, it.memory) = (1 << 20, memory));
        let server = server.extension(Validate::new()).mount(upstream).build().unwrap();
        match PIPE.connect(client(), &server).await.call_tool("1", ()).await {
            Ok(_) => assert!(fits),
            Err(error) => {
                assert!(!fits && error.code() == code::OVERLOADED, "{error}");
                assert!(error.message().contains("A list of 10000 entries"), "{error}");
            }
        }
    }
}

#[test]
fn a_mounted_handler_decodes_no_more_than_is_counted() {
    #[derive(Clone)]
    struct Handler;
    impl ServerHandler for Handler {
        fn get_info(&self) -> mcp_extend::rmcp::model::ServerConfig {
            let mut info = mcp_extend::rmcp::model::ServerConfig::default();
            info.capabilities.tools = Some(Default::default());
            info
        }
    }

    if !is_alone("memory::a_mounted_handler") {
        return;
    }
    block_on(async {
        let server = server().limits(|it| (it.message_size, it.memory) = (SIZE * 2, SIZE * 4));
        let client = PIPE.connect(client(), &server.mount(Handler).build().unwrap()).await;
        let members = |count: usize| {
            let members: Vec<_> = (0..count).map(|n| format!(r#""{n:05x}":0"#)).collect();
            format!("{{{}}}", members.join(","))
        };
        // Lists and maps are emptiest just after they have grown.
        let items =
            ["0", r#""a""#, "[0]", "[[[0]]]", "[0,0,0,0,0]", r#"{"a":0}"#, r#"{"":{"":[]}}"#];
        let items = items.map(String::from).into_iter().chain([4, 8, 12, 15].map(members));
        let lists = items.map(|item| {
            let count = (SIZE / (item.len() + 1)).next_power_of_two() / 2 + 1;
            format!("[{}]", vec![item; count].join(","))
        });
        for shape in lists.chain([members(28_673)]) {
            let before = HEAP.allocated();
            let decoded: Value = serde_json::from_str(&shape).unwrap();
            let taken = HEAP.allocated() - before;
            drop(decoded);

            let arguments = Payload::object().with("a", Payload::parse(&shape).unwrap());
            let refusal = client.call_tool("t", arguments).await.unwrap_err();
            let counted = refusal.message().split(' ').find_map(|word| word.parse::<usize>().ok());
            println!("{taken} taken, {counted:?} counted: {shape:.40}");
            assert!(refusal.message().contains("once it is decoded"), "{refusal}");
            assert!(taken <= counted.unwrap() + shape.len());
        }
    });
}

#[test]
fn a_message_takes_at_most_four_times_its_size() {
    if !is_alone("memory::a_message_takes") {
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
