//! What a client with the extension sees of a server, and what one without it sees.

use mcp_extend::{BoxError, Client, Server};
use mcp_extend_groups::{Group, Groups, GroupsClient};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let groups = Groups::new()
        .group(
            Group::new("orders", "When asked about an order").tools(["track"]).groups(["returns"]),
        )
        .group(
            Group::new("returns", "When an order comes back")
                .instructions("Call `track` first, and `refund` only once the parcel has arrived.")
                .tools(["track", "refund"]),
        );
    let mut server = Server::builder("shop", "1.0").extension(groups);
    for name in ["search", "track", "refund"] {
        server =
            server.tool(name, "Serves the shop", move |(), _| async move { Ok(name.to_owned()) });
    }
    let server = server.build()?;

    let plain = Client::builder("plain", "1.0");
    for client in [plain, Client::builder("grouping", "1.0").extension(Groups::new())] {
        let client = client.build()?.connect(&server).await?;
        let tools = client.list_tools().await?;
        println!("listed: {:?}", tools.iter().map(|tool| &tool.name).collect::<Vec<_>>());
        if client.config().extensions().next().is_some() {
            for (group, contents) in client.walk_groups().await?.groups {
                let tools: Vec<_> = contents.tools.iter().map(|tool| &tool["name"]).collect();
                println!("  {}: {tools:?}", group.name);
            }
        }
    }
    Ok(())
}
