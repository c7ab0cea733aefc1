//! Fetching the card of an endpoint, or all cards of a domain.

use std::fmt;

use futures_util::{StreamExt, stream};
use mcp_extend::{Error, ErrorKind, Payload};
use reqwest::redirect::Policy;
use serde::Deserialize;
use url::Url;

use crate::{
    CARD_PATH, CATALOG_MEDIA_TYPE, CATALOG_PATH, MEDIA_TYPE, card::Card, documents::Documents,
};

const MAX_CATALOG_CARDS: usize = 100;
const MAX_REDIRECTS: usize = 5;
const CONCURRENT_FETCHES: usize = 8;

/// Fetches cards, without credentials. It keeps each for as long as its `Cache-Control` allows, and
/// then revalidates it by its `ETag`. Clones share what is kept.
#[derive(Clone)]
pub struct CardClient {
    documents: Documents,
}

#[derive(Deserialize)]
struct Catalog {
    entries: Vec<Payload>,
}

impl CardClient {
    /// A client that trusts the system's certificates. It reaches this machine without a web proxy.
    pub fn new() -> Result<Self, Error> {
        let builder = || {
            reqwest::Client::builder()
                .redirect(Policy::custom(|attempt| {
                    let previous = attempt.previous();
                    let is_allowed = previous.len() <= MAX_REDIRECTS
                        && previous.first().is_some_and(|first| may_lead_to(first, attempt.url()));
                    if is_allowed { attempt.follow() } else { attempt.stop() }
                }))
                .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
        };
        let http = builder().build().map_err(Error::internal)?;
        let local = builder().no_proxy().build().map_err(Error::internal)?;
        Ok(Self { documents: Documents::new(http, local) })
    }

    /// Uses a client of yours, with its proxies, certificates and policy for redirects.
    pub fn with_client(http: reqwest::Client) -> Self {
        Self { documents: Documents::new(http.clone(), http) }
    }

    /// The card of the server whose MCP endpoint is at this URL, if it serves one there.
    pub async fn card(&self, endpoint: &str) -> Result<Option<Card>, Error> {
        let mut url = parse(endpoint)?;
        url.set_path(&format!("{}/{CARD_PATH}", url.path().trim_end_matches('/')));
        self.documents.get(&url, MEDIA_TYPE).await
    }

    /// The cards in the AI Catalog of the URL's domain, in its order. There are none without a catalog.
    ///
    /// Each entry has an outcome of its own, so one that is broken hides no other.
    pub async fn discover(&self, site: &str) -> Result<Vec<Result<Card, Error>>, Error> {
        let mut url = parse(site)?;
        url.set_path(CATALOG_PATH);
        let catalog: Option<Catalog> = self.documents.get(&url, CATALOG_MEDIA_TYPE).await?;
        let mut entries = catalog.map(|it| it.entries).unwrap_or_default();
        entries.retain(|entry| entry["type"] == MEDIA_TYPE);
        if entries.len() > MAX_CATALOG_CARDS {
            return Err(invalid(format!("{url} lists more than {MAX_CATALOG_CARDS} cards")));
        }
        let cards = stream::iter(entries).map(|entry| self.card_of(entry, &url));
        Ok(cards.buffered(CONCURRENT_FETCHES).collect().await)
    }

    async fn card_of(&self, entry: Payload, catalog: &Url) -> Result<Card, Error> {
        let Some(link) = entry["url"].as_str() else {
            return entry["data"].decode();
        };
        let url = catalog.join(&link).map_err(|error| invalid(format!("{link:?}: {error}")))?;
        if !may_lead_to(catalog, &url) {
            return Err(invalid(format!(
                "{url} is on another host, so it needs https and a domain"
            )));
        }
        let card = self.documents.get(&url, MEDIA_TYPE).await?;
        card.ok_or_else(|| invalid(format!("there is no card at {url}")))
    }
}

impl fmt::Debug for CardClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CardClient").finish_non_exhaustive()
    }
}

/// A stranger's document must not make us call a service on our own machine or network. Asking for
/// a certificate that is valid for a domain name rules those out.
fn may_lead_to(from: &Url, to: &Url) -> bool {
    let has_domain = to.domain().is_some_and(|it| it.trim_end_matches('.').contains('.'));
    from.origin() == to.origin() || (to.scheme() == "https" && has_domain)
}

/// Drops what may be a credential, which a public document does not need and an error must not show.
fn parse(text: &str) -> Result<Url, Error> {
    let url =
        Url::parse(text).map_err(|error| invalid(format!("the URL is not valid: {error}")))?;
    let bare = format!("{}{}", url.origin().ascii_serialization(), url.path());
    Url::parse(&bare).map_err(|_| invalid("the URL must begin with https:// or http://".to_owned()))
}

fn invalid(message: String) -> Error {
    Error::local(ErrorKind::Invalid, message)
}
