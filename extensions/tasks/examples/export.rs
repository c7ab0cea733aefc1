//! A slow export that asks a question. One client starts it and leaves; another finishes it.

use std::time::Duration;

use mcp_extend::{BoxError, Client, Context, Error, Server, method::Elicit};
use mcp_extend_tasks::{Mode, Started, TaskContext, Tasks, TasksClient, TasksHost};
use serde_json::{from_value, json};

async fn export(_: (), cx: Context) -> Result<String, Error> {
    let schema = json!({"type": "object", "properties": {"format": {"type": "string"}}});
    let question = from_value(json!({"message": "Which format?", "requestedSchema": schema}))?;
    let answer = cx.input::<Elicit>("format", question)?.content.unwrap_or_default();

    for part in 1..=3 {
        cx.set_task_status(&format!("Writing part {part} of 3")).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(format!("Wrote export.{}", answer["format"].as_str().unwrap_or("txt")))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let server = Server::builder("exporter", "1.0")
        .tool("export", "Exports everything", export)
        .extension(Tasks::sqlite(folder.path().join("tasks.db")).tool("export", Mode::Always))
        .build()?;
    let host = Client::builder("host", "1.0")
        .extension(TasksHost)
        .on_elicitation(async |_, _| {
            Ok(from_value(json!({"action": "accept", "content": {"format": "csv"}}))?)
        })
        .build()?;

    let first = host.connect(&server).await?;
    let Started::Task(task) = first.start_tool("export", ()).await? else {
        return Err("the server answered directly".into());
    };
    let id = task.id();
    println!("Started task {id}");
    first.close().await;

    let second = host.connect(&server).await?;
    let mut changes = second.listen(json!({"taskIds": [id]})).await?;
    tokio::spawn(async move {
        while let Some(change) = changes.message().await {
            let [status, message] =
                ["status", "statusMessage"].map(|key| change.params()[key].as_str());
            println!("{} {}", status.unwrap_or_default(), message.unwrap_or_default());
        }
    });
    let result = second.task(id).result().await?;
    println!("{}", serde_json::to_string(&result.content)?);
    server.shutdown().await;
    Ok(())
}
