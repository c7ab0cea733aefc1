//! What `mcp-extend inspect` shows of a server's card.

use std::time::Duration;

use anyhow::Context;
use mcp_extend::{Client, Payload};
use mcp_extend_server_card::{Card, CardClient};
use tokio::time::timeout;

use crate::{target, terminal::one_line};

/// A card is an extra, so a slow one must not hold up the report.
const WAIT: Duration = Duration::from_secs(3);

/// The card alone, which needs no connection and no credentials.
pub(crate) async fn fetch(url: &str) -> anyhow::Result<Payload> {
    let card = CardClient::new()?.card(url).await.map_err(target::unreachable)?;
    Ok(Payload::encode(&card.context("the server has no card")?)?)
}

/// Adds the card to the report, with what the server contradicts in it, or why it cannot be read.
pub(crate) async fn add_to(report: &mut Payload, url: &str, client: &Client) {
    let fetched = async {
        let card = timeout(WAIT, CardClient::new()?.card(url)).await??;
        let describe =
            |card: Card| anyhow::Ok((Payload::encode(&card)?, card.contradictions(client)));
        card.map(describe).transpose()
    };
    match fetched.await {
        Ok(Some((card, contradictions))) => {
            report.set("serverCard", card);
            report.set("serverCardContradictions", Payload::from_iter(contradictions));
        }
        Ok(None) => {}
        Err(error) => report.set("serverCardError", error.to_string()),
    }
}

/// The rows of the report's section on the card. There are none if the server has no card.
pub(crate) fn rows(report: &Payload) -> Vec<(String, String)> {
    let text = |value: &Payload| one_line(value.as_str().unwrap_or_default());
    let list = |value: &Payload| value.items().iter().map(text).collect::<Vec<_>>().join(", ");
    let card = &report["serverCard"];
    let members = ["name", "version", "title", "description", "websiteUrl"];
    let mut rows: Vec<_> = members.map(|member| (member, text(&card[member]))).into();
    for remote in card["remotes"].items() {
        rows.push(("endpoint", format!("{} ({})", text(&remote["url"]), text(&remote["type"]))));
        rows.push(("supports", list(&remote["supportedProtocolVersions"])));
    }
    rows.push(("contradicted", list(&report["serverCardContradictions"])));
    rows.push(("unreadable", text(&report["serverCardError"])));
    rows.retain(|(_, value)| !value.is_empty());
    rows.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
