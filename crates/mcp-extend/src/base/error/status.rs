//! Errors that an HTTP response reports in its status.

use http::{HeaderValue, StatusCode};

use super::{Error, ErrorKind, code};
use crate::base::Payload;

const REQUIRED_SCOPES: &str = "requiredScopes";

impl Error {
    /// The request has no credentials that the server accepts. Over HTTP this is a 401.
    pub fn unauthenticated(message: impl AsRef<str>) -> Self {
        Self::new(code::UNAUTHENTICATED, message)
    }

    /// The call needs all of these scopes, and the caller lacks some. Over HTTP this is a 403 with an
    /// `insufficient_scope` challenge, on which a client asks its user for them.
    pub fn insufficient_scope(scopes: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let scopes: Vec<_> = scopes.into_iter().collect();
        let scopes: Vec<&str> = scopes.iter().map(AsRef::as_ref).collect();
        let message = format!("Insufficient scope: this needs {}", scopes.join(" "));
        let scopes: Payload = scopes.into_iter().collect();
        Self::new(code::INSUFFICIENT_SCOPE, message)
            .with_data(Payload::object().with(REQUIRED_SCOPES, scopes))
    }

    /// The scopes that an [`insufficient_scope`](Self::insufficient_scope) error asks for.
    pub fn required_scopes(&self) -> Option<Vec<String>> {
        let data = self.data().filter(|_| self.code() == code::INSUFFICIENT_SCOPE)?;
        data[REQUIRED_SCOPES].decode().ok()
    }

    /// Sets the status of the HTTP response that carries this error.
    ///
    /// The status is held back until the call sends its first message, or has been silent for the
    /// service's `keep_alive`. After that the error ends the event stream, as any other does.
    #[must_use]
    pub fn with_http_status(mut self, status: StatusCode) -> Self {
        self.0.response_status = Some(status);
        self
    }

    /// Sets the `WWW-Authenticate` header of the HTTP response that carries this error. Unless the
    /// error has another status, that response is a 401.
    #[must_use]
    pub fn with_challenge(mut self, challenge: HeaderValue) -> Self {
        self.0.challenge = Some(challenge);
        self
    }

    /// The status that our response must have. A peer's refusal is about the credentials that we
    /// showed it, so its status is never passed on to our own caller.
    pub(crate) fn response_status(&self) -> Option<StatusCode> {
        self.0.response_status.or(match (self.kind(), self.code()) {
            (ErrorKind::Rpc, code::INSUFFICIENT_SCOPE) => Some(StatusCode::FORBIDDEN),
            (ErrorKind::Rpc, code::UNAUTHENTICATED) => Some(StatusCode::UNAUTHORIZED),
            _ => self.0.challenge.as_ref().map(|_| StatusCode::UNAUTHORIZED),
        })
    }

    #[cfg(feature = "http-server")]
    pub(crate) fn challenge(&self) -> Option<&HeaderValue> {
        self.0.challenge.as_ref()
    }
}
