//! Two processes on one PostgreSQL, behind the nginx that `.ci/checks/replicas` starts.

use std::{collections::HashSet, env, time::Duration};

use http::{HeaderMap, HeaderName};
use mcp_extend::{Client, Payload, code, method::ToolsChanged};
use mcp_extend_tasks::{TaskStatus, TasksClient};
use mcp_extend_testkit as kit;
use serde_json::json;

use crate::{
    fixture::*,
    listen::next_status,
    process::{Process, Settings},
};

const LEASE: Duration = Duration::from_secs(2);

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run .ci/checks/replicas"))
}

/// A client of nginx, which sends it to the named replica, or else to each in turn.
async fn through(replica: &'static str) -> Client {
    let pin = (HeaderName::from_static("x-replica"), replica.parse().unwrap());
    let transport = kit::transport(&variable("NGINX_URL")).headers(HeaderMap::from_iter([pin]));
    client().build().unwrap().connect(transport).await.unwrap()
}

async fn who_answers(client: &Client) -> HashSet<String> {
    let mut names = HashSet::new();
    for _ in 0..4 {
        let result = client.call_named::<Payload>("tools/list", ()).await.unwrap();
        let name = &result.meta()["io.modelcontextprotocol/serverInfo"]["name"];
        names.insert(name.as_str().unwrap().into_owned());
    }
    names
}

#[tokio::test]
#[ignore = "needs PostgreSQL and nginx"]
async fn two_replicas_act_as_one() {
    let folder = tempfile::tempdir().unwrap();
    let storage = mcp_extend_storage::testing::postgres_url().await;
    let settings = [("a", "PORT_A"), ("b", "PORT_B")].map(|(name, port)| Settings {
        name: name.to_owned(),
        storage: storage.clone(),
        port: variable(port).parse().unwrap(),
        ..Settings::within(folder.path(), LEASE)
    });
    let (doomed, _survivor) =
        tokio::join!(Process::start(&settings[0]), Process::start(&settings[1]));
    let (a, b, any) = tokio::join!(through("a"), through("b"), through("any"));
    for (client, names) in [(&a, &["a"][..]), (&b, &["b"]), (&any, &["a", "b"])] {
        assert_eq!(who_answers(client).await, names.iter().map(|&name| name.into()).collect());
    }

    a_task_is_read_answered_and_cancelled_through_the_other(&a, &b).await;
    notifications_reach_a_listener_on_the_other(&a, &b).await;
    request_state_is_accepted_by_the_other(&a, &b).await;
    killing_one_loses_no_result(doomed, [&a, &b, &any]).await;
    assert!(settings[0].runs().contains("cut short"));
}

async fn a_task_is_read_answered_and_cancelled_through_the_other(a: &Client, b: &Client) {
    let asking = b.task(start(a, "ask_both").await.id());
    reaches(&asking, TaskStatus::InputRequired).await;
    assert_eq!(text(&soon(asking.result()).await.unwrap()), "AB");

    let held = b.task(start(a, "hold").await.id());
    held.cancel().await.unwrap();
    reaches(&held, TaskStatus::Cancelled).await;
}

async fn notifications_reach_a_listener_on_the_other(a: &Client, b: &Client) {
    let mut changes = b.listen(json!({"toolsListChanged": true})).await.unwrap();
    a.call_tool("announce", ()).await.unwrap();
    assert!(soon(changes.message()).await.unwrap().is::<ToolsChanged>());

    let task = start(a, "ask").await;
    let key = keys(&reaches(&task, TaskStatus::InputRequired).await).remove(0);
    let mut changes = b.listen(json!({"taskIds": [task.id()]})).await.unwrap();
    assert_eq!(next_status(&mut changes).await.status, TaskStatus::InputRequired);
    let beyond_notify = "x".repeat(20_000);
    task.answer(Payload::object().with(&key, answer(&beyond_notify))).await.unwrap();
    let result = loop {
        if let Some(result) = next_status(&mut changes).await.result {
            break result;
        }
    };
    assert!(result["content"][0]["text"] == *beyond_notify);
}

async fn request_state_is_accepted_by_the_other(a: &Client, b: &Client) {
    let round = async |client: &Client, key, state: Payload| {
        let responses = Payload::object().with(key, answer(key));
        let params =
            json!({"name": "ask_then_work", "inputResponses": responses, "requestState": state});
        client.call_named::<Payload>("tools/call", params).single_round().await
    };
    let sealed = round(a, "first", Payload::null()).await.unwrap()["requestState"].clone();
    let done = round(b, "second", sealed.clone()).await.unwrap();
    assert_eq!(done["content"][0]["text"], "firstsecond true");

    let damaged = format!("{}AAAA", sealed.as_str().unwrap()).into();
    assert_eq!(round(b, "second", damaged).await.unwrap_err().code(), code::INVALID_PARAMS);
}

async fn killing_one_loses_no_result(doomed: Process, [a, b, any]: [&Client; 3]) {
    let alive = any.task(start(b, "ask").await.id());
    let cut_short = any.task(start_with(a, "work", json!({"token": "cut short"})).await.id());
    let mut finished = Vec::new();
    for n in 0..20 {
        let task = start_with(a, "work", json!({"token": n.to_string(), "ms": 0})).await;
        finished.push(reaches(&task, TaskStatus::Completed).await);
    }
    doomed.kill().await;

    for task in finished {
        assert_eq!(soon(any.task(&task.task_id).wait()).await.unwrap(), task);
    }
    let error = soon(cut_short.result()).await.unwrap_err();
    assert!(error.message().contains("server stopped"), "{error}");
    // It is older than the task whose lease has just lapsed.
    assert_eq!(text(&soon(alive.result()).await.unwrap()), "NAME");
}
