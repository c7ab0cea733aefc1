//! Rules that cannot do what their author meant.

use mcp_extend::{Kind, Payload};
use mcp_extend_middleware::access::{Access, Condition, Rule};

use crate::support::*;

fn load(access: Access, rules: Vec<Rule>) -> Result<(), String> {
    let access = rules.into_iter().fold(access, Access::rule);
    server().extension(access).build().map(drop).map_err(|error| error.to_string())
}

#[test]
fn a_rule_that_cannot_work_fails_the_build() {
    let (allow, deny) = (Rule::allow, Rule::deny);
    let under = |folder| Condition::under([folder]);
    let cases = [
        (vec![deny().caller("ann")], "rule 1 names no tool"),
        (vec![allow().tool("*"), deny().tool("a")], "rule 2 is never reached for \"a\": rule 1"),
        (vec![allow().tool("read_*"), deny().tool("b").tool("read_*_key")], "never reached"),
        (vec![deny().tool("a"), allow().caller("ann").tool("a")], "never reached"),
        (vec![deny().tool("a*"), deny().tool("ab")], "never reached"),
        (vec![allow().resource("file:///*"), deny().resource("FILE:/etc/*")], "never reached"),
        (vec![allow().tool("a"), Rule::ask().tool("a")], "never reached"),
        (
            vec![allow().scope("x").tool("a"), deny().scope("x").scope("y").tool("a")],
            "never reached",
        ),
        (vec![allow().scope("write").tool("a")], "has no effect"),
        (vec![deny().tool("write_.*")], "regular expression"),
        (vec![deny().tool("^write")], "regular expression"),
        (vec![deny().tool("write|edit")], "regular expression"),
        (vec![deny().prompt("a[0-9]")], "regular expression"),
        (vec![deny().method("tools/.*")], "regular expression"),
        (vec![deny().resource("file:///etc/.*")], "`%2E*`"),
        (vec![deny().caller(".*").tool("a")], "regular expression"),
        (
            vec![deny().tool("a").argument("p", Condition::matches([r"\.env$"]))],
            "regular expression",
        ),
        (vec![deny().tool("a").argument("p", under("notes"))], "absolute path"),
        (vec![deny().resource("*").argument("p", under("/a"))], "does not take"),
        (vec![deny().method("notifications/cancelled")], "cannot do without"),
        (vec![deny().method("sampling/create_message")], "did you mean"),
        (vec![deny().method("roots")], "did you mean \"roots/list\""),
        (vec![Rule::ask().prompt("a")], "only tools"),
    ];
    for (rules, cause) in cases {
        let error = load(Access::allow_by_default(), rules).unwrap_err();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn exceptions_and_dotted_names_are_no_mistakes() {
    let rules = vec![
        Rule::allow().caller("auth0|42").tool("*"),
        Rule::allow().tool("write").argument("path", Condition::under(["/srv"])),
        Rule::allow().tool("admin.status"),
        Rule::deny().tool("write").tool("admin.*"),
        Rule::deny().tool("write").tool("edit"),
        Rule::deny().resource("file:///*/.*").resource("file:///app/.env.*"),
    ];
    load(Access::allow_by_default(), rules).unwrap();
}

#[test]
fn what_matches_nothing_listed_is_named() {
    let schema = json!({"properties": {"path": {"type": "string"}, "paths": {"type": "array"}}});
    let listed = [
        (Kind::Tool, json!({"name": "write_file", "inputSchema": schema})),
        (Kind::Template, json!({"uriTemplate": "file:///{+path}"})),
    ];
    let listed = listed.map(|(kind, entry)| (kind, Payload::from(entry)));
    let (under, write) = (Condition::under(["/srv"]), Rule::deny().tool("write_*"));
    for (rule, problem) in [
        (write.clone().prompt("*").resource("file:///etc/*"), None),
        (write.clone().argument("paths", Condition::each(under.clone())), None),
        (Rule::deny().tool("write-file"), Some("did you mean \"write_file\"")),
        (Rule::deny().tool("write.*"), Some("only for a dot")),
        (Rule::allow().tool("Write_File"), Some("no such tool")),
        (Rule::deny().prompt("write_file"), Some("no such prompt")),
        (Rule::deny().resource("fiel:///etc/*"), Some("no such resource")),
        (write.clone().argument("pth", under.clone()), Some("\"pth\"")),
        (write.argument("paths", under), Some("`each`")),
    ] {
        let found = Access::deny_by_default().rule(rule).unmatched(&listed);
        assert_eq!(found.len(), usize::from(problem.is_some()), "{found:?}");
        assert!(problem.is_none_or(|problem| found[0].contains(problem)), "{found:?}");
    }
}
