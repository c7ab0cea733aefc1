//! Fetching public JSON documents, no more often than their headers ask for.

use std::time::{Duration, Instant};

use bytes::Bytes;
use headers::{CacheControl, HeaderMapExt};
use http::{
    HeaderMap, HeaderValue, StatusCode,
    header::{ACCEPT, ETAG, IF_NONE_MATCH},
};
use http_body_util::{BodyExt, Limited};
use mcp_extend::{BoxError, Error, ErrorKind};
use serde::de::DeserializeOwned;
use url::{Host, Url};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const CACHE_BYTES: u64 = 8 << 20;
/// About what an entry takes besides its URL and body.
const ENTRY_BYTES: usize = 512;

#[derive(Clone)]
pub(crate) struct Documents {
    http: reqwest::Client,
    /// For the URLs of this machine.
    local: reqwest::Client,
    cache: moka::sync::Cache<Url, Stored>,
}

#[derive(Clone)]
struct Stored {
    body: Bytes,
    tag: Option<HeaderValue>,
    fetched: Instant,
    max_age: Duration,
}

impl Documents {
    pub(crate) fn new(http: reqwest::Client, local: reqwest::Client) -> Self {
        let weigh = |url: &Url, stored: &Stored| {
            (ENTRY_BYTES + url.as_str().len() + stored.body.len()).try_into().unwrap_or(u32::MAX)
        };
        let cache = moka::sync::Cache::builder().max_capacity(CACHE_BYTES).weigher(weigh).build();
        Self { http, local, cache }
    }

    /// `None` if the host has no such document for the public.
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        url: &Url,
        media_type: &str,
    ) -> Result<Option<T>, Error> {
        let body = self.body(url, media_type).await;
        let Some(body) = body.map_err(|error| Error::local(ErrorKind::Transport, error))? else {
            return Ok(None);
        };
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        serde_json::from_slice(json).map_err(|error| {
            Error::local(ErrorKind::Invalid, format!("{url} is not {media_type}: {error}"))
        })
    }

    async fn body(&self, url: &Url, media_type: &str) -> Result<Option<Bytes>, BoxError> {
        let stored = self.cache.get(url);
        if let Some(fresh) = stored.as_ref().filter(|it| it.fetched.elapsed() < it.max_age) {
            return Ok(Some(fresh.body.clone()));
        }
        let accept = format!("{media_type}, application/json;q=0.9");
        let http = if is_local(url) { &self.local } else { &self.http };
        let mut request = http.get(url.clone()).header(ACCEPT, accept).timeout(TIMEOUT);
        if let Some(tag) = stored.as_ref().and_then(|it| it.tag.clone()) {
            request = request.header(IF_NONE_MATCH, tag);
        }
        let response = request.send().await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let (body, tag) = match stored {
            Some(stored) if status == StatusCode::NOT_MODIFIED => (stored.body, stored.tag),
            _ if status.is_success() => {
                let body = Limited::new(reqwest::Body::from(response), MAX_DOCUMENT_BYTES);
                (body.collect().await?.to_bytes(), headers.get(ETAG).cloned())
            }
            // A server without a card may take the request for a faulty call, or want credentials.
            _ if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS => {
                return Ok(None);
            }
            _ => return Err(format!("{url} answered {status}").into()),
        };
        match max_age(&headers) {
            Some(max_age) => {
                let stored = Stored { body: body.clone(), tag, fetched: Instant::now(), max_age };
                self.cache.insert(url.clone(), stored);
            }
            None => self.cache.invalidate(url),
        }
        Ok(Some(body))
    }
}

fn is_local(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
        Host::Ipv4(address) => address.is_loopback() || address.is_unspecified(),
        Host::Ipv6(address) => address.is_loopback() || address.is_unspecified(),
    })
}

/// How long a response may be used without asking again. `None` if it must not be stored.
fn max_age(headers: &HeaderMap) -> Option<Duration> {
    let control = headers.typed_get().unwrap_or_else(CacheControl::new);
    let max_age = control.max_age().filter(|_| !control.no_cache()).unwrap_or_default();
    let age = headers.typed_get::<headers::Age>().map(Duration::from).unwrap_or_default();
    (!control.no_store()).then(|| max_age.saturating_sub(age))
}
