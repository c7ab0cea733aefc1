//! Conditions on arguments.

use mcp_extend::Client;
use mcp_extend_middleware::access::{Access, Condition, Rule};

use super::generous;
use crate::support::*;

async fn connect(access: Access) -> Client {
    PIPE.connect(client(), &generous().extension(access).build().unwrap()).await
}

async fn passes(client: &Client, arguments: &Value) -> bool {
    ask(client, "tools/call", json!({"name": "open", "arguments": arguments})).await.is_ok()
}

/// A value that is `unclear` must be refused both where the condition allows and where it denies.
async fn check(condition: Condition, met: Value, unmet: Value, unclear: Value) {
    let rule = |rule: Rule| rule.tool("open").argument("v", condition.clone());
    let allowing = connect(Access::deny_by_default().rule(rule(Rule::allow()))).await;
    let denying = connect(Access::allow_by_default().rule(rule(Rule::deny()))).await;
    let (a_met, an_unmet) = (met[0].clone(), unmet[0].clone());
    let wrap = |values: Value| -> Vec<_> {
        values.as_array().unwrap().iter().map(|value| json!({"v": value})).collect()
    };
    let mut unclear = wrap(unclear);
    unclear.extend([
        Value::Null,
        json!({}),
        json!({"v": null}),
        json!({"V": a_met}),
        json!({"v": a_met, "V": an_unmet}),
        json!({"v": an_unmet, "V": a_met}),
    ]);
    for (all, expected) in
        [(wrap(met), (true, false)), (wrap(unmet), (false, true)), (unclear, (false, false))]
    {
        for arguments in all {
            let found = (passes(&allowing, &arguments).await, passes(&denying, &arguments).await);
            assert_eq!(found, expected, "{arguments}");
        }
    }
    for client in [allowing, denying] {
        let tools = ask(&client, "tools/list", json!({})).await.unwrap();
        assert_eq!(column(&tools["tools"], "name")[0], "open");
    }
}

#[tokio::test]
async fn paths_are_compared_as_a_file_server_resolves_them() {
    check(
        Condition::under(["/srv/notes/", r"C:\notes"]),
        json!(["/srv/notes/a", "/srv/notes", "//srv/./notes//a/../b/", "/x/../srv/notes/a", "/srv/notes/..a", "C:/notes/a", r"C:\..\notes\a"]),
        json!(["/srv/notes-old/a", "/srv/notes/../a", "/srv/notes/..", "/", r"C:\notes\..\a"]),
        json!(["a", "", "srv/notes/a", "~/a", "file:///srv/notes/a", "/SRV/notes/a", "/srv/notes./a", r"/srv/notes/..\a", r"/srv/notes/a\b/../../c", "/srv/notes/%2e%2e/a", "/srv/notes/.. ", "/a\0/../srv/notes/a", 7, ["/srv/notes/a"], {"path": "/srv/notes/a"}]),
    )
    .await;
}

#[tokio::test]
async fn a_pattern_sees_through_the_spellings_of_a_path() {
    let padded = format!("/app/.env{}", "/.".repeat(5000));
    check(
        Condition::matches(["*/.env"]),
        json!(["/app/.env", "/app/.env/", "/app/.env/x/..", padded]),
        json!(["/app/a.env", "/app/.env/../a", "/app/.environment"]),
        json!([
            ".env",
            "notes.txt",
            "/app/.ENV",
            "/app/.env.",
            "/app/.env::$DATA",
            "/app/%2eenv",
            "/app/.env\0.md"
        ]),
    )
    .await;
    check(
        Condition::matches(["SELECT *", "https://example.com/public/*"]),
        json!(["SELECT a/b", "https://example.com/public/a"]),
        json!(["DROP x", "https://example.com/private"]),
        json!(["select 1", "https://example.com/public/../private", 1]),
    )
    .await;
}

#[tokio::test]
async fn sets_lists_and_members_are_checked() {
    check(
        Condition::one_of(["main"]),
        json!(["main"]),
        json!(["dev"]),
        json!(["MAIN", " main", ["main"]]),
    )
    .await;
    check(Condition::one_of([true]), json!([true]), json!([false]), json!(["true", 1])).await;
    check(Condition::one_of([5]), json!([5, 5.0]), json!([6]), json!(["5", 5.5])).await;
    check(
        Condition::each(Condition::member("to_path", Condition::under(["/a"]))),
        json!([[{"to_path": "/a/1"}, {"to_path": "/a/2"}]]),
        json!([[{"to_path": "/b"}]]),
        json!([[], [{}], [{"to_path": "/a/1"}, {"to_path": "/b"}], [{"to_path": "/a", "toPath": "/b"}], {"to_path": "/a"}]),
    )
    .await;
}

#[tokio::test]
async fn a_second_spelling_of_arguments_gains_nothing() {
    let rule = Rule::allow().tool("open").argument("path", Condition::under(["/a"]));
    let client = connect(Access::deny_by_default().rule(rule)).await;
    let params = json!({"name": "open", "arguments": {"path": "/a"}, "argumentſ": {"path": "/b"}});
    let error = ask(&client, "tools/call", params).await.unwrap_err();
    assert!(error.message().contains("with these arguments"), "{error}");
}

#[cfg(unix)]
#[tokio::test]
async fn a_link_is_judged_by_where_it_leads() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| format!("{}/{name}", folder.path().display());
    for name in ["real/cafe\u{301}", "real/na\u{ef}ve", "private/sub"] {
        std::fs::create_dir_all(at(name)).unwrap();
    }
    let links = [
        ("notes", "real"),
        ("real/out", "../private/sub"),
        ("real/new", "../private/absent"),
        ("real/cafe\u{301}/out", "../../private/sub"),
        ("real/na\u{ef}ve/out", "../../private/sub"),
        ("real/in", "a"),
        ("real/loop", "loop"),
    ];
    for (link, target) in links {
        std::os::unix::fs::symlink(target, at(link)).unwrap();
    }
    let rules = [
        Rule::allow().tool("open").argument("path", Condition::under([at("notes")])),
        Rule::allow().resource(&format!("file://{}", at("notes/*"))),
    ];
    let access = rules.into_iter().fold(Access::deny_by_default(), Access::rule);
    let client = connect(access.clone()).await;
    for (name, is_allowed) in [
        ("notes/a", true),
        ("real/a", true),
        ("notes/in", true),
        ("notes/loop", true),
        ("notes/out/key", false),
        ("notes/out/../key", false),
        ("notes/new", false),
        ("notes/caf\u{e9}/a", true),
        ("notes/caf\u{e9}/out/key", false),
        ("notes/cafe\u{301}/out/key", false),
        ("notes/nai\u{308}ve/out/key", false),
    ] {
        assert_eq!(passes(&client, &json!({"path": at(name)})).await, is_allowed, "{name}");
        assert_eq!(
            read(&client, &format!("file://{}", at(name))).await.is_ok(),
            is_allowed,
            "{name}"
        );
    }
    let client = connect(access.follow_links(false)).await;
    assert!(passes(&client, &json!({"path": at("notes/new")})).await);
}
