//! mcp-extend's client, decoding each result straight into the types that the caller wants.

use anyhow::{Context, Result, ensure};
use bench_common::{Records, extended};
use mcp_extend::{Client, Transport, http::HttpTransport};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::{
    Server,
    calls::{Answer, Caller},
};

#[derive(Serialize)]
struct Arguments {
    text: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult {
    content: Vec<Block>,
    structured_content: Option<Records>,
    is_error: Option<bool>,
}

#[derive(Serialize, Deserialize)]
struct Block {
    text: String,
}

pub async fn connect(server: Server) -> Result<impl Caller> {
    let transport: Transport = match server {
        Server::Stdio { program, args } => {
            let mut command = Command::new(program);
            command.args(args);
            command.into()
        }
        Server::Http { url } => HttpTransport::new(url).into(),
    };
    Ok(extended(Client::builder("bench", "1.0")).build()?.connect(transport).await?)
}

impl Caller for Client {
    async fn call(&self, tool: &'static str, text: String) -> Result<Answer> {
        let mut result =
            self.call_tool(tool, Arguments { text }).result_as::<ToolResult>().await?.into_inner();
        ensure!(result.is_error != Some(true), "the tool failed");
        let block = result.content.pop().context("the result is empty")?;
        Ok(Answer { text: block.text, records: result.structured_content })
    }
}
