//! Following tasks, also those of a server that is not ours.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use mcp_extend::{
    Call, Error, ErrorKind, Extension, Next, Payload, Reason, Reply, Server, Setup, SetupError,
    code,
    method::{CallTool, GetPrompt},
};
use mcp_extend_tasks::ID;
use mcp_extend_testkit::{self as kit, Way};
use serde_json::{Value, json};

use crate::fixture::*;

fn task(status: &str) -> Payload {
    let time = "2026-01-01T00:00:00Z";
    let task = json!({
        "taskId": "t", "status": status, "createdAt": time, "lastUpdatedAt": time,
        "ttlMs": null, "pollIntervalMs": 0,
    });
    task.into()
}

/// Answers every call with a handle, and each poll with the next line of its script.
#[derive(Clone, Default)]
struct Scripted {
    polls: Arc<Mutex<VecDeque<Result<Payload, Error>>>>,
    updates: Arc<Mutex<Vec<Payload>>>,
}

impl Scripted {
    fn serve(polls: impl IntoIterator<Item = Result<Payload, Error>>) -> (Server, Self) {
        let script = Self::default();
        script.polls.lock().unwrap().extend(polls);
        (kit::server().extension(script.clone()).build().unwrap(), script)
    }

    fn answer(&self, call: &Call) -> Option<Result<Payload, Error>> {
        match call.method() {
            "tools/call" | "prompts/get" => Some(Ok(task("working").with("resultType", "task"))),
            "tasks/get" => self.polls.lock().unwrap().pop_front(),
            "tasks/update" => {
                self.updates.lock().unwrap().push(call.params()["inputResponses"].clone());
                Some(Ok(Payload::object()))
            }
            _ => None,
        }
    }
}

impl Extension<Server> for Scripted {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        setup.advertise(()).result_type::<CallTool>("task").result_type::<GetPrompt>("task");
        setup.receiving("script", move |call: Call, next: Next| {
            let answer = self.answer(&call);
            async move {
                match answer {
                    Some(answer) => answer.map(Reply::from),
                    None => next.run(call).await,
                }
            }
        });
        Ok(())
    }
}

fn asking(keys: &[&str]) -> Result<Payload, Error> {
    let request = |key| json!({"method": "elicitation/create", "params": question(key)});
    let requests: Value = keys.iter().map(|key| (*key, request(key))).collect();
    Ok(task("input_required").with("inputRequests", requests))
}

fn completed() -> Result<Payload, Error> {
    Ok(task("completed").with("result", json!({"content": [{"type": "text", "text": "done"}]})))
}

#[tokio::test]
async fn each_key_is_answered_once_and_passing_failures_are_outlasted() {
    for way in Way::STATELESS {
        let busy = Err(Error::new(code::OVERLOADED, "Shutting down"));
        let polls = [asking(&["a"]), asking(&["a"]), busy, asking(&["a", "b"]), completed()];
        let (server, script) = Scripted::serve(polls);
        let client = way.connect(client(), &server).await;
        assert_eq!(text(&client.call_tool("any", ()).await.unwrap()), "done");
        let expected = [("a", "A"), ("b", "B")];
        let expected = expected.map(|(key, word)| Payload::object().with(key, answer(word)));
        assert_eq!(*script.updates.lock().unwrap(), expected);
    }
}

#[tokio::test]
async fn a_task_without_an_outcome_is_an_error() {
    for way in Way::STATELESS {
        let gone = Err(Error::invalid_params("Task has expired"));
        let polls = [Ok(task("completed")), Ok(task("failed")), Ok(task("cancelled")), gone];
        let (server, _) = Scripted::serve(polls);
        let client = way.connect(client(), &server).await;
        let cancelled = ErrorKind::Cancelled(Reason::Cancelled);
        for kind in [ErrorKind::Invalid, ErrorKind::Invalid, cancelled, ErrorKind::Peer] {
            assert_eq!(client.call_tool("any", ()).await.unwrap_err().kind(), kind);
        }
    }
}

#[tokio::test]
async fn a_handle_for_another_method_is_invalid() {
    for way in Way::STATELESS {
        let (server, _) = Scripted::serve([completed()]);
        let error = way.connect(client(), &server).await.get_prompt("any", ()).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.message().contains("task"), "{error}");
    }
}

#[tokio::test]
async fn the_clients_layers_see_input_requests_and_the_final_result() {
    async fn consent(call: Call, next: Next) -> Result<Reply, Error> {
        if call.method() != "elicitation/create" {
            return next.run(call).await;
        }
        Ok(answer("withheld").into())
    }
    async fn mark(call: Call<CallTool>, next: Next<CallTool>) -> Result<Reply<CallTool>, Error> {
        let mut reply = next.run(call).await?;
        reply.edit(|result| result.is_error = Some(true))?;
        Ok(reply)
    }
    for way in Way::STATELESS {
        let (server, _) = server(tasks());
        let client = client().receiving("consent", consent).sending("mark", mark);
        let result = way.connect(client, &server).await.call_tool("ask", ()).await.unwrap();
        assert_eq!((text(&result), result.is_error), ("withheld", Some(true)));
    }
}

#[tokio::test]
async fn dropping_a_call_cancels_its_task() {
    for way in Way::STATELESS {
        let (server, gate) = server(tasks());
        let polled = Gate::new();
        let watcher = polled.clone();
        let client = client().sending("watch", move |call: Call, next: Next| {
            let polled = watcher.clone();
            async move {
                if call.method() == "tasks/get" {
                    polled.pass().await;
                }
                next.run(call).await
            }
        });
        let client = way.connect(client, &server).await;
        tokio::select! {
            _ = client.call_tool("hold", ()).into_future() => panic!("the gate is shut"),
            _ = async { tokio::join!(polled.entered(), gate.entered()) } => {}
        }
        assert_eq!(gate.dropped().await, Reason::Cancelled);
    }
}

#[tokio::test]
async fn polls_carry_the_headers_of_their_call() {
    let (server, _) = server(tasks());
    let client = Way::STATELESS[1].connect(client(), &server).await;
    let headers: http::HeaderMap =
        http::HeaderMap::from_iter([(http::header::AUTHORIZATION, "Bearer ann".parse().unwrap())]);
    assert_eq!(text(&client.call_tool("ask", ()).extension(headers).await.unwrap()), "NAME");
}
