//! A call that the Tasks extension answers later.

use std::time::Duration;

use mcp_extend::{Builder, Client, Server, code};
use mcp_extend_interceptors::Interceptors;
use mcp_extend_tasks::{
    Mode, Started, TaskHandle, Tasks, TasksClient, TasksHost, store::MemoryStore,
};
use mcp_extend_testkit::{Way, server};
use serde_json::json;

use crate::{
    input::{asking, parrot},
    support::*,
};

/// The chain beside Tasks, in front of a server that has Tasks, and on the client.
async fn clients(chain: Interceptors, application: fn() -> Builder<Server>) -> Vec<Client> {
    let tasks = || {
        let tasks = Tasks::new(MemoryStore::default()).tool("echo", Mode::Always);
        tasks.options(|options| options.poll_interval = Duration::from_millis(10))
    };
    let upstream = || application().extension(tasks()).build().unwrap();
    let mut clients = Vec::new();
    for way in Way::STATELESS {
        for (server, on_client) in [
            (application().extension(chain.clone()).extension(tasks()), Interceptors::new()),
            (server().extension(chain.clone()).mount(upstream()), Interceptors::new()),
            (application().extension(tasks()), chain.clone()),
        ] {
            let client = parrot().extension(TasksHost).extension(on_client);
            clients.push(way.connect(client, &server.build().unwrap()).await);
        }
    }
    clients
}

async fn start(client: &Client, text: &str) -> TaskHandle {
    match client.start_tool("echo", json!({"text": text})).await.unwrap() {
        Started::Task(handle) => handle,
        Started::Finished(result) => panic!("no task: {result:?}"),
    }
}

#[tokio::test]
async fn a_tasks_result_is_mutated_once_whether_it_is_followed_or_fetched() {
    for client in clients(running([signing("a").on_response(CALL)]), echoing).await {
        assert_eq!(echo(&client, "$").await.unwrap(), "a$");
        let task = start(&client, "$").await.wait().await.unwrap();
        assert_eq!(task.result.unwrap()["content"][0]["text"], "a$");
    }
}

#[tokio::test]
async fn a_refused_result_is_a_failed_task_that_shows_nothing() {
    for client in clients(running([forbidding("guard", "secret").on_response(CALL)]), echoing).await
    {
        assert_eq!(echo(&client, "secret").await.unwrap_err().code(), code::INVALID_PARAMS);
        let task = start(&client, "secret").await.wait().await.unwrap();
        assert_eq!(task.status, mcp_extend_tasks::TaskStatus::Failed);
        assert!(!format!("{task:?}").contains("secret"), "{task:?}");
    }
}

#[tokio::test]
async fn a_tasks_input_is_intercepted_once() {
    let elicit = ["elicitation/create"];
    let chain = running([signing("q").on_request(elicit), signing("a").on_response(elicit)]);
    for client in clients(chain, asking).await {
        assert_eq!(echo(&client, "$").await.unwrap(), "qa$");
    }
}

#[tokio::test]
async fn a_result_in_a_task_notification_is_mutated_too() {
    // The task waits for input, so it cannot end before the client listens.
    for client in clients(running([signing("a").on_response(CALL)]), asking).await {
        let handle = start(&client, "$").await;
        let mut changes = client.listen(json!({"taskIds": [handle.id()]})).await.unwrap();
        handle.wait().await.unwrap();
        let text = loop {
            let change = changes.message().await.unwrap();
            if let Some(text) = change.params().pointer("/result/content/0/text") {
                break text.clone();
            }
        };
        assert_eq!(text, "a$");
    }
}
