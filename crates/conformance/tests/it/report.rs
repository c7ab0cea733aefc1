use mcp_extend_conformance::{LocalArea, Seed};
use serde_json::json;

use crate::{faulty, run};

#[tokio::test]
async fn json_has_an_entry_for_each_combination_in_the_official_shape() {
    let report = run(faulty("order-swapped"), &["middleware-order"]).await.to_json();
    assert_eq!(report["sdk"], json!({ "name": "raw", "version": "0.0" }));
    assert_eq!(report["protocolVersions"], json!(["2026-07-28", "2025-11-25"]));
    assert_eq!((&report["transports"], &report["seed"]), (&json!(["stdio"]), &json!(1)));
    assert_eq!(
        report["summary"],
        json!({ "SUCCESS": 0, "FAILURE": 6, "WARNING": 0, "SKIPPED": 10 })
    );

    let checks = report["checks"].as_array().unwrap();
    assert_eq!(checks[0]["name"], "sep-3371-middleware-order, receiving (server stdio 2026-07-28)");
    for check in checks {
        assert_eq!(check["id"], "sep-3371-middleware-order");
        assert_eq!(check["details"]["reason"].is_string(), check["status"] == "SKIPPED");
        assert_eq!(
            check["errorMessage"].is_string() && check["logs"].is_array(),
            check["status"] == "FAILURE"
        );
    }
}

#[tokio::test]
async fn a_failure_shows_the_requirement_the_expectation_and_the_exchange() {
    let report = run(faulty("order-swapped"), &["middleware-order"]).await;
    for text in [report.to_text(), report.to_markdown()] {
        for part in [
            "A request passes each layer once",
            r#"expected: the trail of the request to be ["alpha1","app","alpha2","beta"]"#,
            r#"observed: ["app","alpha1","alpha2","beta"]"#,
            "wire    -> {",
            &Seed(1).method(),
            "On 2026-07-28 a server sends no requests.",
            "FAILED: 0 passed, 6 failed, 0 untested, 10 not applicable. Seed 1.",
        ] {
            assert!(text.contains(part), "{part} is not in\n{text}");
        }
    }
    assert!(
        report
            .to_markdown()
            .contains("| sep-3371-middleware-order, receiving | FAIL | FAIL | n/a (1) |")
    );
}

#[cfg(unix)]
#[tokio::test]
async fn local_results_count_and_their_output_stays_text() {
    let mut manifest = faulty("none");
    manifest.local.insert(LocalArea::Registration, vec!["true".into()]);
    manifest.local.insert(
        LocalArea::Context,
        ["sh", "-c", "printf '\\033[2J```'; exit 1"].map(String::from).into(),
    );
    for (area, status) in
        [("registration", "SUCCESS"), ("context", "FAILURE"), ("settings", "WARNING")]
    {
        let report = run(manifest.clone(), &[&format!("local-{area}")]).await;
        assert_eq!(report.entries[0].verdict.status(), status);
        assert_eq!(report.passed(), status == "SUCCESS");
        assert_eq!(
            report.to_markdown().contains("      output     \\u{1b}[2J```"),
            status == "FAILURE"
        );
    }
}

#[tokio::test]
async fn a_run_in_which_nothing_applies_does_not_pass() {
    let mut manifest = faulty("none");
    manifest.versions.remove(0);
    assert!(!run(manifest, &["stream-subscription"]).await.passed());
}

#[test]
fn the_seed_decides_the_method_and_the_nonce() {
    let names = |seed| (Seed(seed).method(), Seed(seed).nonce());
    assert_eq!(names(7), names(7));
    assert!(names(7).0 != names(8).0 && names(7).1 != names(8).1);
}
