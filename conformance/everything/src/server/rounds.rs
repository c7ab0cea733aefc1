//! Input rounds with state, with several requests, or one after another.

use mcp_extend::{
    Builder, Context, Entry, Error, InputRequired, Server,
    method::{CreateMessage, Elicit, ListRoots},
    model::{ContentBlock, PromptMessage},
};

use super::{
    asking::{ask, question, sampling},
    prompts::from_user,
};

pub(super) fn add(server: Builder<Server>) -> Builder<Server> {
    server
        .tool("test_input_required_result_request_state", "Keeps state over a round", confirm)
        .tool("test_input_required_result_tampered_state", "Keeps state over a round", confirm)
        .tool("test_input_required_result_multiple_inputs", "Asks three things at once", at_once)
        .tool("test_input_required_result_multi_round", "Asks two things in turn", in_turn)
        .tool("test_input_required_result_capabilities", "Asks what can be answered", declared)
        .entry(
            Entry::prompt("test_input_required_result_prompt", prompt)
                .description("Asks for context"),
        )
}

/// What the first round keeps for the later ones.
const ASKED: &str = "asked";

fn has_asked(cx: &Context) -> Result<bool, Error> {
    Ok(cx.request_state::<String>()?.is_some_and(|state| state == ASKED))
}

fn require(cx: &Context, input: InputRequired) -> Result<String, Error> {
    Err(cx.require(input.state(ASKED)))
}

async fn confirm(_: (), cx: Context) -> Result<String, Error> {
    if has_asked(&cx)? && cx.input_response::<Elicit>("confirm")?.is_some() {
        return Ok("state-ok".into());
    }
    let confirm = question("Please confirm", "ok", "boolean")?;
    require(&cx, InputRequired::new().request::<Elicit>("confirm", confirm))
}

async fn at_once(_: (), cx: Context) -> Result<String, Error> {
    let name = cx.input_response::<Elicit>("user_name")?;
    let greeting = cx.input_response::<CreateMessage>("greeting")?;
    let roots = cx.input_response::<ListRoots>("client_roots")?;
    if let (Some(name), Some(greeting), Some(roots)) = (name, greeting, roots) {
        return Ok(serde_json::to_string(&(name, greeting, roots))?);
    }
    let input = InputRequired::new()
        .request::<Elicit>("user_name", question("What is your name?", "name", "string")?)
        .request::<CreateMessage>("greeting", sampling("Generate a greeting"))
        .request::<ListRoots>("client_roots", ());
    require(&cx, input)
}

async fn in_turn(_: (), cx: Context) -> Result<String, Error> {
    let first = "Step 1: What is your name?";
    // `ask` alone would do, but the suite wants state in the first round too.
    if !has_asked(&cx)? && cx.input_response::<Elicit>("step1")?.is_none() {
        let name = question(first, "name", "string")?;
        return require(&cx, InputRequired::new().request::<Elicit>("step1", name));
    }
    let name = ask(&cx, "step1", first, "name")?;
    let color = ask(&cx, "step2", "Step 2: What is your favorite color?", "color")?;
    Ok(format!("{name} likes {color}"))
}

async fn declared(_: (), cx: Context) -> Result<String, Error> {
    if has_asked(&cx)? {
        return Ok("Answered".into());
    }
    let (capabilities, mut input) = (cx.peer().capabilities(), InputRequired::new());
    if capabilities["elicitation"].is_object() {
        input = input.request::<Elicit>("value", question("Give a value", "value", "string")?);
    }
    if capabilities["sampling"].is_object() {
        input = input.request::<CreateMessage>("sample", sampling("Say something"));
    }
    require(&cx, input)
}

async fn prompt(_: (), cx: Context) -> Result<Vec<PromptMessage>, Error> {
    let context = ask(&cx, "user_context", "What context should the prompt use?", "context")?;
    from_user([ContentBlock::text(format!("Context: {context}"))])
}
