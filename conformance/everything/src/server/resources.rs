use mcp_extend::{Builder, Context, Entry, Error, Server};
use serde::Deserialize;
use serde_json::json;

use super::content::PIXEL;

pub(super) fn add(server: Builder<Server>) -> Builder<Server> {
    let text = "This is the content of the static text resource.";
    [
        Entry::text("test://static-text", "static-text", text).description("A fixed text"),
        Entry::text("test://watched-resource", "watched", "Watched").description("For subscribing"),
        Entry::resource("test://static-binary", "static-binary", async |(), _| Ok(PIXEL.to_vec()))
            .description("A red pixel")
            .mime_type("image/png"),
        Entry::template("test://template/{id}/data", "record", record)
            .description("A record for any id")
            .mime_type("application/json"),
    ]
    .into_iter()
    .fold(server, Builder::entry)
}

#[derive(Deserialize)]
struct Record {
    id: String,
}

async fn record(Record { id }: Record, _: Context) -> Result<String, Error> {
    Ok(json!({"id": id, "templateTest": true, "data": format!("Data for ID: {id}")}).to_string())
}
