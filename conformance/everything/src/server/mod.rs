//! What the suite's server scenarios call. Their descriptions give each name and text.
#![expect(deprecated, reason = "logging, sampling and roots are deprecated, and still tested")]

mod asking;
mod content;
mod prompts;
mod resources;
mod rounds;
mod skills_apps;
mod tasks;
mod tools;

use std::time::Duration;

use mcp_extend::{Builder, Server, model::CacheScope};

pub(crate) use self::asking::ask;
use crate::peers::Peers;

pub(crate) fn builder(core_only: bool) -> anyhow::Result<Builder<Server>> {
    let mut server = Server::builder("everything", env!("CARGO_PKG_VERSION"))
        .cache_lists(Duration::from_secs(60), CacheScope::Public);
    server = tools::add(server);
    server = prompts::add(server);
    server = resources::add(server);
    server = asking::add(server);
    server = rounds::add(server);
    if core_only {
        return Ok(server);
    }
    server = tasks::add(server);
    server = skills_apps::add(server);
    server = server.extension(Peers);
    Ok(server)
}
