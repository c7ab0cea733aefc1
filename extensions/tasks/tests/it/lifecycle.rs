//! How tasks end, and whose they are.

use std::time::Duration;

use mcp_extend::{Context, Error, Payload, Reason, code, with_state};
use mcp_extend_tasks::{
    TaskContext, TaskHandle, TaskStatus, TasksClient,
    store::{MemoryStore, Store},
};
use mcp_extend_testkit::{self as kit, Way};

use crate::fixture::*;

#[tokio::test]
async fn a_task_outlives_its_client_and_is_resumed_by_another() {
    for way in Way::STATELESS {
        let (server, gate) = server(tasks());
        let first = way.connect(client(), &server).await;
        let task = start(&first, "hold").await;
        let working = task.get().await.unwrap();
        assert_eq!((working.status, &working.result), (TaskStatus::Working, &None));
        first.close().await;

        gate.open();
        let second = way.connect(client(), &server).await;
        let done = second.task(task.id()).wait().await.unwrap();
        assert_eq!(done.result.unwrap()["content"][0]["text"], "released");
        assert_eq!(done.created_at, working.created_at);
        assert!(done.last_updated_at > working.last_updated_at);
    }
}

#[tokio::test]
async fn only_a_json_rpc_error_fails_a_task() {
    for way in Way::STATELESS {
        let (server, _) = server(tasks());
        let client = way.connect(client(), &server).await;
        let done = reaches(&start(&client, "tool_error").await, TaskStatus::Completed).await;
        assert_eq!(done.result.unwrap()["isError"].as_bool(), Some(true));

        let failed = reaches(&start(&client, "rpc_error").await, TaskStatus::Failed).await;
        assert_eq!((failed.status_message.as_deref(), failed.result), (Some("the secret"), None));
        let error = client.call_tool("rpc_error", ()).await.unwrap_err();
        assert_eq!(error.code(), 7);
        assert_eq!(error.data().unwrap()["try"], "later");

        for tool in ["fault", "panic"] {
            let failed = reaches(&start(&client, tool).await, TaskStatus::Failed).await;
            assert!(!format!("{failed:?}").contains("secret"), "{failed:?}");
        }
    }
}

#[tokio::test]
async fn cancelling_stops_the_work_and_leaves_a_finished_task_alone() {
    for way in Way::STATELESS {
        let (server, gate) = server(tasks());
        let client = way.connect(client(), &server).await;
        let task = start(&client, "hold").await;
        gate.entered().await;
        task.cancel().await.unwrap();
        reaches(&task, TaskStatus::Cancelled).await;
        assert_eq!(gate.reason(), Some(Reason::Cancelled));

        let task = start(&client, "quick").await;
        let done = task.wait().await.unwrap();
        task.cancel().await.unwrap();
        assert_eq!(task.get().await.unwrap(), done);
    }
}

#[tokio::test]
async fn a_handler_may_answer_a_cancellation_with_a_result() {
    async fn stubborn(gate: Gate, (): (), cx: Context) -> Result<String, Error> {
        let _ = cx.cancellation().run(gate.pass()).await;
        Ok("half of it".to_owned())
    }
    for way in Way::STATELESS {
        let server = kit::server().tool("stubborn", "", with_state(Gate::new(), stubborn));
        let client = way.connect(client(), &server.extension(tasks()).build().unwrap()).await;
        let task = start(&client, "stubborn").await;
        task.cancel().await.unwrap();
        assert_eq!(text(&task.result().await.unwrap()), "half of it");
    }
}

#[tokio::test]
async fn a_handler_knows_its_task_and_reports_on_it() {
    async fn report(gate: Gate, (): (), cx: Context) -> Result<String, Error> {
        cx.set_task_status("half way").await;
        gate.pass().await;
        Ok(cx.task_id().unwrap_or_default())
    }
    for way in Way::STATELESS {
        let gate = Gate::new();
        let server = kit::server().tool("report", "", with_state(gate.clone(), report));
        let client = way.connect(client(), &server.extension(tasks()).build().unwrap()).await;
        let task = start(&client, "report").await;
        gate.entered().await;
        assert_eq!(task.get().await.unwrap().status_message.as_deref(), Some("half way"));
        gate.open();
        assert_eq!(text(&task.result().await.unwrap()), task.id());
    }
}

/// The errors of the three methods, which must all be "invalid params".
async fn refusals(task: TaskHandle) -> Vec<String> {
    let outcomes =
        [task.get().await.map(drop), task.answer(Payload::object()).await, task.cancel().await];
    let errors = outcomes.map(Result::unwrap_err);
    assert!(errors.iter().all(|error| error.code() == code::INVALID_PARAMS), "{errors:?}");
    errors.map(|error| error.into_wire().to_string()).into()
}

#[tokio::test]
async fn to_anyone_else_a_task_does_not_exist() {
    for way in Way::STATELESS {
        let (server, gate) = server(tasks());
        let alice = way.connect_as("alice", client(), &server).await;
        let named_null = way.connect_as("null", client(), &server).await;
        let anonymous = way.connect(client(), &server).await;
        let (hers, nobodys) = (start(&alice, "hold").await, start(&anonymous, "quick").await);

        let unknown = refusals(alice.task("0".repeat(32))).await;
        assert_eq!(refusals(named_null.task(hers.id())).await, unknown);
        assert_eq!(refusals(anonymous.task(hers.id())).await, unknown);
        assert_eq!(refusals(named_null.task(nobodys.id())).await, unknown);
        assert_eq!(refusals(alice.task("' OR 1=1 --\0é")).await, unknown);
        gate.open();
        reaches(&hers, TaskStatus::Completed).await;
    }
}

#[tokio::test]
async fn ids_are_128_random_bits() {
    let (server, _) = server(tasks());
    let client = Way::STATELESS[0].connect(client(), &server).await;
    let (mut ones, mut zeros) = (0, 0);
    for _ in 0..64 {
        let id = u128::from_str_radix(start(&client, "quick").await.id(), 16).unwrap();
        (ones, zeros) = (ones | id, zeros | !id);
    }
    assert_eq!((ones, zeros), (u128::MAX, u128::MAX), "each bit took both values");
}

#[tokio::test]
async fn an_expired_task_is_stopped_forgotten_and_deleted() {
    for way in Way::STATELESS {
        let store = MemoryStore::default();
        let (server, gate) = server(tasks_on(store.clone()).options(|options| {
            options.ttl = Duration::from_millis(50);
            options.lease = Duration::from_millis(100);
        }));
        let client = way.connect(client(), &server).await;
        for task in [start(&client, "hold").await, start(&client, "quick").await] {
            eventually(async || store.get(task.id()).await.unwrap().is_none().then_some(())).await;
            refusals(task).await;
        }
        assert_eq!(gate.dropped().await, Reason::TimedOut);
    }
}

#[tokio::test]
async fn tasks_have_the_grace_of_a_shutdown_and_can_be_reached_meanwhile() {
    for way in Way::STATELESS {
        let (store, gate) = (MemoryStore::default(), Gate::new());
        let old = tools(kit::server(), &gate).extension(tasks_on(store.clone()));
        let old = old.limits(|it| it.shutdown_grace = Duration::from_secs(3600)).build().unwrap();
        let before = way.connect(client(), &old).await;
        let (held, asking) = (start(&before, "hold").await, start(&before, "ask").await);
        let key = keys(&reaches(&asking, TaskStatus::InputRequired).await).remove(0);
        let meanwhile = async {
            assert!(before.start_tool("quick", ()).await.is_err(), "new work is refused");
            asking.answer(Payload::object().with(&key, answer("Ann"))).await.unwrap();
            assert_eq!(text(&asking.result().await.unwrap()), "Ann");
            assert_eq!(held.get().await.unwrap().status, TaskStatus::Working);
            gate.open();
        };
        soon(futures_util::future::join(old.shutdown(), meanwhile)).await;

        let (new, _) = server(tasks_on(store));
        let after = way.connect(client(), &new).await;
        assert_eq!(text(&after.task(held.id()).result().await.unwrap()), "released");
    }
}

#[tokio::test]
async fn a_task_that_outlasts_the_grace_is_failed() {
    for way in Way::STATELESS {
        let store = MemoryStore::default();
        let gate = Gate::new();
        let old = tools(kit::server(), &gate).extension(tasks_on(store.clone()));
        let old = old.limits(|it| it.shutdown_grace = Duration::from_secs(1)).build().unwrap();
        let task = start(&way.connect(client(), &old).await, "hold").await;
        gate.entered().await;
        old.shutdown().await;
        assert_eq!(gate.reason(), Some(Reason::Shutdown));

        let (new, _) = server(tasks_on(store));
        let task = way.connect(client(), &new).await.task(task.id()).get().await.unwrap();
        assert_eq!(task.status, TaskStatus::Failed);
        assert!(task.status_message.unwrap().contains("shut down"));
    }
}
