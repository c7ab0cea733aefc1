use mcp_extend_groups::Groups;
use mcp_extend_testkit::client;

use crate::*;

fn refusal(groups: Groups) -> Option<String> {
    with_tools(&["t"]).extension(groups).build().err().map(|error| error.to_string())
}

#[test]
fn names_follow_the_rule_for_skills() {
    let build = |name: &str| refusal(groups([group(name).tools(["t"])]));
    for good in ["a", "7", "a-b-3", &"a".repeat(64)] {
        assert_eq!(build(good), None);
    }
    for bad in ["", "A", "-a", "a-", "a--b", "a_b", "é", &"a".repeat(65)] {
        assert!(build(bad).unwrap().contains("needs a name of 1 to 64"), "{bad}");
    }
}

#[test]
fn a_bad_graph_is_refused_with_its_cause() {
    let full = |name| group(name).tools(["t"]);
    for (groups, cause) in [
        (groups([full("a"), full("a")]), "two groups are called `a`"),
        (groups([group("a")]), "`a` is empty"),
        (groups([Group::new("a", " ").tools(["t"])]), "`a` has no description"),
        (groups([full("a").groups(["b"])]), "`a` nests `b`, which is not a group"),
        (
            groups([full("a").groups(["b"]), full("b").groups(["a"])]),
            "no top-level group leads to `a`",
        ),
        (groups([full("a").tools(["typo"])]), "`a` has the tool `typo`, which is not registered"),
        (groups([full("a").prompts(["t"])]), "`a` has the prompt `t`, which is not registered"),
        (groups([full("a").meta("not a key", 1)]), "not a valid `_meta` key"),
        (groups([full("a")]).page_size(0), "the page size is 0"),
    ] {
        let refusal = refusal(groups).unwrap();
        assert!(refusal.contains(cause), "{refusal}");
    }
    let error = client().extension(groups([full("a")])).build().unwrap_err();
    assert!(error.to_string().contains("only a server has groups"));
}
