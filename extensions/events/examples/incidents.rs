//! A server that reports incidents, and a client that follows the serious ones across a restart.
//!
//! `cargo run -p mcp-extend-events --example incidents`

use mcp_extend::{BoxError, Client, Server};
use mcp_extend_events::{Definition, EventType, Events, EventsClient, EventsHost, Storage, Update};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Threshold {
    /// The least severity to hear of.
    severity: u8,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Incident {
    title: String,
    severity: u8,
}

const INCIDENT: EventType<Threshold, Incident> = EventType::new("incident.created");

/// Starts a server on the database, and reports `incidents` while the client is away.
async fn session(
    database: &std::path::Path,
    mut cursor: Option<String>,
    incidents: &[(&str, u8)],
) -> Result<Option<String>, BoxError> {
    let events = Events::new(Storage::sqlite(database));
    events.define(
        Definition::new(&INCIDENT, "An incident was opened")
            .filter(|subscriber, incident| incident.severity >= subscriber.arguments.severity),
    )?;
    let server = Server::builder("pager", "1.0").extension(events.clone()).build()?;
    let client = Client::builder("desk", "1.0").extension(EventsHost).build()?;
    let client = client.connect(&server).await?;

    let mut feed =
        client.events(&INCIDENT, Threshold { severity: 3 }).resume(cursor.take()).await?;
    let quiet = std::time::Duration::from_millis(200);
    while let Ok(Some(update)) = tokio::time::timeout(quiet, feed.update()).await {
        match update? {
            Update::Event(event) => println!("  the client hears of: {}", event.data.title),
            Update::Gap => println!("  the client may have missed something"),
            Update::Cursor(next) => cursor = Some(next),
        }
    }
    feed.close().await;

    for &(title, severity) in incidents {
        println!("  the server reports: {title} (severity {severity})");
        events.emit(&INCIDENT, Incident { title: title.to_owned(), severity }).await?;
    }
    server.shutdown().await;
    Ok(cursor)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let database = folder.path().join("events.db");

    println!("First start");
    let cursor = session(&database, None, &[("Disk is full", 4), ("Typo in a banner", 1)]).await?;
    println!("Second start");
    session(&database, cursor, &[]).await.map(drop)
}
