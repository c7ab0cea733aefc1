//! mcp-extend, with its default limits and checks.

use bench_common::{EchoArgs, Listen, extended};
use hyper_util::service::TowerToHyperService;
use mcp_extend::{Builder, Server};

pub fn native() -> Builder<Server> {
    let echo = |args: EchoArgs, _| async move { Ok(args.answer()) };
    Server::builder("bench", "1.0").tool("echo", "Sends the text back", echo)
}

pub fn mounted() -> Builder<Server> {
    Server::builder("bench", "1.0").mount(crate::handler::Echo)
}

pub async fn serve(server: Builder<Server>, listen: Listen) -> anyhow::Result<()> {
    let server = extended(server).build()?;
    match listen {
        Listen::Stdio => Ok(server.serve_stdio().await?),
        Listen::Http { addr } => {
            crate::http::serve(addr, TowerToHyperService::new(server.http())).await
        }
    }
}
