//! Action metadata between a real client and server, over each transport.

mod host;
mod server;

use std::future::ready;

use mcp_extend::{Entry, Payload};
use mcp_extend_action_metadata::{Action, Outcome, Undo};

/// A tool that answers with its arguments, as its result.
fn tool(name: &str) -> Entry {
    Entry::tool(name, |result: Payload, _| {
        ready(result.decode::<mcp_extend::model::CallToolResult>())
    })
}

fn undone_by(tool: &str) -> Action {
    Action::new(Outcome::Consequential).undo(Undo::with_tool(tool))
}
