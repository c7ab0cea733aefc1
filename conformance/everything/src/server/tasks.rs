//! The tools of the `tasks-*` scenarios.

use std::time::Duration;

use mcp_extend::{
    Builder, Context, Error, InputRequired, Server,
    method::Elicit,
    model::{CallToolResult, ContentBlock},
};
use mcp_extend_tasks::{Mode, TaskContext, Tasks, store::MemoryStore};
use schemars::JsonSchema;
use serde::Deserialize;

use super::asking::{ask, question};

pub(super) fn add(server: Builder<Server>) -> Builder<Server> {
    let tasks = Tasks::new(MemoryStore::default())
        .tool("slow_compute", Mode::Optional)
        .tool("failing_job", Mode::Always)
        .tool("protocol_error_job", Mode::Optional)
        .tool("confirm_delete", Mode::Optional)
        .tool("multi_input", Mode::Optional);
    server
        .tool("greet", "Greets, and is never a task", greet)
        .tool("slow_compute", "Takes its time", slow_compute)
        .tool("failing_job", "Ends with a tool error", failing_job)
        .tool("protocol_error_job", "Ends with a JSON-RPC error", protocol_error_job)
        .tool("confirm_delete", "Asks before it would delete", confirm_delete)
        .tool("multi_input", "Asks two things at once", multi_input)
        .tool("test_tool_with_task", "Asks for a name, then becomes a task", ask_then_work)
        .extension(tasks)
}

#[derive(Deserialize, JsonSchema)]
struct Name {
    name: String,
}

async fn greet(Name { name }: Name, _: Context) -> Result<String, Error> {
    Ok(format!("Hello, {name}!"))
}

#[derive(Deserialize, JsonSchema)]
struct Delay {
    seconds: u64,
}

async fn slow_compute(Delay { seconds }: Delay, _: Context) -> Result<String, Error> {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    Ok(format!("Computed for {seconds} s"))
}

async fn failing_job(_: (), _: Context) -> Result<CallToolResult, Error> {
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok(CallToolResult::error(vec![ContentBlock::text("The job failed")]))
}

async fn protocol_error_job(_: (), _: Context) -> Result<String, Error> {
    Err(Error::new(mcp_extend::code::INTERNAL_ERROR, "The job broke"))
}

async fn confirm_delete(_: (), cx: Context) -> Result<String, Error> {
    let answer = cx.input::<Elicit>("confirm", question("Go on?", "confirm", "boolean")?)?;
    Ok(format!("confirmed: {}", answer.content.unwrap_or_default()["confirm"]))
}

async fn multi_input(_: (), cx: Context) -> Result<String, Error> {
    if cx.input_response::<Elicit>("name")?.is_none() {
        let both = InputRequired::new()
            .request::<Elicit>("name", question("Who are you?", "name", "string")?)
            .request::<Elicit>("confirm", question("Go on?", "confirm", "boolean")?);
        return Err(cx.require(both));
    }
    let name = ask(&cx, "name", "Who are you?", "name")?;
    Ok(format!("{name} {}", confirm_delete((), cx).await?))
}

async fn ask_then_work(_: (), cx: Context) -> Result<String, Error> {
    let name = ask(&cx, "user_name", "What is your name?", "name")?;
    cx.become_task().await?;
    Ok(format!("Hello, {name}!"))
}
