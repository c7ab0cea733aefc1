//! Apps between a real client and server, over each transport.

mod host;
mod server;

use mcp_extend::{Builder, Client, Server};
use mcp_extend_apps::{AppsHost, View};
use mcp_extend_testkit::{Way, client};

const URI: &str = "ui://weather/forecast";
const HTML: &str = "<!DOCTYPE html><title>天気</title>";

fn view() -> View {
    View::new(URI, "forecast", HTML)
}

/// A server whose tools each answer with their name.
fn with_tools(names: &[&'static str]) -> Builder<Server> {
    names.iter().fold(mcp_extend_testkit::server(), |server, &name| {
        server.tool(name, "A tool", move |(), _| async move { Ok(name.to_owned()) })
    })
}

async fn connect(way: Way, server: &Server) -> Client {
    way.connect(client().extension(AppsHost), server).await
}
