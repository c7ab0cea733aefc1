//! The extension, against real peers over both transports and in both eras.

mod build;
mod client;
mod server;
mod walk;

use mcp_extend::{Builder, Client, Entry, Payload, Server};
use mcp_extend_groups::{Group, Groups};

/// A server with these tools, each of which answers with its name.
fn with_tools(names: &[&'static str]) -> Builder<Server> {
    names.iter().fold(mcp_extend_testkit::server(), |server, &name| {
        server.tool(name, "Says its name", move |(), _| async move { Ok(name.to_owned()) })
    })
}

fn groups(groups: impl IntoIterator<Item = Group>) -> Groups {
    groups.into_iter().fold(Groups::new(), Groups::group)
}

fn group(name: &str) -> Group {
    Group::new(name, "When it is needed")
}

/// `orders` leads to `returns`, which is in a cycle with `fraud`. `search` is in no group.
fn shop() -> Builder<Server> {
    let returns = group("returns").instructions("Call refund.").tools(["track", "refund"]);
    with_tools(&["track", "search", "refund", "block"])
        .entry(Entry::prompt("apology", |(), _| async {
            Ok(Vec::<mcp_extend::model::PromptMessage>::new())
        }))
        .entry(Entry::text("shop:policy", "policy", "30 days"))
        .entry(Entry::text("shop:about", "about", "A shop"))
        .extension(groups([
            group("orders").title("Orders").tools(["track"]).groups(["returns"]),
            returns.prompts(["apology"]).resources(["shop:policy"]).groups(["fraud"]),
            group("fraud").tools(["block"]).groups(["returns", "fraud"]),
            group("tone").instructions("Be kind.").meta("com.example/kind", "guide"),
        ]))
}

fn grouping() -> Builder<Client> {
    mcp_extend_testkit::client().extension(Groups::new())
}

fn names<'a>(entries: impl IntoIterator<Item = &'a Payload>) -> Vec<String> {
    entries.into_iter().map(|entry| entry["name"].as_str().unwrap().into_owned()).collect()
}

async fn listed(client: &Client, kind: &str) -> Vec<String> {
    names(&client.pages(&format!("{kind}/list"), kind).await.unwrap())
}
