//! `rmcp`'s client, on protocol 2026-07-28.

use anyhow::{Context, Result, bail, ensure};
use rmcp::{
    ClientLifecycleMode, ClientServiceExt, RoleClient,
    model::{CallToolRequestParams, ContentBlock, JsonObject, ProtocolVersion},
    service::RunningService,
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::process::Command;

use crate::{
    Server,
    calls::{Answer, Caller},
};

pub async fn connect(server: Server) -> Result<impl Caller> {
    let lifecycle =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    Ok(match server {
        Server::Stdio { program, args } => {
            let mut command = Command::new(program);
            command.args(args);
            ().serve_with_lifecycle(TokioChildProcess::new(command)?, lifecycle).await?
        }
        Server::Http { url } => {
            // The default client opens a connection for each call, and runs only 16 at once.
            let http = reqwest::Client::builder().no_proxy().build()?;
            let config =
                StreamableHttpClientTransportConfig::with_uri(url).max_concurrent_requests(1024);
            let transport = StreamableHttpClientTransport::with_client(http, config);
            ().serve_with_lifecycle(transport, lifecycle).await?
        }
    })
}

impl Caller for RunningService<RoleClient, ()> {
    async fn call(&self, tool: &'static str, text: String) -> Result<Answer> {
        let arguments = JsonObject::from_iter([("text".into(), text.into())]);
        let params = CallToolRequestParams::new(tool).with_arguments(arguments);
        let mut result = self.peer().call_tool(params).await?;
        ensure!(result.is_error != Some(true), "the tool failed: {result:?}");
        let ContentBlock::Text(block) = result.content.pop().context("the result is empty")? else {
            bail!("the result is not text");
        };
        let records = result.structured_content.map(serde_json::from_value).transpose()?;
        Ok(Answer { text: block.text, records })
    }
}
