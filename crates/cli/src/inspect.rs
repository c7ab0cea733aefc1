//! `mcp-extend inspect`: what a server says that it offers.

use std::{fmt::Write, process::ExitCode};

use mcp_extend::{Client, Error, Payload};

use crate::{
    card, target,
    terminal::{self, one_line},
};

const EXAMPLES: &str = "Examples:
  mcp-extend inspect -- python server.py
  mcp-extend inspect --json --url http://127.0.0.1:8000/mcp";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Print one JSON object, with each tool's whole definition
    #[arg(long)]
    json: bool,
    /// Print only the server's card, which needs no connection and no token
    #[arg(long, requires = "url")]
    card: bool,
    #[command(flatten)]
    connection: target::ConnectArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let url = args.connection.target.url.clone();
    let report = if let Some(url) = url.as_ref().filter(|_| args.card) {
        Payload::object().with("serverCard", card::fetch(url).await?)
    } else {
        let report = args.connection.run(target::client(), async |client| {
            let mut report = report(client).await?;
            if let Some(url) = &url {
                card::add_to(&mut report, url, client).await;
            }
            Ok(report)
        });
        report.await?.map_err(target::unreachable)?
    };
    let mut sections = if args.card { Vec::new() } else { vec![table(&report)] };
    let rows = card::rows(&report);
    if !rows.is_empty() {
        sections.push(section("Server card", rows));
    }
    terminal::print(if args.json { one_line(report) + "\n" } else { sections.join("\n") })?;
    Ok(ExitCode::SUCCESS)
}

async fn report(client: &Client) -> Result<Payload, Error> {
    let (version, description) = (client.revision().as_str(), client.greeting());
    let supported = description.get("supportedVersions").cloned();
    let mut capabilities = client.capabilities().clone();
    let extensions = capabilities.remove("extensions").unwrap_or_else(Payload::object);
    let tools = match capabilities.get("tools") {
        Some(_) => client.pages("tools/list", "tools").await?,
        None => Vec::new(),
    };
    Ok(Payload::object()
        .with("serverInfo", client.info().clone())
        .with("protocolVersion", version)
        .with("supportedVersions", supported.unwrap_or_else(|| Payload::from_iter([version])))
        .with("instructions", description["instructions"].clone())
        .with("capabilities", capabilities)
        .with("extensions", extensions)
        .with("tools", tools))
}

fn table(report: &Payload) -> String {
    let text = |value: &Payload| one_line(value.as_str().unwrap_or_default().trim());
    let settings = |object: &Payload| -> Vec<_> {
        object.members().map(|(name, value)| (one_line(name), one_line(value))).collect()
    };
    let versions: Vec<_> = report["supportedVersions"].items().iter().map(text).collect();
    let server = [
        ("name", text(&report["serverInfo"]["name"])),
        ("version", text(&report["serverInfo"]["version"])),
        ("protocol", text(&report["protocolVersion"])),
        ("supports", versions.join(", ")),
    ];
    let tools = report["tools"].items().iter().map(|tool| {
        let description = tool["description"].as_str().unwrap_or_default();
        (text(&tool["name"]), one_line(description.trim().lines().next().unwrap_or_default()))
    });
    let sections = [
        section("Server", server.map(|(name, value)| (name.to_owned(), value)).into()),
        section("Capabilities", settings(&report["capabilities"])),
        section("Extensions", settings(&report["extensions"])),
        section("Tools", tools.collect()),
    ];
    sections.join("\n")
}

fn section(title: &str, rows: Vec<(String, String)>) -> String {
    // One very long name must not widen every row.
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(48);
    let mut section = format!("{title}\n{}", if rows.is_empty() { "  none\n" } else { "" });
    for (name, value) in rows {
        let _ = writeln!(section, "{}", format!("  {name:width$}  {value}").trim_end());
    }
    section
}
