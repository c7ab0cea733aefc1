//! What the command keeps out of its messages and its children's environment.

use axum::{Json, Router};
use http::{HeaderMap, StatusCode};
use mcp_extend_testkit::serve_router;
use serde_json::json;

use crate::support::{command, configured, proxy_command, run};

#[tokio::test]
async fn a_secret_in_the_wrong_place_is_not_repeated() {
    let remote = "[[layer]]\nuse = 'interceptors'\n[[layer.remotes]]\nname = 'a'\n";
    for config in [
        "[[layer]]\nuse = 'redact'\nliterals = 'hunter2'",
        "[[layer]]\nuse = 'redact'\nliterals = 'a\", expected hunter2'",
        "[[layer]]\nuse = 'redact'\nliterals = [2222222]",
        "[[layer]]\nuse = 'redact'\nliterals = [hunter2]",
        "[[layer]]\nuse = 'redact'\nliterals_env = ['hunter2']",
        "[[layer]]\nuse = 'access'\ndefault = 'hunter2'",
        "[[layer]]\nuse = 'tasks'\nstorage = 'mysql://me:hunter2@localhost/db'",
        "[[layer]]\nuse = 'tasks'\nstorage = 'postgres://me:hunter2@localhost:port/db'",
        "callers = 'hunter2'",
        "[callers]\nann = 'tok-hunter2.x'",
        "[callers]\nann = 'AKIA2222222EXAMPLE'",
        &format!("{remote}url = 'http://127.0.0.1/mcp'\nbearer_env = 'ghp_hunter2'"),
        &format!("{remote}url = 'htp://me:hunter2@localhost/mcp'"),
        &format!("{remote}command = 'policy --key hunter2'"),
    ] {
        let ran = run(proxy_command(configured(config).path()).arg("--check")).await;
        let leaks = ["hunter2", "2222222"].iter().any(|secret| ran.stderr.contains(secret));
        assert!(ran.code == 2 && ran.stderr.contains("proxy.toml:") && !leaks, "{config}\n{ran:?}");
    }
}

#[tokio::test]
async fn a_telemetry_endpoint_is_not_repeated() {
    let folder = configured("[[layer]]\nuse = 'trace'");
    let mut command = proxy_command(folder.path());
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://me:hunter2@127.0.0.1/a b");
    let ran = run(command.args(["--", "absent"])).await;
    assert!(ran.stderr.contains("invalid endpoint") && !ran.stderr.contains("hunter2"), "{ran:?}");
}

#[cfg(unix)]
#[tokio::test]
async fn a_child_inherits_none_of_the_proxys_credentials() {
    let folder = configured("[callers]\nann = 'ANN'\n[[layer]]\nuse = 'trace'");
    let mut command = proxy_command(folder.path());
    for variable in ["ANN", "OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"] {
        command.env(variable, "authorization=hunter2");
    }
    let seen = folder.path().join("environment");
    run(command.env("SEEN", &seen).args(["--check", "--", "sh", "-c", "env > \"$SEEN\""])).await;
    let seen = std::fs::read_to_string(seen).unwrap();
    assert!(seen.contains("SEEN=") && !seen.contains("hunter2"));
}

#[cfg(unix)]
#[tokio::test]
async fn an_interceptor_starts_in_the_configurations_folder_without_secrets() {
    use crate::support::{Proxy, origin, say, serve};

    let folder = configured(
        "[[layer]]\nuse = 'redact'\nliterals_env = ['KEY']\n\
         [[layer]]\nuse = 'interceptors'\nremotes = [{ name = 'a', command = ['./shell', 'policy.sh'] }]",
    );
    std::os::unix::fs::symlink("/bin/sh", folder.path().join("shell")).unwrap();
    std::fs::write(folder.path().join("policy.sh"), "echo \"key=$KEY\" >> ran").unwrap();
    let url = serve(origin()).await;
    let proxy =
        Proxy::start(proxy_command(folder.path()).env("KEY", "hunter2"), &["--url", &url]).await;
    // The script is no server, so the call is refused once it has ended.
    let refused = async { say(&proxy.connect("any").await?, "hi").await }.await;
    let seen = std::fs::read_to_string(folder.path().join("ran")).unwrap();
    assert!(refused.is_err() && seen.starts_with("key=\n"), "{seen}");
}

#[tokio::test]
async fn a_card_on_this_machine_is_fetched_with_a_user_agent_and_no_web_proxy() {
    let card = async |headers: HeaderMap| {
        let agent = headers["user-agent"].to_str().unwrap();
        Json(json!({"name": "a/b", "version": "1", "description": agent}))
    };
    let site = serve_router(Router::new().fallback(card)).await;
    let web_proxy = serve_router(Router::new().fallback(StatusCode::BAD_GATEWAY)).await;
    let mut inspect = command(&["inspect", "--card", "--url", &format!("{site}/mcp/hunter2")]);
    inspect.env_remove("NO_PROXY").env_remove("no_proxy");
    let ran = run(inspect.envs([("HTTP_PROXY", &web_proxy), ("http_proxy", &web_proxy)])).await;
    assert!(ran.code == 0 && ran.stdout.contains("mcp-extend-server-card/"), "{ran:?}");
}
