//! Every check can fail, and fails for the fault that it is meant to find.

use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use mcp_extend_conformance::{Group, Seed, Suite, Transport, checks};

use crate::{all_failed, faulty, run, with_gap};

/// A check, a fault, and words from the expectation that the failure must report.
type Case = (&'static str, &'static str, &'static str);

const WRONG_MESSAGES: &[Case] = &[
    ("custom-request", "text-mangled", "the message of the params"),
    ("custom-invalid-params", "params-unchecked", "not to reach its handler"),
    ("custom-invalid-result", "result-unchecked", "not to have \"result\""),
    ("custom-error", "error-data-dropped", "to have \"data\""),
    ("custom-correlation", "answers-in-arrival-order", "the result of call 0"),
    ("custom-unknown-method", "unknown-method-succeeds", "-32601"),
    ("custom-notification", "text-mangled", "the message of the params"),
    ("custom-notification-no-response", "notification-answered", "notification"),
    ("capability-declared", "empty-settings-undeclared", "test.sep3371/beta"),
    ("capability-settings", "false-setting-dropped", "alpha's settings"),
    ("capability-empty-settings", "dependencies-declared", "beta's settings"),
    ("capability-unrelated-kept", "core-capabilities-overwritten", "the declared capabilities"),
    ("capability-unrelated-kept", "own-entry-overwritten", "test.sep3371/app"),
    ("capability-peer-readable", "peer-settings-dropped", "the peer's extensions"),
    ("capability-per-request", "capabilities-cached", "the extensions that the handler read"),
    ("middleware-order", "order-swapped", "the trail of the request"),
    ("middleware-order", "layer-installed-twice", "the trail of the request"),
    ("middleware-order", "custom-bypasses", "the trail of the request"),
    ("middleware-result-order", "results-in-request-order", "the trail of the result"),
    ("middleware-core-request", "core-bypasses", "the trail of the request"),
    ("middleware-edit-params", "params-edit-lost", "the message of the params"),
    ("middleware-edit-result", "result-edit-lost", "the message of the result"),
    ("middleware-early-return", "early-answer-ignored", "not to reach its handler"),
    ("middleware-refusal", "refusal-ignored", "not to reach its handler"),
    ("middleware-error-outward", "errors-bypass", "the layers that ended"),
    ("middleware-error-recovery", "recovery-ignored", "a result"),
    ("middleware-isolation", "state-shared", "not to have \"com.example/call0\""),
    ("middleware-notification", "notifications-bypass", "the trail of the notification"),
    ("middleware-notification-suppressed", "suppression-ignored", "not to reach its handler"),
    ("middleware-handshake", "handshake-bypasses", "entered"),
    ("middleware-handshake", "results-in-request-order", "left"),
    ("input-round-trip", "input-responses-dropped", "the answer"),
    ("input-round-trip", "core-bypasses", "the trail of the retry"),
    ("input-required-result", "interim-bypasses", "the layers that saw the request for input"),
    ("meta-edited", "removal-ignored", "not to have \"test.sep3371/removed\""),
    ("meta-edited", "nested-edit-lost", "the nested _meta"),
    ("meta-preserved", "meta-dropped", "the _meta of the params"),
    ("meta-preserved", "nested-meta-dropped", "the nested _meta"),
    ("meta-preserved-core", "nested-meta-dropped", "to have \"_meta\""),
    ("meta-preserved-notification", "meta-dropped", "the _meta of the notification"),
    ("meta-not-copied", "meta-copied", "not to have \"com.example/private\""),
    ("stream-order", "stream-reordered", "the progress messages"),
    ("stream-edited", "progress-bypasses", "the progress messages"),
    ("stream-suppressed", "suppression-ignored", "the progress messages"),
    ("stream-suppressed", "suppression-ends-stream", "progress notification 2"),
    ("stream-cleanup-on-cancel", "cleanup-twice", "each layer to end once"),
    ("stream-cleanup-on-completion", "cleanup-early", "ended before the request"),
    ("stream-subscription", "listen-bypasses", "the layers around the request"),
    ("stream-listen-request", "listen-bypasses", "the trail of the request"),
    ("stream-listen-request", "cleanup-twice", "each layer to end once"),
    ("stream-listen-notifications", "updates-bypass", "the layers that saw the notification"),
    ("stream-listen-notifications", "suppression-ignored", "the number of updates"),
    ("stream-flow-control", "overflow-dropped", "the number of notifications"),
    ("off-no-method", "method-always-on", "not to reach its handler"),
    ("off-no-declaration", "always-declared", "not to have \"test.sep3371/alpha\""),
    ("standalone-middleware", "middleware-needs-extension", "the trail of the request"),
    ("standalone-no-method", "method-always-on", "not to reach its handler"),
    ("standalone-no-declaration", "always-declared", "not to have \"test.sep3371/alpha\""),
    ("plain-core-call", "meta-dropped", "the _meta of the params"),
    ("plain-core-call", "middleware-always-on", "not to have \"test.sep3371/trail\""),
];

/// Faults that show as a message that never comes.
const MISSING_MESSAGES: &[Case] = &[
    ("custom-notification", "notification-lost", "to reach its handler"),
    ("stream-incremental", "stream-buffered", "progress notification 1"),
    ("stream-cancellation", "cancellation-lost", "the cancellation"),
    ("stream-cleanup-on-cancel", "cleanup-skipped", "4 exit events"),
    ("stream-listen-request", "cancellation-lost", "the cancellation"),
    ("plain-core-stream", "cancellation-lost", "the cancellation"),
];

async fn assert_found(&(check, fault, expectation): &Case, timeout: Duration) {
    let mut manifest = faulty(fault);
    manifest.step_timeout = timeout;
    // An HTTP server has no stream on which to answer a notification; `http.rs` tries the POST's own body.
    if fault != "notification-answered" {
        manifest.transports.push(Transport::Http);
    }
    let report = run(manifest, &[check]).await;
    for failure in all_failed(&report) {
        assert!(failure.expected.contains(expectation), "{fault}:\n{}", report.to_text());
    }
}

#[tokio::test]
async fn a_fixture_without_faults_passes_every_check() {
    let mut manifest = faulty("none");
    manifest.transports.push(Transport::Http);
    let report = Suite::new(manifest, Seed::random())
        .only(checks().map(|check| check.id))
        .run()
        .await
        .unwrap();
    assert!(report.passed(), "{}", report.to_text());
    for check in checks() {
        let passed = report
            .entries
            .iter()
            .any(|entry| entry.id == check.id && entry.verdict.status() == "SUCCESS");
        assert!(passed, "{} never ran", check.id);
    }
}

#[tokio::test]
async fn wrong_messages_fail_their_check_wherever_it_applies() {
    stream::iter(WRONG_MESSAGES)
        .for_each_concurrent(4, |case| assert_found(case, Duration::from_secs(60)))
        .await;
}

#[tokio::test]
async fn missing_messages_fail_their_check_wherever_it_applies() {
    join_all(MISSING_MESSAGES.iter().map(|case| assert_found(case, Duration::from_secs(5)))).await;
}

#[tokio::test]
async fn an_unbounded_queue_fails_flow_control() {
    // The gap makes the suite wait for a slow machine, which it would otherwise take for back-pressure.
    let mut manifest = with_gap("queue-unbounded", "stream-flow-control");
    (manifest.step_timeout, manifest.client) = (Duration::from_secs(60), None);
    manifest.versions.truncate(1);
    let report = run(manifest, &["stream-flow-control"]).await;
    assert_eq!(all_failed(&report)[0].observed, "it sent 1500 notifications of 16384 bytes");
}

#[tokio::test]
async fn a_fixture_of_contract_1_is_untested_in_the_later_checks() {
    let mut manifest = faulty("none");
    manifest.contract = 1;
    let ids = checks().map(|check| check.id);
    let report = Suite::new(manifest, Seed(1)).only(ids).run().await.unwrap();
    for entry in report.entries.iter().filter(|entry| entry.verdict.status() != "SKIPPED") {
        let contract = checks().find(|check| check.id == entry.id).unwrap().contract;
        let expected = if contract == 1 { "SUCCESS" } else { "WARNING" };
        assert_eq!(entry.verdict.status(), expected, "{}", entry.name());
    }
    assert!(!report.passed());
}

#[test]
fn every_check_has_a_fault() {
    for check in checks() {
        let mut cases = WRONG_MESSAGES.iter().chain(MISSING_MESSAGES);
        assert!(
            cases.any(|(id, ..)| check.id == format!("sep-3371-{id}")),
            "no fault fails {}",
            check.id
        );
    }
}

#[test]
fn every_group_has_checks() {
    for group in [
        Group::CustomMethods,
        Group::Capabilities,
        Group::Middleware,
        Group::Streaming,
        Group::Baseline,
    ] {
        assert!(checks().filter(|check| check.group == group).count() >= 5, "{group}");
    }
}

#[tokio::test]
async fn shared_state_shows_only_when_calls_overlap() {
    assert!(run(faulty("state-shared"), &["meta-preserved", "meta-not-copied"]).await.passed());
}

#[tokio::test]
async fn a_fixture_must_speak_the_version_that_it_is_given() {
    let mut manifest = faulty("other-version");
    manifest.versions.remove(0);
    for failure in all_failed(&run(manifest, &["plain-core-call"]).await) {
        assert_eq!(failure.observed, "\"2025-06-18\"");
    }
}
