use chrono::SecondsFormat;
use serde_json::{Value, json};

use super::{Entry, Report};

const SEP_URL: &str = "https://github.com/modelcontextprotocol/modelcontextprotocol/pull/3371";

impl Report {
    /// The report as JSON. Its `checks` have the shape of the official MCP conformance suite's.
    pub fn to_json(&self) -> Value {
        let [passed, failed, untested, inapplicable] = self.totals();
        json!({
            "schemaVersion": 1,
            "sdk": self.sdk,
            "protocolVersions": self.versions,
            "transports": self.transports,
            "seed": self.seed.0,
            "method": self.seed.method(),
            "nonce": self.seed.nonce(),
            "passed": self.passed(),
            "summary": { "SUCCESS": passed, "FAILURE": failed, "WARNING": untested, "SKIPPED": inapplicable },
            "gaps": self.gaps,
            "notes": self.notes,
            "checks": self.entries.iter().map(|entry| check(self, entry)).collect::<Value>(),
        })
    }
}

fn check(report: &Report, entry: &Entry) -> Value {
    let mut details = json!(entry.combination);
    details["group"] = json!(entry.group);
    if let Some(direction) = entry.direction {
        details["direction"] = json!(direction);
    }
    if let Some(reason) = entry.verdict.reason() {
        details["reason"] = reason.into();
    }
    let gaps: Vec<_> = report.gaps_of(entry).map(|gap| &gap.title).collect();
    if !gaps.is_empty() {
        details["gaps"] = json!(gaps);
    }
    let mut check = json!({
        "id": entry.id,
        "name": entry.name(),
        "description": entry.requirement,
        "status": entry.verdict.status(),
        "timestamp": entry.finished.to_rfc3339_opts(SecondsFormat::Millis, true),
        "specReferences": [{ "id": "SEP-3371", "url": SEP_URL }],
        "details": details,
    });
    if let Some(failure) = entry.verdict.failure() {
        check["errorMessage"] =
            format!("Expected {}; observed: {}", failure.expected, failure.observed).into();
        check["logs"] = json!(failure.exchange);
    }
    check
}
