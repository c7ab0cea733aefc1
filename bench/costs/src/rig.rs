//! The servers, clients and calls that several subjects use.

use mcp_extend::{Builder, Client, Entry, Payload, Server};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    input,
    measure::{Case, Outcome, check},
};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Text {
    pub text: String,
}

/// A tool that gives its `text` back.
pub fn echo_tool(name: &str) -> Entry {
    Entry::tool(name, |Text { text }, _| async { Ok(text) }).description(&input::prose(80))
}

/// A server with the tool `echo`.
pub fn server() -> Builder<Server> {
    Server::builder("costs", "1.0").entry(echo_tool("echo"))
}

/// A server with a tool for each name.
pub fn server_with(names: &[String]) -> Builder<Server> {
    names.iter().fold(Server::builder("costs", "1.0"), |server, name| server.entry(echo_tool(name)))
}

pub fn client() -> Builder<Client> {
    Client::builder("costs", "1.0")
}

/// A client that owns its server. They speak JSON lines over a pipe in memory.
pub struct Pair {
    pub client: Client,
    pub server: Server,
}

pub async fn connect(server: Builder<Server>, client: Builder<Client>) -> Outcome<Pair> {
    let server = server.build()?;
    Ok(Pair { client: client.build()?.connect(&server).await?, server })
}

pub async fn call_echo(client: &Client, text: &str) -> Outcome {
    let result = client.call_tool("echo", Payload::object().with("text", text)).await?;
    let echoed = result.content.first().and_then(|block| block.as_text());
    check(echoed.is_some_and(|block| block.text == text), "echo")
}

/// Lists all tools, which must have the sorted `names`.
pub async fn list_tools(client: &Client, names: &[String]) -> Outcome {
    let tools = client.list_tools().await?;
    let is_known = |name: &str| names.binary_search_by(|it| it.as_str().cmp(name)).is_ok();
    check(tools.len() == names.len() && tools.iter().all(|tool| is_known(&tool.name)), "tools")
}

impl Pair {
    /// Times `run`, and keeps the server for as long.
    pub fn case(self, label: &str, mut run: impl AsyncFnMut(&Client) -> Outcome + 'static) -> Case {
        Case::new(label, async move || {
            let pair = &self;
            run(&pair.client).await
        })
    }

    /// One call of `echo`, with texts of about `bytes` in rotation.
    pub fn echo(self, label: &str, bytes: usize) -> Case {
        let (texts, mut calls) = ([(); 8].map(|()| input::prose(bytes)), 0);
        self.case(label, async move |client| {
            calls += 1;
            call_echo(client, &texts[calls % texts.len()]).await
        })
    }

    /// All pages of `tools/list`, which must give these `names`.
    pub fn list_tools(self, label: &str, mut names: Vec<String>) -> Case {
        names.sort();
        self.case(label, async move |client| list_tools(client, &names).await)
    }
}
