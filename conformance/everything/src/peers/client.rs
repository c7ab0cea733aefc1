use std::process::Command;

use anyhow::ensure;
use clap::Args;
use mcp_extend::{
    Builder, Client, Extension, Outgoing, Payload, Response, Revision, Server, code,
    http::HttpTransport,
    method::Progress,
    model::{CallToolResult, ElicitResult, ElicitationAction},
};
use serde_json::json;

use super::{Peers, Shout, TRACE, Text, reference};

#[derive(Args)]
pub(crate) struct Visit {
    /// Speak only VERSION. By default the client must find it
    #[arg(long)]
    pin: bool,
    /// The server is @modelcontextprotocol/server-everything
    #[arg(long)]
    reference: bool,
    /// The server answers an unknown method with this HTTP status, and no JSON-RPC error
    #[arg(long, value_name = "STATUS")]
    unknown_status: Option<u16>,
    /// The protocol version that must be agreed on
    version: Revision,
    /// A URL, or a server's command
    #[arg(required = true, trailing_var_arg = true)]
    server: Vec<String>,
}

impl Visit {
    pub(crate) async fn run(self, mut client: Builder<Client>) -> anyhow::Result<()> {
        if self.pin {
            client = client.revisions(self.version..=self.version);
        }
        let client = client.on_elicitation(async |_, _| {
            Ok(ElicitResult::new(ElicitationAction::Accept).with_content(json!({"name": "Zoë"})))
        });
        let connector = if self.reference { reference::prepare(client) } else { client }.build()?;
        let client = match &self.server[0] {
            url if url.starts_with("http://") => connector.connect(HttpTransport::new(url)).await?,
            program => {
                let mut command = Command::new(program);
                command.args(&self.server[1..]);
                connector.connect(command).await?
            }
        };
        ensure!(client.revision() == self.version);
        if self.reference {
            reference::check(&client).await?
        } else {
            check(&client).await?
        }

        let unknown = client.call_named::<Payload>("com.example/unknown", ()).await;
        let refused = unknown.as_ref().is_err_and(|error| match self.unknown_status {
            Some(status) => error.http_status().is_some_and(|observed| observed == status),
            None => error.code() == code::METHOD_NOT_FOUND,
        });
        ensure!(refused, "{unknown:?}");
        client.close().await;
        Ok(())
    }
}

async fn check(client: &Client) -> anyhow::Result<()> {
    ensure!(
        client.extension(<Peers as Extension<Server>>::ID).is_some(),
        "no extension is advertised"
    );
    ensure!(client.list_tools().await?.iter().any(|tool| tool.name == "welcome"));

    let trace = Payload::from(json!({"spans": [1, 2.5, "世界"], "parent": null}));
    let shouted = client.call::<Shout>(Text { text: "héllo".into() }).meta(TRACE, &trace).await?;
    ensure!(shouted.text == "HÉLLO");
    ensure!(shouted.meta()[TRACE] == trace);

    let (progress, greeted) =
        with_progress(client.call_tool("welcome", ()).meta(TRACE, &trace)).await?;
    ensure!(greeted.payload()["content"][0]["text"] == "Hello, Zoë!");
    ensure!(greeted.meta()[TRACE] == trace);
    ensure!(progress.contains(&1.0), "no progress was reported");
    Ok(())
}

pub(super) async fn with_progress(
    call: Outgoing<CallToolResult>,
) -> anyhow::Result<(Vec<f64>, Response<CallToolResult>)> {
    let (mut stream, mut progress) = (call.stream(), Vec::new());
    while let Some(message) = stream.message().await {
        if message.is::<Progress>() {
            progress.extend(message.params()["progress"].as_f64());
        }
    }
    Ok((progress, stream.finish().await?))
}
