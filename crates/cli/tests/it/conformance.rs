use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// A directory with a manifest whose server is the shell script `server`.
fn manifest(server: &str) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let text = format!(
        r#"
        contract = 2
        sdk = {{ name = "shell", version = "1" }}
        versions = ["2026-07-28"]
        transports = ["stdio"]
        server.command = ["sh", "-c", "{server}"]
        local.context = ["true"]
        local.settings = ["false"]
        "#
    );
    fs::write(directory.path().join("fixture.toml"), text).unwrap();
    directory
}

fn conformance(directory: &TempDir) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcp-extend"));
    command.current_dir(directory).args(["conformance", "fixture.toml"]);
    command
}

fn report(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn a_failed_check_exits_1_with_the_given_seed() {
    let arguments = ["--only", "sep-3371-local-settings", "--seed", "42", "--json"];
    let output = conformance(&manifest("exit 9")).args(arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(report(&output)["seed"], 42);
    assert_eq!(report(&output)["checks"][0]["status"], "FAILURE");
}

#[test]
fn the_seed_is_random_and_printed() {
    let seed = || {
        let arguments = ["--only", "sep-3371-local-context", "--json"];
        let output = conformance(&manifest("exit 9")).args(arguments).output().unwrap();
        let seed = report(&output)["seed"].to_string();
        assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("seed {seed}")));
        seed
    };
    assert_ne!(seed(), seed());
}

#[test]
fn a_run_that_passes_exits_0() {
    let arguments = ["--only", "sep-3371-local-context", "--markdown"];
    let output = conformance(&manifest("exit 9")).args(arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(0));
    assert!(String::from_utf8_lossy(&output.stdout).contains("| sep-3371-local-context | pass |"));
}

#[test]
fn a_fixture_that_never_starts_exits_2_with_its_output() {
    let output = conformance(&manifest("echo no runtime >&2; exit 9")).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("no runtime"));
}

#[test]
fn a_missing_manifest_exits_2() {
    let output = conformance(&tempfile::tempdir().unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("cannot read the manifest fixture.toml")
    );
}

#[test]
fn a_signal_kills_the_fixtures_too() {
    let directory = manifest("exec 3>pipe; echo started >&3; sleep 60; echo survived >&3");
    let pipe = directory.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let mut suite = conformance(&directory).stderr(Stdio::null()).spawn().unwrap();

    let (mut pipe, mut written) = (BufReader::new(File::open(pipe).unwrap()), String::new());
    pipe.read_line(&mut written).unwrap();
    let terminate = format!("kill -TERM {}", suite.id());
    assert!(Command::new("sh").args(["-c", &terminate]).status().unwrap().success());
    assert_eq!(suite.wait().unwrap().code(), Some(2));
    pipe.read_to_string(&mut written).unwrap();
    assert_eq!(written, "started\n");
}
