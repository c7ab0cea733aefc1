//! Fixtures that fail as processes.

use std::path::Path;
use std::time::Duration;

use mcp_extend_conformance::{Fixture, Manifest, Seed, Suite, SuiteError, Transport};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::time::timeout;

use crate::{all_failed, faulty, run};

fn shell(script: &str) -> Vec<String> {
    ["sh", "-c", script].map(String::from).into()
}

fn scripted(script: &str) -> Manifest {
    let mut manifest = faulty("none");
    manifest.server = Some(Fixture { command: shell(script) });
    manifest.client = manifest.server.clone();
    manifest
}

async fn assert_observed(manifest: Manifest, observed: &str) {
    for failure in all_failed(&run(manifest, &["custom-request"]).await) {
        assert!(failure.observed.contains(observed), "{failure:#?}");
    }
}

#[tokio::test]
async fn a_crash_shows_the_status_and_the_last_output() {
    for failure in all_failed(&run(faulty("crash"), &["custom-request"]).await) {
        assert_eq!(failure.observed, "the fixture ended (exit status: 7)");
        assert!(failure.exchange.last().unwrap().ends_with("last words"), "{failure:#?}");
    }
}

#[tokio::test]
async fn the_check_after_a_crash_gets_a_new_fixture() {
    let report = run(faulty("crash"), &["custom-request", "capability-declared"]).await;
    for entry in report.entries.iter().filter(|entry| entry.verdict.status() != "SKIPPED") {
        assert_eq!(
            entry.verdict.failure().is_some(),
            entry.id == "sep-3371-custom-request",
            "{}",
            entry.name()
        );
    }
}

#[tokio::test]
async fn junk_is_quoted() {
    assert_observed(faulty("junk"), "not a JSON-RPC message: \"debug: got a call\"").await;
    assert_observed(scripted("echo '{\"id\":1}'; exec cat"), "not a JSON-RPC message").await;
    assert_observed(scripted("printf '\\377\\n'; exec cat"), "not UTF-8").await;
}

#[tokio::test]
async fn endless_output_is_cut_short() {
    assert_observed(faulty("flood"), "more than 2000 messages").await;
    assert_observed(scripted("exec cat /dev/zero"), "a line of more than 1048576 bytes").await;
}

#[tokio::test]
async fn a_hang_in_a_check_times_out() {
    let mut manifest = faulty("hang");
    manifest.step_timeout = Duration::from_millis(200);
    assert_observed(manifest, "had not happened after 200ms").await;
}

#[tokio::test]
async fn a_fixture_that_keeps_hanging_is_given_up() {
    let mut manifest = faulty("hang");
    manifest.step_timeout = Duration::from_millis(50);
    let checks = [
        "meta-edited",
        "meta-preserved",
        "meta-not-copied",
        "stream-incremental",
        "stream-order",
        "stream-edited",
    ];
    let report = run(manifest, &checks).await;
    let failures = all_failed(&report);
    assert!(failures[0].observed.contains("had not happened"));
    assert!(failures.last().unwrap().observed.contains("hung in 5 checks in a row"));
}

#[tokio::test]
async fn a_missing_program_or_fixture_fails() {
    let mut manifest = faulty("none");
    manifest.server = Some(Fixture { command: vec!["./no-such-fixture".into()] });
    manifest.client = None;
    let report = run(manifest, &["capability-declared"]).await;
    let failures = all_failed(&report);
    assert!(failures[0].expected.contains("no-such-fixture"));
    assert_eq!(failures.last().unwrap().observed, "the manifest has no [client]");
}

#[tokio::test]
async fn a_failed_set_up_ends_the_run_with_its_output() {
    let mut manifest = faulty("none");
    manifest.setup = shell("echo no compiler; exit 3");
    let error = Suite::new(manifest, Seed(1)).run().await.unwrap_err();
    assert!(matches!(error, SuiteError::Setup(_)));
    assert!(error.to_string().contains("exit status: 3\noutput     no compiler"), "{error}");
}

/// A fixture that starts a child and hangs. Both hold the pipe open, so its end means that both are dead.
fn hanging_family(directory: &Path) -> (Manifest, pipe::Receiver, pipe::Sender) {
    let path = directory.join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let receiver = pipe::OpenOptions::new().open_receiver(&path).unwrap();
    let sender = pipe::OpenOptions::new().open_sender(&path).unwrap();
    let mut manifest =
        scripted("trap '' TERM HUP; exec 3>pipe; sleep 600 & echo started >&3; wait");
    manifest.directory = directory.into();
    manifest.transports = vec![Transport::Stdio, Transport::Http];
    (manifest, receiver, sender)
}

async fn assert_all_dead(mut pipe: impl AsyncReadExt + Unpin) {
    timeout(Duration::from_secs(60), pipe.read_to_end(&mut Vec::new()))
        .await
        .expect("a process survived")
        .unwrap();
}

#[tokio::test]
async fn a_fixture_that_never_starts_fails_every_check_and_is_killed_with_its_children() {
    let directory = tempfile::tempdir().unwrap();
    let (mut manifest, pipe, own_end) = hanging_family(directory.path());
    manifest.start_timeout = Duration::from_secs(1);
    let ids = mcp_extend_conformance::checks().map(|check| check.id);
    let report = Suite::new(manifest, Seed(1)).only(ids).run().await.unwrap();
    for failure in all_failed(&report) {
        assert_eq!(failure.expected, "the fixture to start in plain mode, with a ready event");
    }
    drop(own_end);
    assert_all_dead(pipe).await;
}

#[tokio::test]
async fn an_abandoned_run_kills_its_fixtures() {
    let directory = tempfile::tempdir().unwrap();
    let (manifest, pipe, own_end) = hanging_family(directory.path());
    let (mut pipe, mut line) = (BufReader::new(pipe), String::new());
    tokio::select! {
        _ = run(manifest, &[]) => panic!("no fixture started"),
        _ = pipe.read_line(&mut line) => assert_eq!(line, "started\n"),
    }
    drop(own_end);
    assert_all_dead(pipe).await;
}
