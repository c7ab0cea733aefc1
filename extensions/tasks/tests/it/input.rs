//! Input that a task asks for.

use std::time::Duration;

use mcp_extend::{Message, Payload, code};
use mcp_extend_tasks::{TaskStatus, TasksHost};
use mcp_extend_testkit::{self as kit, Way};
use serde_json::json;

use crate::fixture::*;

fn under(key: &str, word: &str) -> Payload {
    Payload::object().with(key, answer(word))
}

#[tokio::test]
async fn partial_answers_are_taken_and_stray_ones_ignored() {
    for way in Way::STATELESS {
        let (server, _) = server(tasks());
        let client = way.connect(client(), &server).await;
        let task = start(&client, "ask_both").await;
        let [a, b] = keys(&reaches(&task, TaskStatus::InputRequired).await).try_into().unwrap();

        task.answer(under(&a, "one").with("unknown", 5)).await.unwrap();
        task.answer(under(&a, "again")).await.unwrap();
        let waiting = task.get().await.unwrap();
        assert_eq!((waiting.status, keys(&waiting)), (TaskStatus::InputRequired, vec![b.clone()]));

        task.answer(under(&b, "two")).await.unwrap();
        assert_eq!(text(&task.result().await.unwrap()), "onetwo");
        task.answer(under(&b, "late")).await.unwrap();
    }
}

#[tokio::test]
async fn a_key_is_never_used_twice() {
    for way in Way::STATELESS {
        let (server, _) = server(tasks());
        let client = way.connect(client(), &server).await;
        let task = start(&client, "insist").await;
        let mut used: Vec<String> = Vec::new();
        for word in ["no", "no", "yes"] {
            let key = keys(&reaches(&task, TaskStatus::InputRequired).await).remove(0);
            assert!(!used.contains(&key));
            // A repeat of an earlier answer does not pass for this one.
            for old in &used {
                task.answer(under(old, "yes")).await.unwrap();
            }
            task.answer(under(&key, word)).await.unwrap();
            used.push(key);
        }
        assert_eq!(text(&task.result().await.unwrap()), "3");
    }
}

#[tokio::test]
async fn a_malformed_answer_is_refused_and_can_be_given_again() {
    for way in Way::STATELESS {
        let (server, _) = server(tasks());
        let client = way.connect(client(), &server).await;
        let task = start(&client, "ask_both").await;
        let before = reaches(&task, TaskStatus::InputRequired).await;
        let [a, b] = keys(&before).try_into().unwrap();

        let error = task.answer(under(&a, "x").with(&b, json!({"action": 1}))).await.unwrap_err();
        assert!(error.code() == code::INVALID_PARAMS && error.message().contains(&b), "{error}");
        assert_eq!(task.answer("text").await.unwrap_err().code(), code::INVALID_PARAMS);
        assert_eq!(task.get().await.unwrap(), before);
        assert_eq!(text(&task.result().await.unwrap()), "AB");
    }
}

#[tokio::test]
async fn earlier_rounds_are_remembered() {
    for way in Way::STATELESS {
        let (server, _) = server(tasks());
        let client = way.connect(client(), &server).await;
        assert_eq!(text(&client.call_tool("ask_then_work", ()).await.unwrap()), "FIRSTSECOND true");
    }
}

#[tokio::test]
async fn a_task_asks_for_nothing_that_the_client_did_not_declare() {
    for way in Way::STATELESS {
        let (server, _) = server(tasks());
        let client = way.connect(kit::client().extension(TasksHost), &server).await;
        let failed = reaches(&start(&client, "ask").await, TaskStatus::Failed).await;
        assert_eq!(failed.error.unwrap()["code"].as_i64(), Some(code::MISSING_CAPABILITY.into()));
    }
}

#[tokio::test]
async fn a_waiting_task_can_be_cancelled() {
    for way in Way::STATELESS {
        let (server, _) = server(tasks());
        let client = way.connect(client(), &server).await;
        let task = start(&client, "ask").await;
        reaches(&task, TaskStatus::InputRequired).await;
        task.cancel().await.unwrap();
        assert_eq!(reaches(&task, TaskStatus::Cancelled).await.input_requests, None);
    }
}

#[tokio::test]
async fn an_answer_may_take_longer_than_request_state_lasts() {
    const LIFETIME: Duration = Duration::from_secs(1);
    let late = async |way: Way| {
        let server = tools(kit::server(), &Gate::new()).extension(tasks());
        let server = server.limits(|limits| limits.state_lifetime = LIFETIME).build().unwrap();
        let client = way.connect(client(), &server).await;
        let task = start(&client, "insist").await;
        let key = keys(&reaches(&task, TaskStatus::InputRequired).await).remove(0);
        // Once the state of a later, direct call has expired, the task's would have too.
        let direct = kit::client().on_elicitation(async |_, _| answer("").decode());
        let direct = way.connect(direct, &server).await;
        let round = async |params: Payload| {
            direct.request(Message::raw("tools/call", params)).single_round().await
        };
        let params = Payload::object().with("name", "insist");
        let state = round(params.clone()).await.unwrap()["requestState"].clone();
        assert!(state.as_str().is_some());
        eventually(async || round(params.clone().with("requestState", state.clone())).await.err())
            .await;
        task.answer(under(&key, "yes")).await.unwrap();
        assert_eq!(text(&task.result().await.unwrap()), "1");
    };
    futures_util::future::join_all(Way::STATELESS.map(late)).await;
}
