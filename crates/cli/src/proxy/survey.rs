//! Finds out what the proxy's guards would be shown, for `--check` and `pin`.

use std::sync::{Arc, Mutex, PoisonError};

use mcp_extend::{Call, Client, Error, Kind, Layer, Next, Payload, Revision, Server, code};
use serde_json::json;

use super::backend::{Backend, Purpose};
use crate::{config::Config, target};

pub(crate) struct Survey {
    /// One entry may come up many times.
    pub(crate) listed: Vec<(Kind, Payload)>,
    /// Clashes between upstreams, and settings for tools that they lack.
    pub(crate) mismatches: Vec<String>,
}

/// Every entry that the upstreams list, to any usual client.
///
/// Servers word their tools by the protocol version, and offer some only to a client that can
/// answer their requests, so this asks as several clients, one after the other.
pub(crate) async fn survey(
    config: &Config,
    target: target::Args,
    kinds: &[Kind],
) -> anyhow::Result<Survey> {
    let listed = Arc::new(Mutex::new(Vec::new()));
    let record = {
        let listed = listed.clone();
        // What a client gets has been shaped for its version, so lists are taken where pins stand.
        move |call: Call, next: Next| {
            let (listed, kind) = (listed.clone(), Kind::listed_by(call.method()));
            async move {
                let reply = next.run(call).await?;
                if let Some(kind) = kind {
                    let entries = reply[kind.list_key()].items().iter().cloned();
                    let mut listed = listed.lock().unwrap_or_else(PoisonError::into_inner);
                    listed.extend(entries.map(|entry| (kind, entry)));
                }
                Ok::<_, Error>(reply)
            }
        }
    };
    let backend = Backend::new(config, target, Purpose::Survey)?;
    let server = config.apply_sources(config.server())?;
    let server = server.receiving("survey", Layer::new(record).last());
    let server = backend.clone().start(config, server, Purpose::Survey).await?;
    let outcome = list_as_each_client(&server, kinds).await;
    server.shutdown().await;
    outcome.map_err(target::unreachable)?;
    let listed = std::mem::take(&mut *listed.lock().unwrap_or_else(PoisonError::into_inner));
    Ok(Survey { listed, mismatches: backend.review()? })
}

async fn list_as_each_client(server: &Server, kinds: &[Kind]) -> Result<(), Error> {
    let plain = Revision::all().map(|revision| (revision, false));
    let capable = [Revision::V2025_11_25, Revision::LATEST].map(|revision| (revision, true));
    let mut connected = Err(Error::internal("no client was tried"));
    for (revision, is_capable) in plain.chain(capable) {
        match connect(server, revision, is_capable).await {
            Ok(client) => {
                let outcome = list(&client, kinds).await;
                client.close().await;
                connected = Ok(outcome?);
            }
            // A server need not speak every version.
            Err(error) => connected = connected.or(Err(error)),
        }
    }
    connected
}

async fn connect(server: &Server, revision: Revision, is_capable: bool) -> Result<Client, Error> {
    let mut client = target::client().revisions(revision..=revision);
    if is_capable {
        let views = json!({"mimeTypes": ["text/html;profile=mcp-app"]});
        client = client
            .capability("elicitation", json!({"form": {}, "url": {}}))
            .capability("sampling", json!({"tools": {}}))
            .capability("roots", ())
            .capability("extensions", json!({"io.modelcontextprotocol/ui": views}));
    }
    client.build().map_err(Error::internal)?.connect(server).await
}

async fn list(client: &Client, kinds: &[Kind]) -> Result<(), Error> {
    for &kind in kinds {
        match client.definitions(kind).await {
            Err(error) if error.code() != code::METHOD_NOT_FOUND => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
