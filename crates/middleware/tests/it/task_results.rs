//! Validation of the results of tasks that an upstream server makes.

use mcp_extend::{Builder, Call, Client, Context, Message, Payload, Server, method::CallTool};
use mcp_extend_middleware::validate::{TaskRecord, Validate};
use mcp_extend_tasks::{Mode, Started, Storage, Tasks, TasksClient, TasksHost};

use crate::support::*;

/// The result of a task is its id as a number, which the tool `t` promises to be at most 9.
fn result(id: &Payload) -> Value {
    let n: i64 = id.as_str().unwrap().parse().unwrap();
    json!({"content": [], "structuredContent": {"n": n}, "_meta": {"com.example/kept": true}})
}

/// Each call becomes the task that its `id` names.
fn upstream(validate: Validate) -> Server {
    let provider = Upstream(|call: &Call| {
        let (id, has_handshake) =
            (&call.params()["arguments"]["id"], call.revision().has_handshake());
        let output = json!({"type": "object", "properties": {"n": {"maximum": 9}}});
        let task = &call.params()["taskId"];
        Ok(match call.method() {
            "tools/list" => json!({"tools": [
                {"name": "t", "inputSchema": {}, "outputSchema": output},
                {"name": "free", "inputSchema": {}},
            ]}),
            "tools/call" if has_handshake => json!({"content": [], "task": {"taskId": id}}),
            "tools/call" if call.params().get("hasEnded").is_some() => {
                json!({"resultType": "task", "taskId": id, "status": "completed", "result": result(id)})
            }
            "tools/call" => json!({"resultType": "task", "taskId": id}),
            "tasks/get" => json!({"taskId": task, "status": "completed", "result": result(task)}),
            "tasks/result" => result(task),
            _ => Value::Null,
        })
    });
    let announce = |params: Payload, cx: Context| async move {
        let task = params.clone().with("result", result(&params["taskId"]));
        cx.peer().send(Message::raw("notifications/tasks", task)).await
    };
    let server = server().extension(validate).on_named_request("x/announce", announce);
    let server = server.extension_with("com.example/tasks", |setup| {
        setup.advertise(()).result_type::<CallTool>("task");
        Ok(())
    });
    server.mount(provider).build().unwrap()
}

fn host() -> Builder<Client> {
    client().extension_with("com.example/tasks", |setup| {
        setup.advertise(()).result_type::<CallTool>("task");
        Ok(())
    })
}

async fn connect(way: Way, server: &Server) -> Client {
    way.connect(host(), server).await
}

async fn connect_as(name: &str, server: &Server) -> Client {
    Way::STATELESS[1].connect_as(name, host(), server).await
}

async fn start(client: &Client, tool: &str, id: &str) {
    let params = json!({"name": tool, "arguments": {"id": id}, "task": {}});
    let handle = ask(client, "tools/call", params).await.unwrap();
    assert!(handle.get("isError").is_none(), "{handle}");
}

async fn announced(client: &Client, id: &str) -> Payload {
    let mut stream = client.call_named::<Payload>("x/announce", json!({"taskId": id})).stream();
    stream.message().await.unwrap().params()["result"].clone()
}

async fn is_delivered(client: &Client, id: &str) -> bool {
    let task = ask(client, "tasks/get", json!({"taskId": id})).await.unwrap();
    task["result"].get("structuredContent").is_some()
}

#[tokio::test]
async fn the_result_of_an_unknown_task_must_fit_every_tool() {
    for way in Way::ALL {
        let client = connect(way, &upstream(Validate::new())).await;
        assert!(is_delivered(&client, "9").await && !is_delivered(&client, "10").await);
        let result = ask(&client, "tasks/result", json!({"taskId": "10"})).await.unwrap();
        assert!(result.to_json().contains("no longer known which tool"), "{result}");

        start(&client, "free", "11").await;
        assert!(ask(&client, "tasks/get", json!({"taskId": "11", "TaskID": "10"})).await.is_err());
    }
}

#[tokio::test]
async fn an_unknown_task_is_announced_only_with_a_result_that_could_be_checked() {
    let client = connect(Way::STATELESS[1], &upstream(Validate::new())).await;
    assert!(announced(&client, "9").await.get("isError").is_some());
    let _listening = client.listen(json!({"taskIds": ["9", "10"]})).await.unwrap();
    assert!(announced(&client, "9").await.get("isError").is_none());
    assert!(announced(&client, "10").await.get("isError").is_some());
}

#[tokio::test]
async fn a_task_that_has_ended_when_it_is_handed_out_is_checked() {
    let client = connect(Way::STATELESS[0], &upstream(Validate::new())).await;
    for (id, fits) in [("9", true), ("10", false)] {
        let params = json!({"name": "t", "arguments": {"id": id}, "hasEnded": true});
        let task = ask(&client, "tools/call", params).await.unwrap();
        assert_eq!(task["result"].get("structuredContent").is_some(), fits, "{task}");
    }
}

#[tokio::test]
async fn a_layer_that_replaces_another_knows_its_tasks() {
    let record = TaskRecord::default();
    let server = || upstream(Validate::new().keep_tasks_in(&record));
    start(&connect(PIPE, &server()).await, "free", "10").await;
    assert!(is_delivered(&connect(PIPE, &server()).await, "10").await);
}

#[tokio::test]
async fn a_stored_task_is_checked_against_its_own_tool_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tasks.db");
    let server = || upstream(Validate::new().storage(Storage::sqlite(&file)));
    let way = Way::STATELESS[1];
    let client = connect(way, &server()).await;
    assert!(!is_delivered(&client, "10").await && !file.exists());
    start(&client, "free", "10").await;
    start(&client, "free", "11").await;
    start(&client, "t", "11").await;

    let client = connect(way, &server()).await;
    assert!(is_delivered(&client, "10").await);
    assert!(!is_delivered(&client, "11").await && !is_delivered(&client, "12").await);

    let client = connect(way, &server()).await;
    let _listening = client.listen(json!({"taskIds": ["10", "11"]})).await.unwrap();
    assert!(announced(&client, "10").await.get("isError").is_none());
    assert!(announced(&client, "11").await.get("isError").is_some());

    assert!(!is_delivered(&connect_as("bob", &server()).await, "10").await);
}

#[tokio::test]
async fn a_caller_with_many_tasks_displaces_only_their_own() {
    let server = upstream(Validate::new().keep_tasks_in(&TaskRecord::with_capacity(4)));
    let (alice, bob) = (connect_as("alice", &server).await, connect_as("bob", &server).await);
    start(&alice, "free", "10").await;
    for id in 20..30 {
        start(&bob, "free", &id.to_string()).await;
    }
    assert!(is_delivered(&alice, "10").await);
    assert!(!is_delivered(&bob, "26").await && is_delivered(&bob, "27").await);
}

#[tokio::test]
async fn a_servers_own_tasks_need_no_record() {
    let folder = tempfile::tempdir().unwrap();
    let tasks = Tasks::sqlite(folder.path().join("tasks.db")).tool("quick", Mode::Optional);
    let typed = |(), _| async {
        Ok(mcp_extend::rmcp::Json(std::collections::BTreeMap::from([("n".to_owned(), 1)])))
    };
    let server = tools().tool("typed", "", typed).extension(Validate::new()).extension(tasks);
    let client = PIPE.connect(client().extension(TasksHost), &server.build().unwrap()).await;
    let Started::Task(task) = client.start_tool("quick", ()).await.unwrap() else {
        panic!("the call is not a task")
    };
    assert_ne!(task.result().await.unwrap().is_error, Some(true));
}

#[tokio::test]
async fn a_result_is_checked_however_its_task_delivers_it() {
    for way in Way::ALL {
        let client = connect(way, &upstream(Validate::new())).await;
        for (tool, id, fits) in [("t", "9", true), ("t", "10", false), ("free", "10", true)] {
            start(&client, tool, id).await;
            let task = json!({"taskId": id});
            let mut results = vec![
                ask(&client, "tasks/get", task.clone()).await.unwrap()["result"].clone(),
                ask(&client, "tasks/result", task).await.unwrap(),
            ];
            if way.http {
                results.push(announced(&client, id).await);
            }
            for result in results {
                assert_eq!(result.get("structuredContent").is_some(), fits, "{result}");
                assert_eq!(result.get("isError").is_none(), fits, "{result}");
                assert_eq!(result.meta()["com.example/kept"].as_bool(), Some(true));
            }
        }
    }
}
