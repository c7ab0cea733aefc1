//! What a manifest says that its SDK lacks.

use std::time::Duration;

use mcp_extend_conformance::{Seed, Suite, SuiteError};
use serde_json::json;

use crate::{all_failed, run, with_gap};

#[tokio::test]
async fn a_gap_explains_the_entries_that_it_selects_and_changes_no_verdict() {
    let manifest = with_gap("order-swapped", "client sending: middleware-order custom-error");
    let report = run(manifest, &["middleware-order", "custom-error"]).await;
    let json = report.to_json();
    assert_eq!(json["gaps"][0]["addition"], "Add it.");
    for check in json["checks"].as_array().unwrap() {
        let details = &check["details"];
        let selected = details["role"] == "client" && details["direction"] == "sending";
        assert_eq!(details["gaps"] == json!(["Something is missing."]), selected, "{check}");
        if check["status"] != "SKIPPED" {
            assert_eq!(check["status"] == "FAILURE", check["id"] == "sep-3371-middleware-order");
        }
    }
    assert!(report.to_text().contains("Known gap: Something is missing."));
}

#[tokio::test]
async fn a_known_gap_is_not_waited_for_and_is_no_hang() {
    let names = "custom-notification custom-notification-no-response middleware-notification";
    let mut manifest = with_gap("notification-lost", names);
    manifest.step_timeout = Duration::from_secs(600);
    manifest.versions.truncate(1);
    // With both directions, that is six timeouts in a row.
    for failure in all_failed(&run(manifest, &names.split(' ').collect::<Vec<_>>()).await) {
        assert_eq!(failure.observed, "it had not happened after 2s");
    }
}

#[tokio::test]
async fn a_gap_must_name_checks_that_exist() {
    let error = Suite::new(with_gap("none", "nothing"), Seed(1)).run().await.unwrap_err();
    assert!(matches!(error, SuiteError::UnknownCheck(id) if id == "sep-3371-nothing"));
}
