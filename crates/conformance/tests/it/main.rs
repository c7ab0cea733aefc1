//! The suite's own tests: it passes a fixture that keeps the contract, and fails each that does not.

mod faults;
mod gaps;
mod http;
mod manifest;
#[cfg(unix)]
mod processes;
mod report;

use std::fs;

use mcp_extend_conformance::{Failure, Manifest, ManifestError, Report, Seed, Suite};
use serde_json::json;

const HEAD: &str = r#"
contract = 2
sdk = { name = "raw", version = "0.0" }
versions = ["2026-07-28", "2025-11-25"]
transports = ["stdio"]
"#;

const GAP: &str = r#"
[[gap]]
title = "Something is missing."
evidence = "See the source."
addition = "Add it."
"#;

fn load(text: &str) -> Result<Manifest, ManifestError> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("fixture.toml");
    fs::write(&path, text).unwrap();
    let mut manifest = Manifest::load(path)?;
    manifest.directory = env!("CARGO_MANIFEST_DIR").into();
    Ok(manifest)
}

/// The manifest of the raw fixture, with `fault` switched on.
fn faulty(fault: &str) -> Manifest {
    load(&faulty_text(fault)).unwrap()
}

/// Like [`faulty`], with a gap that `fails` the checks that it selects.
fn with_gap(fault: &str, fails: &str) -> Manifest {
    load(&format!("{}{GAP}fails = [{fails:?}]", faulty_text(fault))).unwrap()
}

fn faulty_text(fault: &str) -> String {
    let fixture = |role| {
        format!(
            "{role}.command = {}\n",
            json!([env!("CARGO_BIN_EXE_sep3371-faulty-fixture"), role, fault])
        )
    };
    [HEAD, &fixture("server"), &fixture("client")].concat()
}

async fn run(manifest: Manifest, only: &[&str]) -> Report {
    let ids = only.iter().map(|id| format!("sep-3371-{id}"));
    Suite::new(manifest, Seed(1)).only(ids).run().await.unwrap()
}

/// The failures of a report in which everything that applies must have failed.
fn all_failed(report: &Report) -> Vec<&Failure> {
    let applicable = report.entries.iter().filter(|entry| entry.verdict.status() != "SKIPPED");
    let failures: Vec<_> = applicable
        .map(|entry| {
            entry.verdict.failure().unwrap_or_else(|| panic!("{} did not fail", entry.name()))
        })
        .collect();
    assert!(!failures.is_empty() && !report.passed());
    failures
}
