//! `rmcp` at its fastest: non-blocking pipes, no sessions, and JSON replies.

use std::{convert::Infallible, sync::Arc};

use bench_common::{Listen, block_on};
use bench_server::{handler::Echo, http};
use clap::Parser;
use hyper::service::service_fn;
use rmcp::{
    ServiceExt,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService, io::stdio_pipes,
        streamable_http_server::session::never::NeverSessionManager,
    },
};

fn main() -> anyhow::Result<()> {
    block_on(serve(Listen::parse()))
}

async fn serve(listen: Listen) -> anyhow::Result<()> {
    match listen {
        Listen::Stdio => {
            Echo.serve(stdio_pipes()).await?.waiting().await?;
            Ok(())
        }
        Listen::Http { addr } => {
            let config = StreamableHttpServerConfig::default()
                .with_legacy_session_mode(false)
                .with_json_response(true);
            let sessions = Arc::new(NeverSessionManager::default());
            // Shared, because as a tower service it would copy its configuration for each request.
            let mcp = Arc::new(StreamableHttpService::new(|| Ok(Echo), sessions, config));
            let service = service_fn(move |request| {
                let mcp = mcp.clone();
                async move { Ok::<_, Infallible>(mcp.handle(request).await) }
            });
            http::serve(addr, service).await
        }
    }
}
