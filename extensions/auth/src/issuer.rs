//! The authorization server: finding its metadata, and keeping its keys current.

use std::{
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use mcp_extend::{BoxError, Payload};
use serde::Deserialize;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};
use url::Url;

use crate::{
    fetch,
    jwt::{Jwt, Key},
    refusal::Refusal,
};

/// How soon we notice that the issuer has withdrawn a key.
const REFRESH_INTERVAL: Duration = Duration::from_secs(300);
/// The least time between two fetches that tokens cause. Anybody can send a token.
const REFETCH_PAUSE: Duration = Duration::from_secs(5);

pub(crate) struct Issuer {
    /// As configured. Metadata and tokens must repeat it exactly.
    id: String,
    url: Url,
    pub(crate) http: reqwest::Client,
    /// From the last fetch that succeeded, so that known keys outlast an outage.
    published: RwLock<Option<Arc<Published>>>,
    /// Held during a fetch, so that only one runs.
    refetch: Arc<Mutex<Refetch>>,
}

pub(crate) struct Published {
    /// The cache holds these weakly, so a key that is withdrawn takes its tokens with it.
    keys: Vec<Arc<Key>>,
    pub(crate) introspection_endpoint: Option<Url>,
}

struct Refetch {
    not_before: Instant,
    last_outcome: Result<(), String>,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    jwks_uri: Option<Url>,
    introspection_endpoint: Option<Url>,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Payload>,
}

impl Published {
    pub(crate) fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    fn signer_of(&self, jwt: &Jwt<'_>) -> Option<Arc<Key>> {
        self.keys.iter().find(|key| jwt.is_signed_by(key)).cloned()
    }
}

impl Issuer {
    pub(crate) fn new(id: &str) -> Result<Self, BoxError> {
        let url = fetch::secure_url("issuer", id)?;
        let refetch = Refetch { not_before: Instant::now(), last_outcome: Ok(()) };
        Ok(Self {
            id: id.to_owned(),
            http: fetch::client(&url)?,
            url,
            published: RwLock::default(),
            refetch: Arc::new(Mutex::new(refetch)),
        })
    }

    /// What the issuer publishes. This waits only if nothing is known yet.
    pub(crate) async fn published(self: &Arc<Self>) -> Result<Arc<Published>, Refusal> {
        match self.known() {
            Some(published) => Ok(published),
            None => self.newer_than(None).await,
        }
    }

    /// The key that signed the token. If no known key did, the issuer may have a new one.
    pub(crate) async fn signer_of(self: &Arc<Self>, jwt: &Jwt<'_>) -> Result<Arc<Key>, Refusal> {
        let known = self.published().await?;
        if let Some(key) = known.signer_of(jwt) {
            return Ok(key);
        }
        let names_known_key = known.keys.iter().any(|key| jwt.names(key));
        let signer = match self.newer_than(Some(&known)).await {
            Ok(newer) if !Arc::ptr_eq(&newer, &known) => newer.signer_of(jwt),
            Err(unavailable) if !names_known_key => return Err(unavailable),
            _ => None,
        };
        signer.ok_or(Refusal::invalid("the token is not signed by any of the issuer's keys"))
    }

    /// Fetches now and then at intervals, without end.
    pub(crate) async fn keep_current(&self) {
        loop {
            let failed = {
                let mut refetch = self.refetch.lock().await;
                refetch.last_outcome = self.refresh().await;
                refetch.last_outcome.is_err()
            };
            sleep(if failed { REFRESH_INTERVAL / 10 } else { REFRESH_INTERVAL }).await;
        }
    }

    fn known(&self) -> Option<Arc<Published>> {
        self.published.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Fetches again, unless somebody else has done so since `seen`, or it is too soon.
    async fn newer_than(
        self: &Arc<Self>,
        seen: Option<&Arc<Published>>,
    ) -> Result<Arc<Published>, Refusal> {
        let mut refetch = self.refetch.clone().lock_owned().await;
        let is_unchanged = self.known().as_ref().map(Arc::as_ptr) == seen.map(Arc::as_ptr);
        if is_unchanged && Instant::now() >= refetch.not_before {
            let (issuer, is_first) = (self.clone(), seen.is_none());
            // In a task of its own, so that a client that hangs up cannot spoil it for the others.
            let fetched = tokio::spawn(async move {
                refetch.last_outcome = issuer.refresh().await;
                if !is_first || refetch.last_outcome.is_err() {
                    refetch.not_before = Instant::now() + REFETCH_PAUSE;
                }
                refetch
            });
            refetch = fetched.await.map_err(Refusal::unavailable)?;
        }
        refetch.last_outcome.clone().map_err(Refusal::unavailable)?;
        self.known().ok_or_else(|| Refusal::unavailable("the issuer's keys are not known"))
    }

    async fn refresh(&self) -> Result<(), String> {
        let fetched = timeout(fetch::TIMEOUT, self.fetch()).await;
        let published = fetched.unwrap_or_else(|_| Err("it did not answer in time".to_owned()));
        let published = published.inspect_err(|error| {
            tracing::warn!(issuer = self.id, error, "cannot fetch the issuer's keys");
        })?;
        *self.published.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(published));
        Ok(())
    }

    async fn fetch(&self) -> Result<Published, String> {
        let Metadata { jwks_uri, introspection_endpoint, .. } = self.discover().await?;
        let mut keys = Vec::new();
        if let Some(url) = jwks_uri {
            let set = fetch::json::<KeySet>(self.http.get(url.clone())).await;
            let set = set.map_err(|error| format!("{url}: {error}"))?;
            let before = self.known();
            for key in set.keys.iter().filter_map(Key::read) {
                let kept = before.iter().flat_map(|it| &it.keys).find(|old| ***old == key);
                keys.push(kept.cloned().unwrap_or_else(|| Arc::new(key)));
            }
        }
        Ok(Published { keys, introspection_endpoint })
    }

    /// The first document that names keys, or else the first that is valid.
    async fn discover(&self) -> Result<Metadata, String> {
        let (mut without_keys, mut failures) = (None, Vec::new());
        for url in self.metadata_urls() {
            match self.metadata_at(&url).await {
                Ok(metadata) if metadata.jwks_uri.is_some() => return Ok(metadata),
                Ok(metadata) => without_keys = without_keys.or(Some(metadata)),
                Err(error) => failures.push(format!("{url}: {error}")),
            }
        }
        // If we have keys, the document that named them is only out of reach.
        let had_keys = self.known().is_some_and(|it| it.has_keys()) && !failures.is_empty();
        without_keys.filter(|_| !had_keys).ok_or_else(|| failures.join("; "))
    }

    /// In the order that the MCP specification gives.
    fn metadata_urls(&self) -> Vec<String> {
        let origin = self.url.origin().ascii_serialization();
        let path = self.url.path().trim_end_matches('/');
        let mut urls = vec![
            format!("{origin}/.well-known/oauth-authorization-server{path}"),
            format!("{origin}/.well-known/openid-configuration{path}"),
            format!("{origin}{path}/.well-known/openid-configuration"),
        ];
        urls.dedup();
        urls
    }

    async fn metadata_at(&self, url: &str) -> Result<Metadata, String> {
        let metadata: Metadata = fetch::json(self.http.get(url)).await?;
        if metadata.issuer != self.id {
            return Err(format!("it is for the issuer {:?}, not {:?}", metadata.issuer, self.id));
        }
        let is_local = fetch::is_local_http(&self.url);
        for endpoint in metadata.jwks_uri.iter().chain(&metadata.introspection_endpoint) {
            if endpoint.scheme() != "https" && !(is_local && fetch::is_local_http(endpoint)) {
                return Err(format!("it names {endpoint}, which does not use https"));
            }
        }
        Ok(metadata)
    }
}
