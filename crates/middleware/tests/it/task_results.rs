//! Validation of the results of tasks that an upstream server makes.

use mcp_extend::{Call, Context, Message, Payload, Server, method::CallTool};
use mcp_extend_middleware::validate::Validate;

use crate::support::*;

/// The result of a task is its id as a number, which the tool `t` promises to be at most 9.
fn result(id: &Payload) -> Value {
    let n: i64 = id.as_str().unwrap().parse().unwrap();
    json!({"content": [], "structuredContent": {"n": n}, "_meta": {"com.example/kept": true}})
}

/// Each call becomes the task that its `id` names.
fn upstream() -> Server {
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
    let server = server().extension(Validate::new()).on_named_request("x/announce", announce);
    let server = server.extension_with("com.example/tasks", |setup| {
        setup.advertise(()).result_type::<CallTool>("task");
        Ok(())
    });
    server.mount(provider).build().unwrap()
}

#[tokio::test]
async fn a_result_is_checked_however_its_task_delivers_it() {
    for way in Way::ALL {
        let client = client().extension_with("com.example/tasks", |setup| {
            setup.advertise(()).result_type::<CallTool>("task");
            Ok(())
        });
        let client = way.connect(client, &upstream()).await;
        for (tool, id, fits) in [("t", "9", true), ("t", "10", false), ("free", "10", true)] {
            let params = json!({"name": tool, "arguments": {"id": id}, "task": {}});
            let handle = ask(&client, "tools/call", params).await.unwrap();
            assert!(handle.get("isError").is_none(), "{handle}");

            let task = json!({"taskId": id});
            let mut results = vec![
                ask(&client, "tasks/get", task.clone()).await.unwrap()["result"].clone(),
                ask(&client, "tasks/result", task.clone()).await.unwrap(),
            ];
            if way.http {
                let mut stream = client.call_named::<Payload>("x/announce", task).stream();
                results.push(stream.message().await.unwrap().params()["result"].clone());
            }
            for result in results {
                assert_eq!(result.get("structuredContent").is_some(), fits, "{result}");
                assert_eq!(result.get("isError").is_none(), fits, "{result}");
                assert_eq!(result.meta()["com.example/kept"].as_bool(), Some(true));
            }
        }
    }
}
