//! What the command sets up around its upstream.

use std::time::Duration;

use mcp_extend::{
    Builder, Call, Limits, Next, Payload, Reply, Revision, Server, code, method::CallTool,
};
use mcp_extend_testkit as testkit;
use serde_json::json;

use crate::support::{Proxy, command, configured, origin, proxy_command, run, say, serve, soon};

#[tokio::test]
async fn each_of_the_librarys_limits_has_a_key_on_both_sides() {
    let mut keys = String::new();
    let defaults = format!("{:#?}", Limits::default());
    for (name, value) in defaults.lines().filter_map(|line| line.trim().split_once(": ")) {
        let is_time = value.ends_with("s,");
        keys += &format!("{name}{} = 100\n", if is_time { "_ms" } else { "" });
    }
    assert!(keys.contains("message_size = ") && keys.contains("stall_timeout_ms = "), "{keys}");
    let folder = configured(format!("[limits]\n{keys}[upstream.limits]\n{keys}"));
    let ran = run(proxy_command(folder.path()).arg("--check")).await;
    assert_eq!(ran.code, 0, "{ran:?}");

    let folder = configured("upstream.limits.nesting = 9999");
    let ran = run(proxy_command(folder.path()).arg("--check")).await;
    assert!(ran.code == 2 && ran.stderr.contains("between 1 and 512"), "{ran:?}");
}

#[tokio::test]
async fn limits_hold_towards_callers_and_towards_the_upstream() {
    let double = async |arguments: Payload, _| Ok(arguments["text"].as_str().unwrap().repeat(2));
    let url = serve(testkit::server().tool("say", "", double)).await;
    let both = "limits.message_size = 3000";
    let apart = "limits.message_size = 3000\nupstream.limits.message_size = 9000";
    for (config, answers) in [(both, false), (apart, true)] {
        let folder = configured(config);
        let proxy = Proxy::start(&mut proxy_command(folder.path()), &["--url", &url]).await;
        let client = proxy.connect("any").await.unwrap();
        assert_eq!(say(&client, &"x".repeat(2000)).await.is_ok(), answers);
        let refusal = say(&client, &"x".repeat(4000)).await.unwrap_err();
        assert!(refusal.message().contains("3000 bytes"), "{refusal}");
    }
}

/// Each call becomes the task "1".
fn with_tasks() -> Builder<Server> {
    origin().extension_with("io.modelcontextprotocol/tasks", |setup| {
        let handle = |_: Call<CallTool>, _: Next<CallTool>| async {
            Reply::new(json!({"resultType": "task", "taskId": "1"}))
        };
        setup.advertise(()).result_type::<CallTool>("task").receiving("handle", handle);
        setup.on_named_request("tasks/get", async |task: Payload, _| Ok(task));
        Ok(())
    })
}

#[tokio::test]
async fn a_task_stays_its_makers_through_a_restart_if_the_owners_are_stored() {
    let folder =
        configured("callers = { ann = 'ANN', bob = 'BOB' }\nupstream.task_owners = 'o.db'");
    let url = serve(with_tasks()).await;
    let command = || {
        let mut command = proxy_command(folder.path());
        command.envs([("ANN", "a"), ("BOB", "b")]);
        command
    };
    assert_eq!(run(command().args(["--check", "--url", &url])).await.code, 0);
    assert!(!folder.path().join("o.db").exists());

    let mut proxy = Proxy::start(&mut command(), &["--url", &url]).await;
    let declared = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    let ann = proxy.connect("a").await.unwrap();
    ann.call_tool("say", ()).capabilities(declared.into()).single_round().await.unwrap();
    proxy.child.kill().await.unwrap();

    let proxy = Proxy::start(&mut command(), &["--url", &url]).await;
    for (token, is_owner) in [("a", true), ("b", false)] {
        let client = proxy.connect(token).await.unwrap();
        let task = client.call_named::<Payload>("tasks/get", json!({"taskId": "1"})).await;
        assert_eq!(task.is_ok(), is_owner);
    }
}

#[tokio::test]
async fn an_upstreams_task_is_its_makers_alone_by_default() {
    let folder = configured("callers = { ann = 'ANN', bob = 'BOB' }");
    let mut proxy = proxy_command(folder.path());
    let proxy = Proxy::start(
        proxy.envs([("ANN", "a"), ("BOB", "b")]),
        &["--url", &serve(with_tasks()).await],
    )
    .await;
    let (ann, bob) = (proxy.connect("a").await.unwrap(), proxy.connect("b").await.unwrap());

    let declared = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    ann.call_tool("say", ()).capabilities(declared.into()).single_round().await.unwrap();
    let get = |client: &mcp_extend::Client| {
        client.call_named::<Payload>("tasks/get", json!({"taskId": "1"}))
    };
    assert_eq!(get(&ann).await.unwrap()["taskId"], "1");
    assert_eq!(get(&bob).await.unwrap_err().code(), code::INVALID_PARAMS);
}

#[tokio::test]
async fn an_old_upstream_keeps_its_era_unless_the_configuration_needs_the_new_one() {
    let url = serve(origin().revisions(..Revision::LATEST)).await;
    let tasks = "[[layer]]\nuse = 'tasks'\nstorage = 'tasks.db'";
    for (config, is_translated) in [
        ("upstream.max_sessions = 1", false),
        ("upstream.handshake_only = true", false),
        ("upstream.always_translate = true", true),
        (tasks, true),
    ] {
        let folder = configured(config);
        let mut proxy = proxy_command(folder.path());
        proxy.args(["--url", &url]);
        let connector = testkit::client().limits(|it| it.probe_timeout = Duration::from_secs(60));
        let client = soon(connector.build().unwrap().connect(proxy)).await.unwrap();
        assert_eq!(client.revision() == Revision::LATEST, is_translated, "{config}");
        assert_eq!(client.info()["name"], "test-server");
        assert_eq!(say(&client, "hi").await.unwrap(), "hi");
    }
}

#[tokio::test]
async fn a_command_that_cannot_be_started_ends_the_proxy() {
    let ran = run(&mut command(&["proxy", "--", "no-such-command-here"])).await;
    assert!(ran.code == 3 && ran.stderr.contains("no-such-command-here"), "{ran:?}");
}
