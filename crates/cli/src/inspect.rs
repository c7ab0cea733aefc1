//! `mcp-extend inspect`: what a server says that it offers.

use std::{fmt::Write, process::ExitCode};

use mcp_extend::{Client, Error, ErrorKind, Kind, Payload, code};

use crate::{
    card, target,
    terminal::{self, one_line},
};

const EXAMPLES: &str = "Examples:
  mcp-extend inspect -- python server.py
  mcp-extend inspect --json --url http://127.0.0.1:8000/mcp";

/// Each list with its capability and its title.
const LISTS: [(Kind, &str, &str); 4] = [
    (Kind::Tool, "tools", "Tools"),
    (Kind::Prompt, "prompts", "Prompts"),
    (Kind::Resource, "resources", "Resources"),
    (Kind::Template, "resources", "Resource templates"),
];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Print one JSON object, with each entry's whole definition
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
    let mut report = Payload::object()
        .with("serverInfo", client.info().clone())
        .with("protocolVersion", version)
        .with("supportedVersions", supported.unwrap_or_else(|| Payload::from_iter([version])))
        .with("instructions", description["instructions"].clone())
        .with("capabilities", capabilities)
        .with("extensions", extensions);
    for (kind, capability, _) in LISTS {
        let entries = match client.capabilities().get(capability) {
            Some(_) => client.pages(kind.list_method(), kind.list_key()).await,
            None => Ok(Vec::new()),
        };
        match entries {
            // Many servers that have resources lack the method for templates.
            Err(error) if kind != Kind::Tool && error.kind() == ErrorKind::Peer => {
                if error.code() != code::METHOD_NOT_FOUND {
                    tracing::warn!(%error, "`{}` failed", kind.list_method());
                }
                report.set(kind.list_key(), Vec::new());
            }
            entries => report.set(kind.list_key(), entries?),
        }
    }
    Ok(report)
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
    let mut sections = vec![
        section("Server", server.map(|(name, value)| (name.to_owned(), value)).into()),
        section("Capabilities", settings(&report["capabilities"])),
        section("Extensions", settings(&report["extensions"])),
    ];
    for (kind, _, title) in LISTS {
        let rows = report[kind.list_key()].items().iter().map(|entry| {
            let name = entry["name"].as_str().filter(|_| kind.id_key() != "name");
            let summary = entry["description"].as_str().or(name).unwrap_or_default();
            (
                text(&entry[kind.id_key()]),
                one_line(summary.trim().lines().next().unwrap_or_default()),
            )
        });
        if kind == Kind::Tool || rows.len() > 0 {
            sections.push(section(title, rows.collect()));
        }
    }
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
