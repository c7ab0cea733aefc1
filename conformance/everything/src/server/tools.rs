//! Tools that need nothing from the client.

use std::future::ready;

use mcp_extend::{
    Builder, Context, Entry, Error, Notification, Payload, Server,
    method::{PromptsChanged, ToolsChanged},
    model::{CallToolResult, ContentBlock, LoggingLevel},
};
use serde_json::{Value, json};

use super::content::{audio, embedded, image};

pub(super) fn add(server: Builder<Server>) -> Builder<Server> {
    let text = ContentBlock::text;
    let note =
        embedded("test://embedded-resource", "text/plain", "This is an embedded resource content.");
    let data = embedded(
        "test://mixed-content-resource",
        "application/json",
        r#"{"test":"data","value":123}"#,
    );
    let mixed = vec![text("Multiple content types test:"), image(), data];
    let failure = vec![text("This tool intentionally returns an error for testing")];
    server
        .logging()
        .entry(returning(
            "test_simple_text",
            vec![text("This is a simple text response for testing.")],
        ))
        .entry(returning("test_image_content", vec![image()]))
        .entry(returning("test_audio_content", vec![audio()]))
        .entry(returning("test_embedded_resource", vec![note]))
        .entry(returning("test_multiple_content_types", mixed))
        .tool("test_error_handling", "Always fails", move |(), _| {
            ready(Ok(CallToolResult::error(failure.clone())))
        })
        .tool("test_tool_with_logging", "Logs three messages", log)
        .tool("test_logging_tool", "Logs three messages", log)
        .tool("test_tool_with_progress", "Reports progress three times", progress)
        .tool("test_trigger_tool_change", "Announces new tools", announce::<ToolsChanged>)
        .tool("test_trigger_prompt_change", "Announces new prompts", announce::<PromptsChanged>)
        .entry(echo("test_mirrored_header", mirrored_schema()))
        .entry(echo("json_schema_2020_12_tool", contact_schema()))
}

fn returning(name: &str, content: Vec<ContentBlock>) -> Entry {
    Entry::tool(name, move |(), _| ready(Ok(CallToolResult::success(content.clone()))))
        .description("Returns sample content")
}

fn echo(name: &str, schema: Value) -> Entry {
    Entry::tool(name, |arguments: Payload, _| ready(Ok(arguments.to_string())))
        .description("Returns its arguments")
        .set("inputSchema", schema)
}

async fn log(_: (), cx: Context) -> Result<String, Error> {
    for line in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
        cx.log(LoggingLevel::Info, line).await;
    }
    Ok("Logged".into())
}

async fn progress(_: (), cx: Context) -> Result<String, Error> {
    for done in [0.0, 50.0, 100.0] {
        cx.progress(done, Some(100.0), None).await;
    }
    Ok("Done".into())
}

async fn announce<N: Notification<Params = ()>>(_: (), cx: Context) -> Result<String, Error> {
    cx.notifier().publish::<N>(())?;
    Ok("Announced".into())
}

fn mirrored_schema() -> Value {
    json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}})
}

/// Has each keyword that the suite expects to find unchanged in the listing.
fn contact_schema() -> Value {
    let string = json!({"type": "string"});
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {
            "address": {
                "$anchor": "addressDef",
                "type": "object",
                "properties": {"street": string, "city": string},
            },
        },
        "properties": {
            "name": string,
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
            "phone": string,
            "email": string,
        },
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": false,
    })
}
