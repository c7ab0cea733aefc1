//! A host books a table, and takes the booking back from what the server declared.
//!
//! `cargo run -p mcp-extend-action-metadata --example actions`

use std::time::Duration;

use mcp_extend::{BoxError, Client, Payload, Server, model::CallToolResult};
use mcp_extend_action_metadata::{Action, ActionHost, ActionMetadata, Claims, Outcome, Undo};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let undo =
        Undo::with_tool("cancel").within(Duration::from_secs(3600)).argument("id", "/booking");
    let book =
        Action::new(Outcome::Consequential).input("external", "personal").cost("EUR", 5.0, 20.0);
    let server = Server::builder("restaurant", "1.0")
        .tool("book", "Books a table", |(), _| async {
            Ok(CallToolResult::structured(json!({"booking": 17})))
        })
        .tool("cancel", "Cancels a booking", |arguments: Payload, _| async move {
            Ok(format!("Booking {} is cancelled", arguments["id"]))
        })
        .extension(ActionMetadata::new().tool("book", book.undo(undo)))
        .build()?;
    let host =
        Client::builder("host", "1.0").extension(ActionHost).build()?.connect(&server).await?;

    let mut claims = Claims::fetch(&host).await?;
    println!("`book` declares {}", json!(claims.action("book")));
    let undo = claims.prepare_undo("book", host.call_tool("book", ()).await?.payload())?;
    println!("It is undone by `{}` with {}", undo.tool, undo.arguments);
    println!("{}", claims.undo(undo).await?.payload()["content"][0]["text"]);
    Ok(())
}
