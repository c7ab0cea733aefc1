//! Health, metrics, the reload, and the configuration's schema.

use std::{path::Path, sync::Arc};

use mcp_extend::{Call, Entry, Layer, Next, Reply, Revision, method::Elicit};
use mcp_extend_testkit as testkit;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::sync::Barrier;

use crate::support::{Proxy, command, configured, origin, proxy_command, run, say, serve, soon};

/// Gives the line that tells how it went.
async fn reload(proxy: &mut Proxy, folder: &Path, config: &str) -> String {
    std::fs::write(folder.join("proxy.toml"), config).unwrap();
    let pid = Pid::from_raw(proxy.child.id().unwrap().try_into().unwrap()).unwrap();
    kill_process(pid, Signal::HUP).unwrap();
    loop {
        let line = proxy.next_log("").await;
        if line.starts_with("Reloaded") || line.starts_with("Not reloaded") {
            return line;
        }
    }
}

fn access(effect: &str) -> String {
    format!(
        "[[layer]]\nuse = 'access'\ndefault = 'allow'\nrules = [{{ effect = '{effect}', tools = ['say'] }}]\n"
    )
}

#[tokio::test]
async fn anybody_gets_health_and_only_a_scraper_gets_metrics() {
    let config = "callers.ann = 'ANN'\nhttp.metrics_callers = ['ann']\n[[layer]]\nuse = 'metrics'";
    let folder = configured(config);
    let mut proxy = proxy_command(folder.path());
    proxy.envs([("ANN", "a"), ("OTEL_METRICS_EXPORTER", "prometheus")]);
    let proxy = Proxy::start(&mut proxy, &["--url", &serve(origin()).await]).await;
    say(&proxy.connect("a").await.unwrap(), "hi").await.unwrap();

    let get = |path| testkit::http_client().get(proxy.url.replace("/mcp", path));
    for (path, status) in [("/healthz", 200), ("/readyz", 200), ("/metrics", 401)] {
        assert_eq!(get(path).send().await.unwrap().status(), status, "{path}");
    }
    let metrics = get("/metrics").bearer_auth("a").send().await.unwrap().text().await.unwrap();
    let mut counts = metrics.lines().filter(|it| it.contains("operation_duration_seconds_count{"));
    assert!(counts.any(|it| it.contains("tool_name=\"say\"") && it.ends_with(" 1")), "{metrics}");
}

#[tokio::test]
async fn metrics_are_kept_from_callers_who_are_not_named() {
    let config = |name: &str| {
        configured(format!(
            "callers = {{ ann = 'ANN', bob = 'BOB' }}\nhttp.metrics_callers = ['{name}']\n\
             [[layer]]\nuse = 'metrics'"
        ))
    };
    let variables = [("ANN", "a"), ("BOB", "b"), ("OTEL_METRICS_EXPORTER", "prometheus")];
    let (folder, misspelt, url) = (config("ann"), config("an"), serve(origin()).await);
    let proxy = Proxy::start(proxy_command(folder.path()).envs(variables), &["--url", &url]).await;
    for (token, status) in [("a", 200), ("b", 403)] {
        let request = testkit::http_client().get(proxy.url.replace("/mcp", "/metrics"));
        assert_eq!(request.bearer_auth(token).send().await.unwrap().status(), status);
    }
    let unnamed = configured("callers.ann = 'ANN'\n[[layer]]\nuse = 'metrics'");
    let proxy = Proxy::start(proxy_command(unnamed.path()).envs(variables), &["--url", &url]).await;
    let request = testkit::http_client().get(proxy.url.replace("/mcp", "/metrics"));
    assert_eq!(request.bearer_auth("a").send().await.unwrap().status(), 403);

    let ran = run(proxy_command(misspelt.path()).envs(variables).arg("--check")).await;
    assert!(ran.stderr.contains("proxy.toml:2: this name is not in [callers]"), "{ran:?}");
}

#[tokio::test]
async fn a_caller_whom_a_reload_removes_hears_no_more() {
    let upstream = origin().entry(Entry::text("memo:a", "a", "A")).build().unwrap();
    let url = testkit::serve(upstream.http()).await;
    let folder = configured("callers = { ann = 'ANN', bob = 'BOB' }");
    let mut proxy = proxy_command(folder.path());
    let mut proxy = Proxy::start(proxy.envs([("ANN", "a"), ("BOB", "b")]), &["--url", &url]).await;
    let listen = async |token: &str, revision: Revision| {
        let client = testkit::client().revisions(revision..=revision).build().unwrap();
        let client = client.connect(testkit::transport(&proxy.url).bearer(token)).await.unwrap();
        let updates = client.listen(json!({"resourceSubscriptions": ["memo:a"]})).await.unwrap();
        (client, updates)
    };
    let mut bobs_stream = listen("b", Revision::LATEST).await;
    let mut bobs_session = listen("b", Revision::V2025_11_25).await;
    let mut anns = [listen("a", Revision::LATEST).await, listen("a", Revision::V2025_11_25).await];

    reload(&mut proxy, folder.path(), "callers.ann = 'ANN'").await;
    assert!(soon(bobs_stream.1.message()).await.is_none());
    // Each round gives an update for Bob time to arrive.
    for _ in 0..20 {
        upstream.notifier().resource_updated("memo:a");
        for (_, updates) in &mut anns {
            assert_eq!(soon(updates.message()).await.unwrap().params()["uri"], "memo:a");
        }
    }
    tokio::select! {
        biased;
        Some(update) = bobs_session.1.message() => panic!("Bob got {update:?}"),
        () = std::future::ready(()) => {}
    }
}

#[tokio::test]
async fn a_reload_reaches_open_sessions_and_a_bad_file_changes_nothing() {
    let (both, ann) = ("callers = { ann = 'ANN', bob = 'BOB' }\n", "callers.ann = 'ANN'\n");
    let folder = configured(both);
    let mut proxy = proxy_command(folder.path());
    proxy.envs([("ANN", "a"), ("BOB", "b")]);
    let mut proxy = Proxy::start(&mut proxy, &["--url", &serve(origin()).await]).await;
    let session = testkit::client().revisions(..Revision::LATEST).build().unwrap();
    let session = session.connect(testkit::transport(&proxy.url).bearer("a")).await.unwrap();
    let bob = proxy.connect("b").await.unwrap();

    let redact = "[[layer]]\nuse = 'audit'\nfile = 'audit.jsonl'\n[[layer]]\nuse = 'redact'\npatterns = ['h.']\n";
    let line = reload(&mut proxy, folder.path(), &format!("{ann}{redact}")).await;
    assert!(line.starts_with("Reloaded"), "{line}");
    assert_eq!(say(&session, "hi").await.unwrap(), "[redacted]");
    assert!(say(&bob, "hi").await.is_err());

    let bad_files = [
        (format!("{ann}[[layer]]\nuse = 'acess'"), "proxy.toml:3"),
        (format!("{ann}limits.calls = 5"), "`limits`"),
        (access("deny"), "[callers]"),
        (String::new(), "no settings"),
    ];
    for (config, cause) in bad_files {
        let line = reload(&mut proxy, folder.path(), &config).await;
        assert!(line.starts_with("Not reloaded") && line.contains(cause), "{line}");
        assert_eq!(say(&session, "hi").await.unwrap(), "[redacted]");
    }
    reload(&mut proxy, folder.path(), &format!("{ann}{}", access("deny"))).await;
    assert!(say(&session, "hi").await.is_err());
}

#[tokio::test]
async fn a_reload_gives_nobody_a_new_allowance() {
    let limit = |calls| {
        format!("layer = [{{ use = 'rate-limit', calls = {calls}, period_ms = 3_600_000 }}]")
    };
    let (folder, url) = (configured(limit(1)), serve(origin()).await);
    let mut proxy = Proxy::start(&mut proxy_command(folder.path()), &["--url", &url]).await;
    let client = proxy.connect("any").await.unwrap();
    say(&client, "hi").await.unwrap();
    for (calls, is_served) in [(1, false), (2, true), (2, false)] {
        reload(&mut proxy, folder.path(), &limit(calls)).await;
        assert_eq!(say(&client, "hi").await.is_ok(), is_served, "{calls}");
    }
}

#[tokio::test]
async fn a_question_that_is_open_during_a_reload_can_be_answered() {
    let folder = configured(access("ask"));
    let url = serve(origin()).await;
    let mut proxy = Proxy::start(&mut proxy_command(folder.path()), &["--url", &url]).await;
    for revision in [Revision::LATEST, Revision::V2025_11_25] {
        let barrier = Arc::new(Barrier::new(2));
        let shared = barrier.clone();
        let user = Layer::new(move |_: Call, _: Next| {
            let barrier = shared.clone();
            async move {
                barrier.wait().await;
                barrier.wait().await;
                Reply::new(json!({"action": "accept"}))
            }
        });
        let client = testkit::client().revisions(revision..=revision);
        let client = client.capability("elicitation", ()).receiving("user", user.only::<Elicit>());
        let client = client.build().unwrap().connect(testkit::transport(&proxy.url)).await.unwrap();
        let meanwhile = async {
            barrier.wait().await;
            reload(&mut proxy, folder.path(), &access("ask")).await;
            barrier.wait().await;
        };
        assert_eq!(tokio::join!(say(&client, "hi"), meanwhile).0.unwrap(), "hi");
    }
}

#[tokio::test]
async fn the_schema_takes_the_manuals_configurations_and_refuses_mistakes() {
    let schema: Value = serde_json::from_str(&run(&mut command(&["schema"])).await.stdout).unwrap();
    let schema = jsonschema::validator_for(&schema).unwrap();
    let check = |config: &str| {
        let config = serde_json::to_value(config.parse::<toml::Table>().unwrap()).unwrap();
        schema.validate(&config).map_err(|error| error.to_string())
    };
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    for page in ["access.md", "gateway.md", "proxy.md"] {
        let text = std::fs::read_to_string(docs.join(page)).unwrap();
        let blocks = text.split("```toml\n").skip(1).filter_map(|it| it.split("```").next());
        let configs: Vec<_> = blocks.filter(|block| block.contains("[[layer]]")).collect();
        assert!(!configs.is_empty(), "{page}");
        for config in configs {
            assert_eq!(check(config), Ok(()), "{page}: {config}");
        }
    }
    assert_eq!(check("layer = [{ use = 'tasks', storage = 'x', ttl_ms = 5 }]"), Ok(()));
    for mistake in [
        "layers = []",
        "layer = [{ use = 'acess' }]",
        "layer = [{ use = 'timeout' }]",
        "layer = [{ use = 'audit', payload = true }]",
        "layer = [{ use = 'tasks', storage = 'x', ttl = 5 }]",
        "upstreams.a.args = 'x'",
    ] {
        assert!(check(mistake).is_err(), "{mistake}");
    }
}
