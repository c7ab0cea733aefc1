//! A tool that asks the user a question, and a client that answers it, in both protocol eras.
//!
//! ```sh
//! cargo run -p mcp-extend --example elicitation
//! ```

use mcp_extend::{
    BoxError, Client, Context, Error, Revision, Server,
    method::Elicit,
    model::{ElicitRequestParams, ElicitResult, ElicitationAction},
};
use serde_json::json;

/// This runs twice: `cx.input` ends the first round with the question, and gives the answer in the
/// second. So do nothing before it that must happen only once.
async fn wipe(_: (), cx: Context) -> Result<&'static str, Error> {
    let form = json!({
        "message": "Delete everything?",
        "requestedSchema": {"type": "object", "properties": {}},
    });
    let answer = cx.input::<Elicit>("confirm", serde_json::from_value(form)?)?;
    Ok(if answer.action == ElicitationAction::Accept { "Deleted" } else { "Kept" })
}

/// A real host shows the form to its user.
async fn decline(_: ElicitRequestParams, _: Context) -> Result<ElicitResult, Error> {
    Ok(ElicitResult::new(ElicitationAction::Decline))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let server = Server::builder("files", "1.0").tool("wipe", "Deletes all files", wipe).build()?;

    for revision in [Revision::V2026_07_28, Revision::V2025_11_25] {
        let host = Client::builder("host", "1.0").revisions(revision..=revision);
        let client = host.on_elicitation(decline).build()?.connect(&server).await?;
        let result = client.call_tool("wipe", ()).await?;
        println!("{revision}: {}", result.payload()["content"][0]["text"]);
    }
    Ok(())
}
