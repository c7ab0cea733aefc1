//! The client's part in each of the suite's client scenarios.

mod auth;
mod protocol;
mod skills_apps;

use std::env;

use anyhow::Context;
use mcp_extend::{Builder, Client, http::HttpTransport};
use serde_json::Value;

/// What the suite asks of this run.
pub(crate) struct Scenario {
    name: String,
    url: String,
    /// Data that the scenario hands its client, or `null`.
    context: Value,
    layers: bool,
}

pub(crate) async fn play(scenario: Scenario) -> anyhow::Result<()> {
    match scenario.name.as_str() {
        "json-schema-2020-12-preservation" => protocol::echo_schema(&scenario).await,
        "http-custom-headers" => protocol::make_given_calls(&scenario).await,
        name if name.starts_with("auth/") => auth::play(&scenario).await,
        name if name.starts_with("sep-2640-") => skills_apps::play(&scenario).await,
        _ => protocol::use_everything(&scenario, scenario.transport()).await,
    }
}

/// A client that is not told the server's protocol version, and must find it.
pub(crate) fn builder(layers: bool) -> Builder<Client> {
    crate::with_layers(Client::builder("everything", env!("CARGO_PKG_VERSION")), layers)
}

impl Scenario {
    pub(crate) fn from_env(url: String, layers: bool) -> anyhow::Result<Self> {
        let name = env::var("MCP_CONFORMANCE_SCENARIO").unwrap_or_default();
        let context = env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or_else(|_| "null".into());
        let context =
            serde_json::from_str(&context).context("MCP_CONFORMANCE_CONTEXT is not JSON")?;
        Ok(Self { name, url, context, layers })
    }

    fn client(&self) -> Builder<Client> {
        builder(self.layers)
    }

    fn transport(&self) -> HttpTransport {
        HttpTransport::new(&self.url)
    }

    async fn connect(&self, client: Builder<Client>) -> anyhow::Result<Client> {
        Ok(client.build()?.connect(self.transport()).await?)
    }
}
