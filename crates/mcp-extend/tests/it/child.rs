//! A server as a child process. These are shell scripts, so that they can misbehave.
#![cfg(unix)]

use std::{process::Command, time::Duration};

use crate::support::*;

const DISCOVER: &str = r#"read line; echo '{"jsonrpc":"2.0","id":1,"result":{"supportedVersions":["2026-07-28"],"capabilities":{}}}'"#;

fn script(script: &str, marker: &std::path::Path) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh"]).arg(marker);
    command
}

#[both_runtimes]
async fn closing_lets_a_child_finish() {
    let marker = tempfile::NamedTempFile::new().unwrap();
    let polite = format!(r#"{DISCOVER}; cat >/dev/null; echo last words; echo finished >"$1""#);
    client().build().unwrap().connect(script(&polite, marker.path())).await.unwrap().close().await;
    assert_eq!(std::fs::read_to_string(marker).unwrap(), "finished\n");
}

#[both_runtimes]
async fn a_child_that_stays_is_killed_with_what_it_started() {
    use tokio::io::AsyncReadExt;

    // The grandchild holds this pipe open for as long as it lives.
    let (writer, mut reader) = tokio::net::unix::pipe::pipe().unwrap();
    let mut stubborn = script(&format!("trap '' TERM; sleep 600 & {DISCOVER}; wait"), "".as_ref());
    stubborn.stderr(writer.into_blocking_fd().unwrap());
    let client = client()
        .limits(|limits| limits.shutdown_grace = Duration::from_millis(10))
        .build()
        .unwrap();
    client.connect(stubborn).await.unwrap().close().await;
    let read = tokio::time::timeout(Duration::from_secs(60), reader.read_to_end(&mut Vec::new()))
        .await
        .map(Result::unwrap);
    assert_eq!(read, Ok(0));
}

#[both_runtimes]
async fn a_child_that_dies_fails_its_calls() {
    let client = client()
        .build()
        .unwrap()
        .connect(script(&format!("{DISCOVER}; read line; exit 1"), "".as_ref()))
        .await
        .unwrap();
    assert_eq!(
        client.call::<Echo>(text("")).await.unwrap_err().kind(),
        ErrorKind::Cancelled(Reason::Disconnected)
    );
    client.closed().await;
}

#[both_runtimes]
async fn a_child_that_cannot_start_or_exits_at_once_is_named() {
    let client = client().build().unwrap();
    let error = client.connect(Command::new("./no-such-server")).await.unwrap_err();
    assert!(error.to_string().starts_with(r#"could not start "./no-such-server""#), "{error}");
    let error = client.connect(script("exit 3", "".as_ref())).await.unwrap_err();
    assert_eq!(error.to_string(), "the server ended before it answered (exit status: 3)");
}

#[both_runtimes]
async fn a_child_that_exits_on_discovery_is_started_again_for_the_handshake() {
    let answer = r#"{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2024-11-05","capabilities":{},"serverInfo":{}}}"#;
    let strict = format!(
        r#"read line; case "$line" in *'"initialize"'*) echo '{answer}'; cat >/dev/null;; *) exit 1;; esac"#
    );
    let client = client().build().unwrap().connect(script(&strict, "".as_ref())).await.unwrap();
    assert_eq!(client.revision(), Revision::V2024_11_05);
}

#[both_runtimes]
async fn standard_error_can_be_read_and_a_piped_one_does_not_stall_the_child() {
    let lines = Events::new();
    let log = lines.clone();
    let talkative =
        format!(r"printf 'caf\351\r\n' >&2; {DISCOVER}; cat >/dev/null; printf bye >&2");
    let transport =
        Transport::with_stderr(script(&talkative, "".as_ref()), move |line| log.push(line));
    client().build().unwrap().connect(transport).await.unwrap().close().await;
    assert_eq!(lines.take(), ["caf\u{fffd}", "bye"]);

    let flooding = format!("head -c 1000000 /dev/zero >&2; {DISCOVER}; cat >/dev/null");
    let mut flooding = script(&flooding, "".as_ref());
    flooding.stderr(std::process::Stdio::piped());
    client().build().unwrap().connect(flooding).await.unwrap();
}

#[both_runtimes]
async fn a_missing_folder_is_not_blamed_on_the_program() {
    let mut child = script(DISCOVER, "".as_ref());
    child.current_dir("/no/such/folder");
    let error = client().build().unwrap().connect(child).await.unwrap_err().to_string();
    assert!(error.contains(r#"there is no folder "/no/such/folder""#), "{error}");
}
