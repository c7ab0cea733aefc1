//! What hosts stored with earlier releases. The fixtures are never written again.

use mcp_extend_skills::{Approval, Skills, SkillsClient};
use mcp_extend_testkit::Way;

use crate::{connect, serve};

/// The files that release 0.1.0 served when it wrote `approval-1.json`.
const APPROVED: [(&str, &[u8]); 3] = [
    (
        "billing/refunds/SKILL.md",
        b"\xef\xbb\xbf---\r\nname: refunds\r\ndescription: Refunds an order\r\n---\r\nBody\r\n",
    ),
    ("billing/refunds/logo.png", b"\x89PNG\0\xff"),
    ("billing/refunds/表/50% off.md", b"Half price\n"),
];

#[tokio::test]
async fn an_approval_of_version_1_still_covers_its_skill() {
    let client = connect(Way::STATELESS[0], &serve(Skills::files(APPROVED))).await;
    let skill = client.skills("Ada's handbook").list().await.unwrap().skills.remove(0);
    let stored = include_str!("../fixtures/approval-1.json");
    let approval: Approval = serde_json::from_str(stored).unwrap();
    assert!(approval.covers(&skill));
    assert_eq!(serde_json::to_string_pretty(&approval).unwrap(), stored.trim_end());
    let cached = "server-%41da%27s%20handbook/sha256-3cdd46199b6729a30935541f8bd911e27cad61ea7986ec4b9dc0bfc995d091b1";
    assert_eq!(approval.skill().cache_path(), std::path::Path::new(cached));
}
