//! mcp-extend, with its default limits and checks.

use bench_common::{Listen, extended};
use hyper_util::service::TowerToHyperService;
use mcp_extend::{Builder, Server};

/// Adds the extensions and layers, and serves.
pub async fn serve_extended(server: Builder<Server>, listen: Listen) -> anyhow::Result<()> {
    let server = extended(server).build()?;
    match listen {
        Listen::Stdio => Ok(server.serve_stdio().await?),
        Listen::Http { addr } => {
            crate::http::serve(addr, TowerToHyperService::new(server.http())).await
        }
    }
}
