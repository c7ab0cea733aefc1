//! The scenarios of the core protocol.
#![expect(deprecated, reason = "sampling and roots are deprecated, and still tested")]

use anyhow::Context as _;
use futures_util::future::try_join_all;
use mcp_extend::{
    Context, Error, Payload,
    http::HttpTransport,
    model::{
        CreateMessageResult, ElicitRequestParams, ElicitResult, ElicitationAction, ListRootsResult,
        SamplingMessage,
    },
};
use serde_json::{Map, Value, json};

use super::Scenario;

/// Calls each tool, reads each resource and gets each prompt, which is all that most scenarios want.
pub(super) async fn use_everything(
    scenario: &Scenario,
    transport: HttpTransport,
) -> anyhow::Result<()> {
    let reply = CreateMessageResult::new(SamplingMessage::assistant_text("Hello"), "none".into());
    let client = scenario
        .client()
        .on_elicitation(accept)
        .on_sampling(move |_, _| std::future::ready(Ok(reply.clone())))
        .on_roots(async |(), _| Ok(ListRootsResult::new(Vec::new())));
    let client = client.build()?.connect(transport).await?;
    let offers = |capability: &str| client.capabilities()[capability].is_object();

    if offers("tools") {
        // All at once, so that the input rounds of one call overlap the others.
        let tools = client.list_tools().await?;
        try_join_all(tools.iter().map(|tool| {
            client.call_tool(&tool.name, fill(&tool.payload()["inputSchema"])).into_future()
        }))
        .await?;
    }
    if offers("resources") {
        for resource in client.list_resources().await? {
            client.read_resource(&resource.uri).await?;
        }
    }
    if offers("prompts") {
        for prompt in client.list_prompts().await? {
            client.get_prompt(&prompt.name, ()).await?;
        }
    }
    client.close().await;
    Ok(())
}

/// Hands back a tool's schema as the typed listing has it.
pub(super) async fn echo_schema(scenario: &Scenario) -> anyhow::Result<()> {
    let client = scenario.connect(scenario.client()).await?;
    let tools = client.list_tools().await?;
    let tool = tools.iter().find(|tool| tool.name == "json_schema_2020_12_tool");
    let schema = &tool.context("the tool with the schema is not listed")?.input_schema;
    client.call_tool("json_schema_echo", json!({"schema": schema})).await?;
    client.close().await;
    Ok(())
}

pub(super) async fn make_given_calls(scenario: &Scenario) -> anyhow::Result<()> {
    let client = scenario.connect(scenario.client()).await?;
    client.list_tools().await?;
    for call in scenario.context["toolCalls"].as_array().context("no `toolCalls` were given")? {
        client
            .call_tool(call["name"].as_str().context("a call has no name")?, &call["arguments"])
            .await?;
    }
    client.close().await;
    Ok(())
}

/// Stands for a user who submits each form as it is shown.
async fn accept(params: ElicitRequestParams, _: Context) -> Result<ElicitResult, Error> {
    let content = fill(&Payload::encode(&params)?["requestedSchema"]);
    Ok(ElicitResult::new(ElicitationAction::Accept).with_content(content.into()))
}

/// An object for `schema`: each property has its default, or else a value of its type.
fn fill(schema: &Payload) -> Map<String, Value> {
    let value =
        |property: &Payload| match (property.get("default"), property["type"].as_str()?.as_ref()) {
            (Some(default), _) => default.decode().ok(),
            (None, "string") => Some("text".into()),
            (None, "number" | "integer") => Some(2.into()),
            (None, "boolean") => Some(true.into()),
            (None, _) => None,
        };
    let properties = schema["properties"].members();
    properties.filter_map(|(name, property)| Some((name.into_owned(), value(property)?))).collect()
}
