//! What we serve is what the TypeScript and Python hosts read.

use mcp_extend::Payload;
use mcp_extend_skills::{Skills, SkillsClient};
use mcp_extend_testkit::{Way, client};
use serde_json::{Value, json};

use crate::{connect, document, serve};

/// The field `x` of the entry, and whether `SKILL.md` is served as it was written.
async fn served(fields: &str) -> (Value, bool) {
    let written = format!("---\nname: a\ndescription: d\n{fields}\n---\nBody\n");
    let server = serve(Skills::files([("a/SKILL.md", written.clone())]));
    let skills = connect(Way::STATELESS[0], &server).await.skills("s");
    let skill = skills.get("skill://a/SKILL.md").await.unwrap();
    let loaded = skill.load().await.unwrap();
    assert_eq!(loaded.body(), "Body\n");
    let file = loaded.read("SKILL.md").await.unwrap();
    (skill.entry().frontmatter.extra["x"].clone(), file.text() == Some(&written))
}

#[tokio::test]
async fn values_are_typed_by_the_core_schema() {
    for (text, value) in [
        ("010", json!(10)),
        ("-007", json!(-7)),
        ("+1", json!(1)),
        ("0o17", json!(15)),
        ("0x1F", json!(31)),
        ("0.5e1", json!(5.0)),
        ("0b11", json!("0b11")),
        ("-0x1F", json!("-0x1F")),
        ("1_000", json!("1_000")),
        ("inf", json!("inf")),
        ("yes", json!("yes")),
        ("2026-01-26", json!("2026-01-26")),
        ("'010' # A comment", json!("010")),
        ("", json!(null)),
        ("[Read, Bash(git:*), {a: TRUE}]", json!(["Read", "Bash(git:*)", {"a": true}])),
        (">-\n  one\n  two", json!("one two")),
    ] {
        assert_eq!(served(&format!("x: {text}")).await, (value, true), "{text}");
    }
}

#[tokio::test]
async fn yaml_that_other_hosts_cannot_read_is_written_again() {
    for (fields, value) in [
        ("w: &w [1, b]\nx: *w", json!([1, "b"])),
        ("x: !!str 010", json!("010")),
        ("x: \"one\n  two\"", json!("one two")),
        ("x: [\n  a,\n  b\n  ]", json!(["a", "b"])),
        ("x: [a: b]", json!([{"a": "b"}])),
        ("x: |2\n    a", json!("  a\n")),
        ("x:\n  1: a", json!({"1": "a"})),
        ("? x\n: a", json!("a")),
        ("x: a\u{2028}b", json!("a\u{2028}b")),
    ] {
        assert_eq!(served(fields).await, (value, false), "{fields}");
    }
}

#[tokio::test]
async fn a_name_in_another_script_is_listed_only_for_a_host_that_takes_it() {
    let skills = ["a", "返金"].map(|name| (format!("{name}/SKILL.md"), document(name)));
    let server = serve(Skills::files(skills));
    for way in Way::ALL {
        assert_eq!(connect(way, &server).await.skills("s").list().await.unwrap().skills.len(), 2);
        let other = way.connect(client(), &server).await;
        let listed = other.call_named::<Payload>("skills/list", ()).await.unwrap();
        let [only] = listed["skills"].items() else { panic!("{listed:?}") };
        assert_eq!(only["frontmatter"]["name"], "a");
    }
}
