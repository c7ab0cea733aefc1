//! A weather server with a view, as a host with views and one without see it.
//!
//! `cargo run -p mcp-extend-apps --example apps`

use mcp_extend::{BoxError, Client, Server};
use mcp_extend_apps::{Apps, AppsClient, AppsHost, Audience, Csp, Permission, ToolUi, View};

const FORECAST: &str = "ui://weather/forecast";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let view = View::new(FORECAST, "forecast", "<!DOCTYPE html><title>Forecast</title>")
        .csp(Csp::new().connect("https://api.example.com"))
        .permission(Permission::Geolocation);
    let apps = Apps::new()
        .view(view)
        .tool("forecast", ToolUi::view(FORECAST))
        .tool("refresh", ToolUi::new().only(Audience::App));
    let server = Server::builder("weather", "1.0")
        .tool("forecast", "Tells the weather", |(), _| async { Ok("Sunny".to_owned()) })
        .tool("refresh", "Updates the view", |(), _| async { Ok("Still sunny".to_owned()) })
        .extension(apps)
        .build()?;

    let host = Client::builder("host", "1.0").extension(AppsHost).build()?.connect(&server).await?;
    for tool in host.tools_for(Audience::Model).await? {
        let Some(uri) = ToolUi::of(tool.payload()).resource_uri else { continue };
        let view = host.read_view(&uri).await?;
        println!("The model gets `{}`, shown in {uri}", tool.name);
        println!("  Content-Security-Policy: {}", view.ui.csp.policy());
        println!("  allow: {}", view.ui.allow());
        println!(
            "  The view refreshes: {}",
            view.call_tool("refresh", ()).await?.payload()["content"]
        );
    }

    let plain = Client::builder("plain", "1.0").build()?.connect(&server).await?;
    for tool in plain.list_tools().await? {
        println!("A client without views gets {}", tool.payload());
    }
    Ok(())
}
