//! Keeps credentials out of error messages, which quote what a server said.

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::Url;

use crate::protocol::Revision;

/// A shorter value, such as the `1` of `?v=1`, is no secret and would match ordinary text.
const SHORTEST: usize = 6;

/// Texts that were sent to a server, and that it may echo.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    /// The user, the password, the query's values, and parts of the path that are as long as keys are.
    pub(crate) fn of_url(url: &Url) -> Self {
        let mut secrets = Self::default();
        let values = url.query().into_iter().flat_map(|query| query.split('&'));
        let values = values.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let segments = url.path().split('/').filter(|segment| segment.len() >= 20);
        for value in values.chain(segments).chain([url.username()]).chain(url.password()) {
            secrets.add(value);
            secrets.add(&percent_decode_str(value).decode_utf8_lossy());
        }
        secrets
    }

    /// A protocol version is none, and a refusal must be able to name it.
    pub(crate) fn add(&mut self, secret: &str) {
        let is_harmless = secret.len() < SHORTEST || Revision::find(secret).is_some();
        if is_harmless || self.0.iter().any(|known| known == secret) {
            return;
        }
        self.0.extend([
            secret.to_owned(),
            secret.replace('/', "\\/"),
            utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string(),
            BASE64_STANDARD.encode(secret),
        ]);
        // One secret may contain another.
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}
