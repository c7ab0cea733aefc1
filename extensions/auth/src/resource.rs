//! What this server tells clients about getting a token: its metadata (RFC 9728) and its
//! challenges (RFC 6750).

use std::collections::BTreeSet;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use mcp_extend::{Caller, Error, code, http::Route};
use serde_json::json;
use url::Url;

use crate::{identity::granted_scopes, refusal::Refusal};

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

pub(crate) struct Resource {
    metadata_path: String,
    metadata_url: String,
    /// What every token needs.
    required_scopes: Vec<String>,
    /// What a client asks for when it first signs in.
    initial_scopes: BTreeSet<String>,
}

impl Resource {
    pub(crate) fn new(url: &Url, required_scopes: Vec<String>, suggested: Vec<String>) -> Self {
        let path = if url.path() == "/" { "" } else { url.path() };
        let metadata_path = format!("{WELL_KNOWN}{path}");
        Self {
            metadata_url: format!("{}{metadata_path}", url.origin().ascii_serialization()),
            metadata_path,
            initial_scopes: required_scopes.iter().cloned().chain(suggested).collect(),
            required_scopes,
        }
    }

    /// The metadata, at both places where a client may look for it.
    pub(crate) fn routes(&self, resource: &str, issuer: &str) -> impl Iterator<Item = Route> {
        let mut metadata = json!({
            "resource": resource,
            "authorization_servers": [issuer],
            "bearer_methods_supported": ["header"],
        });
        if !self.initial_scopes.is_empty() {
            metadata["scopes_supported"] = json!(self.initial_scopes);
        }
        let mut response = Response::new(Bytes::from(metadata.to_string()));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        BTreeSet::from([WELL_KNOWN, &self.metadata_path]).into_iter().map(move |path| {
            let response = response.clone();
            Route::get(path, move |_, _| std::future::ready(Ok(response.clone()))).public()
        })
    }

    /// Lets the caller in if it has the scopes that every request needs.
    pub(crate) fn admit(&self, caller: Caller) -> Result<Caller, Error> {
        if self.required_scopes.iter().all(|scope| caller.has_scope(scope)) {
            return Ok(caller);
        }
        let error = Error::insufficient_scope(&self.required_scopes);
        match self.challenge_for(&error, Some(&caller)) {
            Some(challenge) => Err(error.with_challenge(challenge)),
            None => Err(error),
        }
    }

    pub(crate) fn refuse(&self, refusal: Refusal) -> Error {
        let (error, name) = match refusal {
            Refusal::NoToken => return Error::unauthenticated("this server needs a bearer token"),
            Refusal::Invalid(reason) => (Error::unauthenticated(reason), "invalid_token"),
            Refusal::BadRequest(reason) => {
                let error = Error::new(code::INVALID_REQUEST, reason);
                (error.with_http_status(StatusCode::BAD_REQUEST), "invalid_request")
            }
            // Not a 401, which would make clients throw good tokens away and sign in again.
            Refusal::Unavailable(cause) => {
                tracing::warn!(%cause, "a token cannot be checked");
                return Error::new(code::INTERNAL_ERROR, "the token cannot be checked at present")
                    .with_http_status(StatusCode::SERVICE_UNAVAILABLE);
            }
        };
        let description: String = error.message().chars().filter(|it| is_quotable(*it)).collect();
        let details = format!(r#"error="{name}", error_description="{description}", "#);
        match self.challenge(&details, &self.initial_scopes) {
            Some(challenge) => error.with_challenge(challenge),
            None => error,
        }
    }

    /// The challenge for an error that has none, such as a handler's.
    pub(crate) fn challenge_for(
        &self,
        error: &Error,
        caller: Option<&Caller>,
    ) -> Option<HeaderValue> {
        let Some(needed) = error.required_scopes() else {
            return self.challenge("", &self.initial_scopes);
        };
        // Older clients ask for exactly these, and would lose the scopes that they have.
        let mut scopes: BTreeSet<_> = caller.into_iter().flat_map(granted_scopes).collect();
        scopes.remove("offline_access");
        scopes.extend(needed.into_iter().chain(self.required_scopes.iter().cloned()));
        self.challenge(r#"error="insufficient_scope", "#, &scopes)
    }

    fn challenge(&self, details: &str, scopes: &BTreeSet<String>) -> Option<HeaderValue> {
        let mut text = format!(r#"Bearer {details}resource_metadata="{}""#, self.metadata_url);
        let scopes: Vec<_> = scopes.iter().map(String::as_str).filter(|it| is_scope(it)).collect();
        if !scopes.is_empty() {
            text += &format!(r#", scope="{}""#, scopes.join(" "));
        }
        text.try_into().ok()
    }
}

/// Whether the text is one scope by the grammar of OAuth.
pub(crate) fn is_scope(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|it| it != ' ' && is_quotable(it))
}

fn is_quotable(character: char) -> bool {
    matches!(character, ' '..='~') && !matches!(character, '"' | '\\')
}
