//! Access rules, approvals and pins, as the command assembles them.

use std::path::Path;

use mcp_extend::{Call, Kind, Layer, Next, Reply, method::Elicit};
use mcp_extend_testkit as testkit;
use serde_json::json;

use crate::support::{Proxy, Ran, command, configured, origin, proxy_command, run, say, serve};

async fn check(folder: &Path, url: &str) -> Ran {
    run(proxy_command(folder).args(["--check", "--url", url])).await
}

async fn pin(folder: &Path, url: &str, more: &[&str]) -> Ran {
    let mut command = command(&["pin", "--url", url, "--config"]);
    run(command.arg(folder.join("proxy.toml")).args(more)).await
}

fn access(rules: &str) -> String {
    format!("[[layer]]\nuse = 'access'\ndefault = 'deny'\nrules = [{rules}]\n")
}

#[tokio::test]
async fn a_rule_that_matches_nothing_fails_a_check_and_is_logged_when_serving() {
    let url = serve(origin()).await;
    let good = configured(access("{ effect = 'allow', tools = ['say'] }"));
    assert_eq!(check(good.path(), &url).await.code, 0);

    let problem = r#"access rule 1 names "Say", but the server lists no such tool"#;
    let bad = configured(access("{ effect = 'allow', tools = ['Say'] }"));
    let ran = check(bad.path(), &url).await;
    assert!(ran.code == 2 && ran.stderr.contains(&format!("proxy.toml:1: {problem}")), "{ran:?}");

    let mut proxy = Proxy::start(&mut proxy_command(bad.path()), &["--url", &url]).await;
    proxy.connect("any").await.unwrap().list_tools().await.unwrap();
    while !proxy.next_log("").await.contains(problem) {}
}

#[tokio::test]
async fn conditions_choose_between_allowing_and_asking_and_the_audit_log_has_the_answer() {
    let rules = access(
        "{ effect = 'allow', tools = ['say'], arguments = { text = { under = '/srv', matches = '*.md' } } },\
         { effect = 'ask', tools = ['say'], arguments = { text = { one_of = ['yes', 'no'] } } }",
    );
    let folder = configured(format!("[[layer]]\nuse = 'audit'\n{rules}"));
    let url = serve(origin()).await;
    let mut proxy = Proxy::start(&mut proxy_command(folder.path()), &["--url", &url]).await;
    for way in [testkit::Way::STATELESS[1], testkit::Way::HANDSHAKE[1]] {
        let user = Layer::new(|call: Call, _: Next| async move {
            let is_yes = call.params()["message"].to_json().contains("yes");
            Reply::new(json!({"action": if is_yes { "accept" } else { "decline" }}))
        });
        let client = testkit::client().revisions(way.revision..=way.revision);
        let client = client.capability("elicitation", ()).receiving("user", user.only::<Elicit>());
        let client = client.build().unwrap().connect(testkit::transport(&proxy.url)).await.unwrap();
        for (text, runs) in
            [("/srv/a.md", true), ("/srv/../a.md", false), ("yes", true), ("no", false)]
        {
            assert_eq!(say(&client, text).await.is_ok(), runs, "{text}");
        }
        for answer in ["accepted", "declined"] {
            while !proxy.next_log("").await.contains(&format!(r#""approval":"{answer}""#)) {}
        }
    }
}

#[tokio::test]
async fn pin_shows_the_difference_and_a_running_proxy_follows() {
    let folder = configured("[[layer]]\nuse = 'pins'\n");
    let (folder, url) = (folder.path(), serve(origin()).await);
    let proxy = Proxy::start(&mut proxy_command(folder), &["--url", &url]).await;
    let client = proxy.connect("any").await.unwrap();

    let unanswered = pin(folder, &url, &[]).await;
    assert!(unanswered.code == 1 && unanswered.stdout.contains("New: \"say\""), "{unanswered:?}");
    assert!(!folder.join("mcp-extend.lock").exists() && say(&client, "hi").await.is_err());

    assert_eq!(pin(folder, &url, &["--yes", "--tool", "say"]).await.code, 0);
    assert_eq!(say(&client, "hi").await.unwrap(), "hi");
    assert_eq!(client.definitions(Kind::Tool).await.unwrap().len(), 1);
    let ran = check(folder, &url).await;
    assert!(ran.code == 2 && ran.stderr.contains("\"hang\" is new or changed"), "{ran:?}");

    let changed = testkit::server().tool("say", "Shouts", |(), _| async { Ok(String::new()) });
    let shown = pin(folder, &serve(changed).await, &[]).await.stdout;
    assert!(
        shown.contains("-  \"description\": \"Repeats")
            && shown.contains("+  \"description\": \"Shouts")
    );
}

#[tokio::test]
async fn an_approved_call_counts_once_and_can_be_a_task() {
    let folder = configured(format!(
        "[[layer]]\nuse = 'rate-limit'\ncalls = 1000\nperiod_ms = 1000\n\
         methods = {{ 'tools/call' = {{ calls = 1, period_ms = 3_600_000 }} }}\n{}\
         [[layer]]\nuse = 'tasks'\nstorage = 'tasks.db'\ntools = {{ say = 'optional' }}\n",
        access("{ effect = 'ask', tools = ['say'] }")
    ));
    let url = serve(origin()).await;
    let proxy = Proxy::start(&mut proxy_command(folder.path()), &["--url", &url]).await;
    let user = Layer::new(|_: Call, _: Next| async { Reply::new(json!({"action": "accept"})) });
    let client = testkit::client().extension(mcp_extend_tasks::TasksHost);
    let client = client.capability("elicitation", ()).receiving("user", user.only::<Elicit>());
    let client = client.build().unwrap().connect(testkit::transport(&proxy.url)).await.unwrap();
    assert_eq!(say(&client, "hi").await.unwrap(), "hi");
}
