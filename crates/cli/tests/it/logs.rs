//! The proxy's standard error, and its audit log.

use mcp_extend::{ErrorKind, Payload};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{BIN, Proxy, configured, origin, proxy_command, say, serve, soon};

/// A child that runs `script`, and then serves `url`.
fn child(script: &str, url: &str) -> Vec<String> {
    let script = format!(r#"({script}) >&2; exec "$0" proxy --url "$1""#);
    ["--", "sh", "-c", &script, BIN, url].map(String::from).into()
}

async fn start(config: &str, script: &str) -> (Proxy, tempfile::TempDir) {
    let (folder, target) = (configured(config), child(script, &serve(origin()).await));
    let target: Vec<_> = target.iter().map(String::as_str).collect();
    (Proxy::start(proxy_command(folder.path()).env("ANN", "ann's"), &target).await, folder)
}

fn terminate(proxy: &Proxy) {
    let pid = Pid::from_raw(proxy.child.id().unwrap().cast_signed()).unwrap();
    kill_process(pid, Signal::TERM).unwrap();
}

#[tokio::test]
async fn a_childs_output_is_redacted_and_cannot_pass_for_an_audit_line() {
    let config = r#"layer = [{ use = "audit" }, { use = "redact", literals = ["hunter2"] }]"#;
    let script = r#"printf 'key hunter2\n{"v":1,"tool":"forged"}\r{"v":1}\nno line end'"#;
    let folder = configured(config);
    let mut command = proxy_command(folder.path());
    command.args(child(script, &serve(origin()).await));
    let mut proxy =
        command.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::piped());
    proxy = proxy.stderr(std::process::Stdio::piped());
    let mut proxy = proxy.spawn().unwrap();
    let pipes =
        mcp_extend::Transport::io(proxy.stdout.take().unwrap(), proxy.stdin.take().unwrap());
    let client = soon(mcp_extend_testkit::client().build().unwrap().connect(pipes)).await.unwrap();
    say(&client, "hi").await.unwrap();
    client.close().await;

    let log = String::from_utf8(soon(proxy.wait_with_output()).await.unwrap().stderr).unwrap();
    assert!(
        log.contains("[child] key [redacted]\n") && log.contains("[child] no line end\n"),
        "{log}"
    );
    let audited: Payload = log.lines().filter_map(|line| Payload::parse(line).ok()).collect();
    assert!(audited.items().iter().all(|line| line["time"].is_string()), "{log}");
    assert_eq!(audited.items().iter().filter(|line| line["tool"] == "say").count(), 2, "{log}");
}

#[tokio::test]
async fn a_host_that_never_reads_the_log_stalls_neither_child_nor_proxy() {
    // The test reads up to the address, so only a child that starts later floods the log.
    let folder = tempfile::tempdir().unwrap();
    let flood = folder.path().join("flood");
    let script = format!("test -e {flood:?} && yes 'a line of the log' | head -c 4000000");
    let (mut proxy, _config) = start("upstream.max_sessions = 1", &script).await;
    std::fs::write(flood, "").unwrap();
    assert_eq!(say(&proxy.connect("any").await.unwrap(), "hi").await.unwrap(), "hi");
    terminate(&proxy);
    assert!(soon(proxy.child.wait()).await.unwrap().success());
}

#[tokio::test]
async fn an_audit_log_that_is_not_read_refuses_calls_and_lets_the_proxy_end() {
    let (mut proxy, _config) =
        start(r#"layer = [{ use = "audit", payloads = true }]"#, "true").await;
    let client = proxy.connect("any").await.unwrap();
    for text in ["x".repeat(1 << 20), "short".to_owned()] {
        let refusal = say(&client, &text).await.unwrap_err();
        assert!(refusal.message().contains("nothing reads the server's audit log"), "{refusal}");
    }
    terminate(&proxy);
    assert!(soon(proxy.child.wait()).await.unwrap().success());
}

#[tokio::test]
async fn failed_authentication_is_audited_without_the_token() {
    let (mut proxy, _config) =
        start("callers.ann = 'ANN'\nlayer = [{ use = 'audit' }]", "true").await;
    assert_eq!(proxy.connect("a guess").await.unwrap_err().kind(), ErrorKind::Unauthorized);
    let line = proxy.next_log(r#"{"v":1,"#).await;
    assert!(line.contains(r#""event":"authentication""#) && !line.contains("guess"), "{line}");
    assert!(line.contains(r#""address":"127.0.0.1:"#), "{line}");
}
