//! Tools that ask the client one thing. The same handlers serve both eras.

use mcp_extend::{
    Builder, Context, Error, Payload, Server,
    method::{CreateMessage, Elicit, ListRoots},
    model::{CreateMessageRequestParams, ElicitRequestParams, SamplingMessage},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub(super) fn add(server: Builder<Server>) -> Builder<Server> {
    server
        .tool("test_sampling", "Has the client's model answer a prompt", answer_prompt)
        .tool("test_missing_capability", "Needs sampling", capital)
        .tool("test_input_required_result_sampling", "Asks the client's model", capital)
        .tool("test_elicitation", "Shows the user a message", show_message)
        .tool("test_streaming_elicitation", "Asks for a name", greet)
        .tool("test_input_required_result_elicitation", "Asks for a name", greet)
        .tool("test_elicitation_sep1034_defaults", "Shows a form with defaults", defaults)
        .tool("test_elicitation_sep1330_enums", "Shows each kind of choice", choices)
        .tool("test_input_required_result_list_roots", "Lists the client's roots", roots)
}

pub(super) fn sampling(prompt: &str) -> CreateMessageRequestParams {
    CreateMessageRequestParams::new(vec![SamplingMessage::user_text(prompt)], 100)
}

fn form(message: &str, schema: Value) -> Result<ElicitRequestParams, Error> {
    Payload::from(json!({"message": message, "requestedSchema": schema})).decode()
}

/// A form with one required field.
pub(super) fn question(
    message: &str,
    field: &str,
    kind: &str,
) -> Result<ElicitRequestParams, Error> {
    form(
        message,
        json!({"type": "object", "properties": {field: {"type": kind}}, "required": [field]}),
    )
}

/// The text that the user gives for `field`, in the answer under `key`.
pub(crate) fn ask(cx: &Context, key: &str, message: &str, field: &str) -> Result<String, Error> {
    let answer = cx.input::<Elicit>(key, question(message, field, "string")?)?;
    Ok(answer.content.unwrap_or_default()[field].as_str().unwrap_or("(no answer)").to_owned())
}

fn sample(cx: &Context, key: &str, prompt: &str) -> Result<String, Error> {
    let answer = Payload::encode(&cx.input::<CreateMessage>(key, sampling(prompt))?)?;
    Ok(format!("LLM response: {}", answer["content"]["text"].as_str().unwrap_or_default()))
}

fn fill_in(cx: &Context, form: ElicitRequestParams) -> Result<String, Error> {
    let answer = Payload::encode(&cx.input::<Elicit>("form", form)?)?;
    let action = answer["action"].as_str().unwrap_or_default();
    Ok(format!("Elicitation completed: action={action}, content={}", answer["content"]))
}

#[derive(Deserialize, JsonSchema)]
struct Prompt {
    prompt: String,
}

async fn answer_prompt(Prompt { prompt }: Prompt, cx: Context) -> Result<String, Error> {
    sample(&cx, "answer", &prompt)
}

async fn capital(_: (), cx: Context) -> Result<String, Error> {
    sample(&cx, "capital_question", "What is the capital of France?")
}

#[derive(Deserialize, JsonSchema)]
struct Message {
    message: String,
}

async fn show_message(Message { message }: Message, cx: Context) -> Result<String, Error> {
    let properties = json!({"username": {"type": "string"}, "email": {"type": "string"}});
    let schema =
        json!({"type": "object", "properties": properties, "required": ["username", "email"]});
    fill_in(&cx, form(&message, schema)?)
}

async fn greet(_: (), cx: Context) -> Result<String, Error> {
    Ok(format!("Hello, {}!", ask(&cx, "user_name", "What is your name?", "name")?))
}

async fn defaults(_: (), cx: Context) -> Result<String, Error> {
    let properties = json!({
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": true},
    });
    fill_in(&cx, form("Check these", json!({"type": "object", "properties": properties}))?)
}

async fn choices(_: (), cx: Context) -> Result<String, Error> {
    let plain = json!({"type": "string", "enum": ["option1", "option2", "option3"]});
    let titled =
        json!([{"const": "value1", "title": "First"}, {"const": "value2", "title": "Second"}]);
    let properties = json!({
        "untitledSingle": plain,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    });
    fill_in(&cx, form("Choose", json!({"type": "object", "properties": properties}))?)
}

async fn roots(_: (), cx: Context) -> Result<String, Error> {
    let roots = cx.input::<ListRoots>("client_roots", ())?.roots;
    Ok(roots.into_iter().map(|root| root.uri).collect::<Vec<_>>().join("\n"))
}
