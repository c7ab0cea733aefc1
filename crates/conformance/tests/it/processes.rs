//! Fixtures that fail as processes.

use std::path::Path;
use std::time::Duration;

use mcp_extend_conformance::{Fixture, LocalArea, Manifest, Seed, Suite, SuiteError, Transport};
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

async fn assert_cannot_start(manifest: Manifest, cause: &str) {
    let error = Suite::new(manifest, Seed(1)).run().await.unwrap_err();
    assert!(
        matches!(error, SuiteError::Start { .. }) && error.to_string().contains(cause),
        "{error}"
    );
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
    assert_cannot_start(scripted("echo '{\"id\":1}'; exec cat"), "not a JSON-RPC message").await;
    assert_cannot_start(scripted("printf '\\377\\n'; exec cat"), "not UTF-8").await;
}

#[tokio::test]
async fn endless_output_is_cut_short() {
    assert_observed(faulty("flood"), "more than 2000 messages").await;
    assert_cannot_start(scripted("exec cat /dev/zero"), "a line of more than 1048576 bytes").await;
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
async fn a_role_without_a_fixture_fails() {
    let mut manifest = faulty("none");
    (manifest.server, manifest.client) = (None, None);
    let report = run(manifest, &["capability-declared"]).await;
    assert_eq!(all_failed(&report).last().unwrap().observed, "the manifest has no [client]");
}

#[tokio::test]
async fn a_missing_program_ends_the_run() {
    let mut manifest = faulty("none");
    manifest.server = Some(Fixture { command: vec!["./no-such-fixture".into()] });
    assert_cannot_start(manifest, "no-such-fixture").await;

    let mut manifest = faulty("none");
    manifest.local.insert(LocalArea::Context, vec!["no-such-runner".into()]);
    let suite = Suite::new(manifest, Seed(1)).only(["sep-3371-local-context"]);
    assert!(suite.run().await.unwrap_err().to_string().starts_with("cannot start local.context"));
}

#[tokio::test]
async fn a_runtime_that_is_too_old_ends_the_run_with_its_complaint() {
    let manifest = scripted("echo 'Unknown file extension' >&2; exit 1");
    assert_cannot_start(manifest, "output     Unknown file extension").await;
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
async fn a_fixture_that_never_starts_ends_the_run_and_is_killed_with_its_children() {
    let directory = tempfile::tempdir().unwrap();
    let (mut manifest, pipe, own_end) = hanging_family(directory.path());
    manifest.start_timeout = Duration::from_secs(1);
    assert_cannot_start(manifest, "to start in plain mode, with a ready event").await;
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
