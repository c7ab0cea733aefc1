//! What is checked against `@modelcontextprotocol/server-everything`.
#![expect(deprecated, reason = "sampling and roots are deprecated, and still served")]

use std::time::Duration;

use anyhow::{Context, ensure};
use mcp_extend::{
    Builder, Client,
    model::{CreateMessageResult, ListRootsResult, Reference, Root, SamplingMessage},
};
use serde_json::json;
use tokio::time::timeout;

use super::client::with_progress;

const ROOT: &str = "file:///project";
const DOCUMENT: &str = "demo://resource/dynamic/text/1";

pub(super) fn prepare(client: Builder<Client>) -> Builder<Client> {
    client.on_roots(async |(), _| Ok(ListRootsResult::new(vec![Root::new(ROOT)]))).on_sampling(
        async |_, _| {
            Ok(CreateMessageResult::new(SamplingMessage::assistant_text("Paris"), "none".into()))
        },
    )
}

pub(super) async fn check(client: &Client) -> anyhow::Result<()> {
    tools(client).await?;
    resources(client).await?;
    prompts(client).await
}

async fn tools(client: &Client) -> anyhow::Result<()> {
    let listed = client.list_tools().await?;
    let calls = [
        ("echo", json!({"message": "héllo"}), "héllo"),
        ("get-sum", json!({"a": 19, "b": 23}), "42"),
        ("get-tiny-image", json!({}), "image/png"),
        ("get-annotated-message", json!({"messageType": "error"}), "annotations"),
        ("get-resource-links", json!({"count": 2}), "resource_link"),
        ("get-structured-content", json!({"location": "Chicago"}), "structuredContent"),
        ("get-roots-list", json!({}), ROOT),
        ("trigger-sampling-request", json!({"prompt": "A capital?"}), "Paris"),
        ("trigger-elicitation-request", json!({}), "Zoë"),
    ];
    for (name, arguments, expected) in calls {
        ensure!(listed.iter().any(|tool| tool.name == name), "{name} is not listed");
        let result = client.call_tool(name, arguments).await?;
        let text = result.payload().to_json();
        ensure!(result.is_error != Some(true) && text.contains(expected), "{name} gave {text}");
    }

    let slow =
        client.call_tool("trigger-long-running-operation", json!({"duration": 0.1, "steps": 3}));
    ensure!(with_progress(slow).await?.0 == [1.0, 2.0, 3.0]);
    Ok(())
}

async fn resources(client: &Client) -> anyhow::Result<()> {
    let listed = client.list_resources().await?;
    ensure!(!listed.is_empty() && !client.list_resource_templates().await?.is_empty());
    for uri in listed.iter().map(|resource| resource.uri.as_str()).chain([DOCUMENT]) {
        ensure!(client.read_resource(uri).await?.payload()["contents"][0]["uri"] == uri);
    }

    let mut updates = client.listen(json!({"resourceSubscriptions": [DOCUMENT]})).await?;
    client.call_tool("toggle-subscriber-updates", ()).await?;
    let update = timeout(Duration::from_secs(20), updates.message()).await?;
    ensure!(update.context("the subscription ended")?.params()["uri"] == DOCUMENT);
    client.call_tool("toggle-subscriber-updates", ()).await?;
    Ok(())
}

async fn prompts(client: &Client) -> anyhow::Result<()> {
    ensure!(client.list_prompts().await?.iter().any(|prompt| prompt.name == "args-prompt"));
    let prompt = client.get_prompt("args-prompt", json!({"city": "Tartu"})).await?;
    ensure!(prompt.payload().to_json().contains("Tartu"));

    let completed =
        client.complete(Reference::for_prompt("completable-prompt"), "department", "Eng");
    ensure!(completed.await?.completion.values == ["Engineering"]);
    Ok(())
}
