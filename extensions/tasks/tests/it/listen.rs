//! Status notifications.
#![expect(deprecated, reason = "logging is deprecated, and still served")]

use mcp_extend::{
    Context, Error, Message, Payload, Subscription, code, model::LoggingLevel, with_state,
};
use mcp_extend_tasks::{KeepHandle, Task, TaskStatus, TasksClient, method::TaskChanged};
use mcp_extend_testkit::{self as kit, Way};
use serde_json::json;

use crate::fixture::*;

pub(crate) async fn next_status(subscription: &mut Subscription) -> Task {
    let message = soon(subscription.message()).await.unwrap();
    message.decode::<TaskChanged>().unwrap().expect("only statuses travel here")
}

#[tokio::test]
async fn a_listener_gets_the_task_as_it_is_and_then_each_change() {
    for way in Way::STATELESS {
        let (server, _) = server(tasks());
        let client = way.connect(client(), &server).await;
        let task = start(&client, "ask").await;
        let asking = reaches(&task, TaskStatus::InputRequired).await;
        let mut changes = client.listen(json!({"taskIds": [task.id()]})).await.unwrap();
        assert_eq!(next_status(&mut changes).await, asking);

        client.call_tool("quick", ()).await.unwrap();
        task.answer(Payload::object().with(&keys(&asking)[0], answer("Ann"))).await.unwrap();
        assert_eq!(next_status(&mut changes).await.status, TaskStatus::Working);
        let done = next_status(&mut changes).await;
        assert_eq!((done.status, &done), (TaskStatus::Completed, &task.get().await.unwrap()));

        let mut late = client.listen(json!({"taskIds": [task.id()]})).await.unwrap();
        assert_eq!(next_status(&mut late).await, done);
    }
}

#[tokio::test]
async fn a_status_that_arrives_late_is_left_out() {
    for way in Way::STATELESS {
        let (server, gate) = server(tasks());
        let client = way.connect(client(), &server).await;
        let task = start(&client, "hold").await;
        let mut changes = client.listen(json!({"taskIds": [task.id()]})).await.unwrap();
        let stale = next_status(&mut changes).await;
        server.notifier().deliver(&Message::new::<TaskChanged>(stale).unwrap());
        gate.open();
        assert_eq!(next_status(&mut changes).await.status, TaskStatus::Completed);
    }
}

#[tokio::test]
async fn only_the_callers_own_tasks_are_accepted() {
    for way in Way::STATELESS {
        let (server, gate) = server(tasks());
        let alice = way.connect_as("alice", client(), &server).await;
        let bob = way.connect_as("bob", client(), &server).await;
        let hers = start(&alice, "hold").await;
        let his = start(&bob, "ask").await;
        reaches(&his, TaskStatus::InputRequired).await;

        let ids = [hers.id(), his.id(), his.id(), "unknown"];
        let mut changes = bob.listen(json!({"taskIds": ids})).await.unwrap();
        assert_eq!(changes.accepted()["taskIds"], Payload::from_iter([his.id()]));
        gate.open();
        hers.wait().await.unwrap();
        his.cancel().await.unwrap();
        for _ in 0..2 {
            assert_eq!(next_status(&mut changes).await.task_id, his.id());
        }
    }
}

#[tokio::test]
async fn a_filter_needs_the_extension_and_has_a_limit() {
    for way in Way::STATELESS {
        let (server, _) = server(tasks());
        let plain = way.connect(kit::client(), &server).await;
        let error = plain.listen(json!({"taskIds": ["any"]})).await.unwrap_err();
        assert_eq!(error.code(), code::MISSING_CAPABILITY);
        drop(plain.listen(json!({"toolsListChanged": true})).await.unwrap());

        let client = way.connect(client(), &server).await;
        let error = client.listen(json!({"taskIds": vec!["any"; 1001]})).await.unwrap_err();
        assert!(error.message().contains("1000 ids at most"), "{error}");
    }
}

#[tokio::test]
async fn a_task_has_no_progress_or_log() {
    async fn chatter(gate: Gate, (): (), cx: Context) -> Result<String, Error> {
        for step in [1.0, 2.0] {
            cx.progress(step, None, None).await;
            cx.log(LoggingLevel::Error, "a step").await;
            cx.peer().send(Message::named("com.example/note", ())?).await?;
            if step == 1.0 {
                gate.pass().await;
            }
        }
        Ok("done".to_owned())
    }
    for way in Way::STATELESS {
        let gate = Gate::new();
        let server = kit::server().logging().tool("chatter", "", with_state(gate.clone(), chatter));
        let client = way.connect(client(), &server.extension(tasks()).build().unwrap()).await;
        let mut call =
            client.call_tool("chatter", ()).extension(KeepHandle).single_round().stream();
        assert_eq!(call.message().await, None);
        let task = client.task(call.finish().await.unwrap()["taskId"].as_str().unwrap());

        let mut changes = client.listen(json!({"taskIds": [task.id()]})).await.unwrap();
        assert_eq!(next_status(&mut changes).await.status, TaskStatus::Working);
        gate.open();
        assert_eq!(next_status(&mut changes).await.status, TaskStatus::Completed);
    }
}
