//! Each section of the configuration has its effect on calls.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use mcp_extend::{Builder, Client, Context, Entry, Error, ErrorKind, Payload, Server, code};
use mcp_extend_interceptors::{Interceptor, Interceptors, Invocation, Mutation};
use mcp_extend_tasks::{Mode, Started, Tasks, TasksClient, TasksHost};
use mcp_extend_testkit as testkit;
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Proxy, configured, origin, proxy_command, say, serve, soon};

/// A client whose child is a proxy on standard input and output.
async fn through(folder: &TempDir, server: Builder<Server>) -> Client {
    let mut proxy = proxy_command(folder.path());
    proxy.args(["--url", &serve(server).await]);
    soon(testkit::client().extension(TasksHost).build().unwrap().connect(proxy)).await.unwrap()
}

#[tokio::test]
async fn tokens_name_callers_for_rules_limits_and_the_audit_log() {
    let folder = configured(
        r#"
        callers = { ann = "ANN", bob = "BOB" }
        layer = [
            { use = "audit", file = "audit.jsonl" },
            { use = "access", default = "deny", rules = [{ effect = "allow", callers = ["ann"], tools = ["say"] }] },
            { use = "rate-limit", calls = 1, period_ms = 3_600_000 },
            { use = "redact", literals_env = ["KEY"] },
        ]"#,
    );
    let mut command = proxy_command(folder.path());
    command.envs([("ANN", "ann's"), ("BOB", "bob's"), ("KEY", "hunter2")]);
    let proxy = Proxy::start(&mut command, &["--url", &serve(origin()).await]).await;

    assert_eq!(proxy.connect("guess").await.unwrap_err().kind(), ErrorKind::Unauthorized);
    let (ann, bob) = (proxy.connect("ann's").await.unwrap(), proxy.connect("bob's").await.unwrap());
    assert_eq!(say(&ann, "it is hunter2").await.unwrap(), "it is [redacted]");
    assert_eq!(say(&ann, "again").await.unwrap_err().code(), code::OVERLOADED);
    assert_eq!(say(&bob, "hi").await.unwrap_err().code(), code::INVALID_PARAMS);

    let log = folder.path().join("audit.jsonl");
    let read = || {
        tokio::task::spawn_blocking({
            let log = log.clone();
            || std::fs::read_to_string(log).unwrap()
        })
    };
    soon(async { while read().await.unwrap().matches("tools/call").count() < 3 {} }).await;
    let log = read().await.unwrap();
    assert!(
        log.contains(r#""bob""#) && !log.contains("hunter2") && !log.contains("bob's"),
        "{log}"
    );
}

#[tokio::test]
async fn limits_refuse_what_is_past_them() {
    let folder = configured(
        r#"layer = [
            { use = "size-limit", bytes = 100_000, methods = { "tools/call" = 1000 } },
            { use = "timeout", limit_ms = 60_000, methods = { "com.example/slow" = 1 } },
            { use = "concurrency-limit", slots = 0, exempt = ["server/discover", "tools/call", "com.example/slow"] },
        ]"#,
    );
    let slow = |(), _| std::future::pending::<Result<Payload, Error>>();
    let client = through(&folder, origin().on_named_request("com.example/slow", slow)).await;
    assert_eq!(say(&client, "short").await.unwrap(), "short");
    assert!(say(&client, &"x".repeat(2000)).await.unwrap().contains("1000"));
    let late = soon(client.call_named::<Payload>("com.example/slow", ())).await.unwrap_err();
    assert!(late.message().contains("time"), "{late}");
    assert_eq!(client.list_tools().await.unwrap_err().code(), code::OVERLOADED);
}

#[tokio::test]
async fn a_read_is_retried_and_then_cached_and_arguments_are_validated() {
    let folder = configured(
        r#"layer = [
            { use = "cache", methods = ["com.example/read"] },
            { use = "validate" },
            { use = "retry", methods = ["com.example/read"], backoff_ms = [1, 1] },
        ]"#,
    );
    let reads = Arc::new(AtomicUsize::new(0));
    let server = origin().on_named_request("com.example/read", move |(), _| {
        std::future::ready(match reads.fetch_add(1, Ordering::SeqCst) {
            0 => Err(Error::new(code::OVERLOADED, "Busy")),
            read => Ok(json!({"read": read, "ttlMs": 600_000, "cacheScope": "public"})),
        })
    });
    let strict = Entry::tool("strict", |_: Payload, _| async { Ok("ran".to_owned()) });
    let strict = strict.set("inputSchema", json!({"type": "object", "required": ["city"]}));
    let client = through(&folder, server.entry(strict)).await;
    for _ in 0..2 {
        let result = client.call_named::<Payload>("com.example/read", ()).await.unwrap();
        assert_eq!(result["read"].as_i64(), Some(1));
    }
    let refusal = client.call_tool("strict", ()).await.unwrap();
    assert!(refusal.is_error == Some(true) && refusal.payload().to_json().contains("city"));
}

#[tokio::test]
async fn a_handshake_server_gains_tasks_skills_and_remote_interceptors() {
    async fn shout(invocation: Invocation) -> Result<Mutation, Error> {
        Ok(Mutation::replace(Payload::parse(
            &invocation.payload.to_json().replace("quiet", "LOUD"),
        )?))
    }
    let hosted =
        Interceptors::new().host(Interceptor::mutator("shout", shout).on_response(["tools/call"]));
    let policy = serve(testkit::server().extension(hosted)).await;
    let folder = configured(format!(
        r#"layer = [
            {{ use = "interceptors", remotes = [{{ name = "policy", url = "{policy}" }}] }},
            {{ use = "tasks", storage = "tasks.db", tools = {{ say = "optional" }} }},
            {{ use = "skills", folder = "skills" }},
        ]"#
    ));
    std::fs::create_dir_all(folder.path().join("skills/a")).unwrap();
    let skill = "---\nname: a\ndescription: A skill\n---\n";
    std::fs::write(folder.path().join("skills/a/SKILL.md"), skill).unwrap();

    let client = through(&folder, origin().revisions(..mcp_extend::Revision::LATEST)).await;
    let started = client.start_tool("say", json!({"text": "quiet"})).await.unwrap();
    let Started::Task(task) = started else { panic!("the call is not a task") };
    assert_eq!(json!(soon(task.result()).await.unwrap())["content"][0]["text"], "LOUD");
    assert!(folder.path().join("tasks.db").exists());
    assert_eq!(
        client.read_resource("skill://a/SKILL.md").await.unwrap().payload()["contents"][0]["text"],
        skill
    );
}

/// What a proxy with these variables has exported by its end: each path, with its body.
async fn exported_with(variables: &[(&str, &str)]) -> Vec<String> {
    let (exported, mut exports) = tokio::sync::mpsc::unbounded_channel();
    let receiver =
        axum::Router::new().fallback(move |uri: http::Uri, body: bytes::Bytes| async move {
            let _ = exported.send(format!("{uri} {}", String::from_utf8_lossy(&body)));
        });
    let folder = configured(r#"layer = [{ use = "trace" }, { use = "metrics" }]"#);
    let mut proxy = proxy_command(folder.path());
    proxy.args(["--url", &serve(origin()).await]);
    proxy.env("OTEL_EXPORTER_OTLP_ENDPOINT", testkit::serve_router(receiver).await);
    proxy.envs(variables.iter().copied());
    let client = soon(testkit::client().build().unwrap().connect(proxy)).await.unwrap();
    say(&client, "hi").await.unwrap();
    client.close().await;
    std::iter::from_fn(|| exports.try_recv().ok()).collect()
}

#[tokio::test]
async fn the_standard_variables_turn_export_off_and_name_the_service() {
    assert_eq!(exported_with(&[("OTEL_SDK_DISABLED", "TRUE")]).await, [""; 0]);
    let named = ("OTEL_RESOURCE_ATTRIBUTES", "service.name=front-door");
    for (off, left) in
        [("OTEL_TRACES_EXPORTER", "/v1/metrics"), ("OTEL_METRICS_EXPORTER", "/v1/traces")]
    {
        let exports = exported_with(&[(off, "none"), named, ("OTEL_SERVICE_NAME", "")]).await;
        let is_expected =
            |export: &String| export.starts_with(left) && export.contains("front-door");
        assert!(!exports.is_empty() && exports.iter().all(is_expected), "{exports:?}");
    }
}

#[tokio::test]
async fn traces_and_metrics_are_exported_before_the_proxy_ends() {
    let exports = exported_with(&[]).await;
    for (path, text) in
        [("/v1/traces", "tools/call say"), ("/v1/metrics", "mcp.server.operation.duration")]
    {
        assert!(exports.iter().any(|it| it.starts_with(path) && it.contains(text)), "{exports:?}");
    }
}

#[tokio::test]
async fn an_upstream_can_be_spared_discovery() {
    let folder = configured("upstream.handshake_only = true");
    let version = |(), cx: Context| async move { Ok(json!({"version": cx.revision().as_str()})) };
    let client = through(&folder, origin().on_named_request("com.example/version", version)).await;
    let result = client.call_named::<Payload>("com.example/version", ()).await.unwrap();
    assert_eq!(client.revision().as_str(), "2025-11-25");
    assert_eq!(result["version"], "2025-11-25");
}

#[tokio::test]
async fn validate_knows_the_tool_of_an_upstreams_task_after_a_restart() {
    let typed = |(), _| async {
        Ok(mcp_extend::rmcp::Json(std::collections::BTreeMap::from([("n".to_owned(), 1)])))
    };
    let folder = configured("[[layer]]\nuse = 'validate'");
    let tasks = Tasks::sqlite(folder.path().join("tasks.db")).tool("say", Mode::Optional);
    let url = serve(origin().tool("typed", "", typed).extension(tasks)).await;
    let start = async || {
        let mut command = proxy_command(folder.path());
        let proxy =
            Proxy::start(command.env("XDG_STATE_HOME", folder.path()), &["--url", &url]).await;
        let client = testkit::client().extension(TasksHost).build().unwrap();
        (client.connect(testkit::transport(&proxy.url)).await.unwrap(), proxy)
    };

    let (client, mut proxy) = start().await;
    let started = client.start_tool("say", json!({"text": "kept"})).await.unwrap();
    let Started::Task(task) = started else { panic!("the call is not a task") };
    proxy.child.kill().await.unwrap();

    let (client, _proxy) = start().await;
    let result = soon(client.task(task.id()).result()).await.unwrap();
    assert_eq!(json!(result)["content"][0]["text"], "kept");
}
