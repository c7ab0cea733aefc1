//! Which calls become tasks.

use std::time::Duration;

use mcp_extend::{
    Call, Context, Error, Manifest, Payload, Provider, Reply, Revision, code, testing,
};
use mcp_extend_tasks::{
    ID, Mode, Options, Started, TaskContext, Tasks, TasksClient, store::MemoryStore,
};
use mcp_extend_testkit::{self as kit, Way};
use serde_json::json;

use crate::fixture::*;

#[tokio::test]
async fn only_a_request_that_declares_the_extension_gets_a_task() {
    for way in Way::STATELESS {
        let (server, gate) = server(tasks().tool("hold", Mode::Always));
        let client = way.connect(client(), &server).await;
        let undeclared = |tool| client.call_tool(tool, ()).capabilities(Payload::object());

        start(&client, "quick").await;
        assert_eq!(undeclared("quick").single_round().await.unwrap()["resultType"], "complete");
        let error = undeclared("hold").await.unwrap_err();
        assert_eq!(error.code(), code::MISSING_CAPABILITY);
        assert!(error.data().unwrap()["requiredCapabilities"]["extensions"][ID].is_object());
        assert_eq!(gate.runs(), 0);
    }
}

#[tokio::test]
async fn the_extension_is_off_in_a_handshake_session() {
    for way in Way::HANDSHAKE {
        let (server, _) = server(tasks().tool("ask_then_work", Mode::Always));
        let client = way.connect(client(), &server).await;
        assert!(client.extension(ID).is_none());
        assert_eq!(
            text(&client.call_tool("ask_then_work", ()).await.unwrap()),
            "FIRSTSECOND false"
        );
        assert_eq!(client.task("any").get().await.unwrap_err().code(), code::METHOD_NOT_FOUND);
    }
}

#[tokio::test]
async fn a_call_becomes_a_task_once_it_outlasts_its_threshold() {
    for way in Way::STATELESS {
        let tasks = tasks()
            .tool("quick", Mode::After(Duration::from_secs(3600)))
            .tool("hold", Mode::After(Duration::from_millis(5)));
        let (server, gate) = server(tasks);
        let client = way.connect(client(), &server).await;
        assert!(matches!(client.start_tool("quick", ()).await.unwrap(), Started::Finished(_)));

        let task = start(&client, "hold").await;
        gate.open();
        assert_eq!(text(&task.result().await.unwrap()), "released");
        assert_eq!(gate.runs(), 1);
    }
}

#[tokio::test]
async fn a_handler_asks_to_become_a_task_after_its_input_rounds() {
    for way in Way::STATELESS {
        let (server, _) = server(tasks().tool("ask_then_work", Mode::OnRequest));
        let client = way.connect(client(), &server).await;
        let first = client.call_tool("ask_then_work", ()).single_round().await.unwrap();
        assert_eq!(first["resultType"], "input_required");

        let task = start(&client, "ask_then_work").await;
        assert_eq!(text(&task.result().await.unwrap()), "FIRSTSECOND true");
    }
}

#[tokio::test]
async fn a_call_that_stays_direct_is_cancelled_with_its_request() {
    for way in Way::STATELESS {
        let (server, gate) = server(tasks().tool("hold", Mode::OnRequest));
        let client = way.connect(client(), &server).await;
        tokio::select! {
            _ = client.call_tool("hold", ()).into_future() => panic!("the gate is shut"),
            () = gate.entered() => {}
        }
        gate.dropped().await;
    }
}

#[tokio::test]
async fn each_caller_has_a_quota() {
    for way in Way::STATELESS {
        let tasks = tasks().options(|options| (options.max_running, options.max_kept) = (1, 2));
        let (server, gate) = server(tasks);
        let alice = way.connect_as("alice", client(), &server).await;
        let refusal = async || {
            let error = alice.start_tool("hold", ()).await.unwrap_err();
            assert_eq!(error.code(), code::OVERLOADED);
            error.message().into_owned()
        };

        let first = start(&alice, "hold").await;
        assert_eq!(refusal().await, "Too many unfinished tasks: the limit for each caller is 1");
        start(&way.connect_as("bob", client(), &server).await, "quick").await;
        gate.open();
        first.result().await.unwrap();
        alice.call_tool("quick", ()).await.unwrap();
        assert_eq!(refusal().await, "Too many unexpired tasks: the limit for each caller is 2");
        assert_eq!(gate.runs(), 1, "a refused call never starts");
    }
}

#[tokio::test]
async fn one_anonymous_client_cannot_use_up_the_quota_of_all() {
    for (max_running, max_kept) in [(20, 1000), (1000, 20)] {
        let limits = |it: &mut Options| (it.max_running, it.max_kept) = (max_running, max_kept);
        let (server, _) = server(tasks().options(limits));
        // Each client takes all that it can get.
        let (mut taken, mut clients) = (Vec::new(), Vec::new());
        for _ in 0..12 {
            let client = Way::STATELESS[0].connect(client(), &server).await;
            let mut count = 0;
            while client.start_tool("hold", ()).await.is_ok() {
                count += 1;
            }
            taken.push(count);
            clients.push(client);
        }
        assert_eq!(taken, [20, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 0]);

        let elsewhere = kit::serve_as_if_from("192.0.2.1:1", &server).await;
        let client = client().build().unwrap().connect(kit::transport(&elsewhere)).await.unwrap();
        client.start_tool("hold", ()).await.unwrap();
    }
}

#[tokio::test]
async fn work_that_has_begun_is_not_lost_to_the_quota() {
    for way in Way::STATELESS {
        let tasks = tasks().tool("late", Mode::After(Duration::ZERO));
        let server = tools(kit::server(), &Gate::new())
            .tool("late", "", async |(), cx: Context| {
                assert_eq!(cx.watch_task().created().await, None);
                Ok("done".to_owned())
            })
            .extension(tasks.options(|options| options.max_running = 1));
        let client = way.connect(client(), &server.build().unwrap()).await;
        start(&client, "hold").await;
        let started = client.start_tool("late", ()).await.unwrap();
        assert!(matches!(started, Started::Finished(result) if text(&result) == "done"));
    }
}

/// Stands for an upstream server, whose results we do not understand in full.
struct Upstream;

const ODD: &str = r#"{"content":[],"big":123456789012345678901234567890,"nul":"\u0000","no":null}"#;

impl Provider for Upstream {
    fn manifest(&self, _: Revision) -> Option<Manifest> {
        Some(Manifest::new("upstream", json!({"tools": {}})))
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        match call.method() {
            "tools/call" => Ok(Payload::parse(ODD)?.into()),
            other => Err(Error::method_not_found(other)),
        }
    }
}

#[tokio::test]
async fn a_providers_result_is_stored_as_a_direct_call_gives_it() {
    for way in Way::STATELESS {
        let folder = tempfile::tempdir().unwrap();
        let tasks = Tasks::sqlite(folder.path().join("tasks.db")).tool("far", Mode::Optional);
        let server = kit::server().mount(Upstream).extension(tasks).build().unwrap();
        let direct = way.connect(kit::client(), &server).await.call_tool("far", ()).await.unwrap();
        let client = way.connect(client(), &server).await;
        let stored = start(&client, "far").await.wait().await.unwrap().result.unwrap();
        assert_eq!(stored.to_string(), direct.payload().to_string());
        assert_eq!(stored["big"].to_string(), "123456789012345678901234567890");
    }
}

#[tokio::test]
async fn the_options_in_the_readme_are_the_defaults() {
    let file = include_str!("../../README.md").split("```toml").nth(1).unwrap();
    let options: Options = toml::from_str(file.split("```").next().unwrap()).unwrap();
    let mut expected = Options::default();
    let modes = [Mode::Always, Mode::Optional, Mode::After(Duration::from_secs(2))];
    expected.tools =
        ["build", "report", "search"].map(String::from).into_iter().zip(modes).collect();
    assert_eq!(options, expected);

    let with_tools = |names: &[&str]| {
        let tool = |name: &&str| mcp_extend::Entry::tool(name, async |(), _| Ok(String::new()));
        let tasks = Tasks::with_options(MemoryStore::default(), options.clone());
        names.iter().map(tool).fold(kit::server().extension(tasks), mcp_extend::Builder::entry)
    };
    let misspelt = with_tools(&["build", "report", "saerch"]).build().unwrap_err();
    assert!(misspelt.to_string().contains("there is no tool `search`"));

    let server = with_tools(&["build", "report", "search"]);
    let connected = testing::connect(&client().build().unwrap(), &server.build().unwrap()).await;
    start(&connected.unwrap().0, "build").await;
}

#[test]
fn bad_settings_are_named() {
    assert!(toml::from_str::<Options>("ttl = 5").unwrap_err().to_string().contains("ttl_ms"));
    let tasks_with_no_lease = tasks().options(|options| options.lease = Duration::ZERO);
    let error = tools(kit::server(), &Gate::new()).extension(tasks_with_no_lease).build();
    assert!(error.unwrap_err().to_string().contains("`lease` is 0ns"));
    assert!(kit::server().extension(tasks()).build().unwrap_err().to_string().contains("tools"));
}
