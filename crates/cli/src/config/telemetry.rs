//! The layers that export traces and metrics.

use anyhow::Result;
use mcp_extend::{Builder, Server};
use mcp_extend_middleware::{metrics, trace};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Apply, Place, Section};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Trace {}

impl Section for Trace {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        let layer = trace::Trace::new();
        Ok(server.receiving(place.name, layer.clone()).sending(place.name, layer))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Metrics {
    max_names: Option<usize>,
}

impl Section for Metrics {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        let layer = metrics::Metrics::new().with(self.max_names, metrics::Metrics::max_names);
        Ok(server.receiving(place.name, layer))
    }
}
