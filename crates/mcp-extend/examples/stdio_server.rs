//! A server with a tool, a resource template and a prompt, on standard input and output.
//!
//! ```sh
//! cargo run -p mcp-extend --example client -- cargo run -q -p mcp-extend --example stdio_server
//! ```

use mcp_extend::{
    BoxError, Context, Entry, Error, Server,
    model::{PromptMessage, Role},
    rmcp::Json,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
struct Text {
    /// The text to work on.
    text: String,
}

#[derive(Serialize, JsonSchema)]
struct Count {
    words: usize,
}

/// The tool's `inputSchema` comes from `Text`, and its `outputSchema` from `Count`.
async fn count(input: Text, _: Context) -> Result<Json<Count>, Error> {
    Ok(Json(Count { words: input.text.split_whitespace().count() }))
}

async fn upper_case(variables: Text, _: Context) -> Result<String, Error> {
    Ok(variables.text.to_uppercase())
}

async fn proofread(input: Text, _: Context) -> Result<Vec<PromptMessage>, Error> {
    Ok(vec![PromptMessage::new_text(Role::User, format!("Proofread this:\n{}", input.text))])
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // Standard output carries the protocol, so the log goes to standard error.
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();

    let server = Server::builder("words", "1.0")
        .tool("count", "Counts the words of a text", count)
        .entry(Entry::template("upper://case/{text}", "upper-case", upper_case))
        .entry(Entry::prompt("proofread", proofread))
        .build()?;
    Ok(server.serve_stdio().await?)
}
