//! Asking for a task dodges no layer, wherever that stands.

use mcp_extend::{Call, Context, Error, Layer, Next, Payload, Reply, Server, method::CallTool};
use mcp_extend_tasks::{Mode, TaskContext, TaskStatus};
use mcp_extend_testkit::{self as kit, Way};

use crate::fixture::*;

/// A server for each place that `layer` can ask for, added before Tasks and after it.
fn placements(layer: Layer, gate: &Gate) -> Vec<Server> {
    let tasks = || tasks().tool("hold", Mode::Always).options(|options| options.max_running = 1);
    let servers = [layer.clone().outermost(), layer.clone(), layer.innermost()].map(|layer| {
        let server = || tools(kit::server(), gate);
        [
            server().receiving("mine", layer.clone()).extension(tasks()),
            server().extension(tasks()).receiving("mine", layer),
        ]
    });
    servers.into_iter().flatten().map(|server| server.build().unwrap()).collect()
}

#[tokio::test]
async fn guards_run_before_a_task_is_made() {
    async fn guard(call: Call<CallTool>, _: Next<CallTool>) -> Result<Reply<CallTool>, Error> {
        assert!(!call.become_task().await?, "only a handler can ask");
        Err(Error::new(403, "Forbidden"))
    }
    let gate = Gate::new();
    for server in placements(Layer::new(guard), &gate) {
        for way in Way::STATELESS {
            let client = way.connect(client(), &server).await;
            let call = || client.call_tool("hold", ()).extension(mcp_extend_tasks::KeepHandle);
            assert_eq!(call().single_round().await.unwrap_err().code(), 403);
            assert_eq!(call().capabilities(Payload::object()).await.unwrap_err().code(), 403);
        }
    }
    assert_eq!(gate.runs(), 0);
}

#[tokio::test]
async fn results_errors_and_answered_rounds_are_redacted_before_they_are_stored() {
    async fn redact(call: Call<CallTool>, next: Next<CallTool>) -> Result<Reply<CallTool>, Error> {
        let reply = next.run(call).await.map_err(|error| Error::new(error.code(), "***"))?;
        let text = reply.to_json().replace("secret", "***").replace("NAME", "***");
        Ok(Payload::parse(&text)?.into())
    }
    for server in placements(Layer::new(redact), &Gate::new()) {
        for way in Way::STATELESS {
            let client = way.connect(client(), &server).await;
            assert_eq!(text(&start(&client, "quick").await.result().await.unwrap()), "the ***");
            assert_eq!(text(&start(&client, "ask").await.result().await.unwrap()), "***");
            let failed = reaches(&start(&client, "rpc_error").await, TaskStatus::Failed).await;
            assert!(!format!("{failed:?}").contains("secret"), "{failed:?}");
        }
    }
}

#[tokio::test]
async fn a_tool_that_calls_another_gets_its_result() {
    async fn outer(_: (), cx: Context) -> Result<String, Error> {
        let call = cx.subrequest("tools/call", Payload::object().with("name", "quick"));
        Ok(cx.dispatch(call).await?["content"][0]["text"].to_string())
    }
    for way in Way::STATELESS {
        let server = tools(kit::server(), &Gate::new()).tool("outer", "", outer);
        let server = server.extension(tasks().tool("quick", Mode::Always)).build().unwrap();
        let client = way.connect(client(), &server).await;
        assert_eq!(text(&start(&client, "outer").await.result().await.unwrap()), "\"the secret\"");
    }
}

#[tokio::test]
async fn a_layer_learns_which_task_its_call_became() {
    let (sender, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let layer = Layer::new(move |call: Call<CallTool>, next: Next<CallTool>| {
        let (sender, task) = (sender.clone(), call.watch_task());
        let (early_sender, early) = (sender.clone(), task.clone());
        tokio::spawn(async move { early_sender.send(early.created().await) });
        async move {
            let outcome = next.run(call).await;
            sender.send(task.id()).unwrap();
            outcome
        }
    });
    let gate = Gate::new();
    for server in placements(layer, &gate) {
        let client = Way::STATELESS[1].connect(client(), &server).await;
        let task = start(&client, "hold").await;
        assert_eq!(soon(seen.recv()).await.unwrap().as_deref(), Some(task.id()), "while it runs");
        gate.open();
        assert_eq!(soon(seen.recv()).await.unwrap().as_deref(), Some(task.id()), "at its end");

        client.call_tool("quick", ()).capabilities(Payload::object()).await.unwrap();
        assert_eq!([soon(seen.recv()).await, soon(seen.recv()).await], [Some(None), Some(None)]);
    }
}

#[tokio::test]
async fn the_input_rounds_of_a_task_continue_one_call() {
    let (sender, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let layer = Layer::new(move |call: Call<CallTool>, next: Next<CallTool>| {
        sender.send(call.is_continuation()).unwrap();
        next.run(call)
    });
    let server = tools(kit::server(), &Gate::new()).extension(tasks()).receiving("mine", layer);
    let client = Way::STATELESS[1].connect(client(), &server.build().unwrap()).await;
    start(&client, "ask_then_work").await.result().await.unwrap();
    assert_eq!(
        std::iter::from_fn(|| seen.try_recv().ok()).collect::<Vec<_>>(),
        [false, true, true]
    );
}
