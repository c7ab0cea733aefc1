use std::{borrow::Cow, fmt, sync::Arc};

use mcp_extend::{Error, Payload, SetupError};

use super::{
    edit::{self, Rewriter},
    search::{Replacement, Search},
    secrets::Secrets,
    walk::Walk,
    zone::Zone,
};
use crate::common::json::into_string;

/// The rules of a [`Redact`](super::Redact), for text that passes no chain, such as a log.
///
/// ```
/// use mcp_extend_middleware::redact::Redact;
///
/// let redactor = Redact::new().literal("hunter2").redactor()?;
/// assert_eq!(redactor.text("GET /?key=hunter%32"), "GET /?key=[redacted]");
/// # Ok::<(), mcp_extend::SetupError>(())
/// ```
#[derive(Clone)]
pub struct Redactor(Arc<Rules>);

struct Rules {
    all: Secrets,
    distinctive: Secrets,
    replacement: Replacement,
}

impl Redactor {
    pub(super) fn new(
        patterns: &[&str],
        literals: &[&str],
        keys: &[String],
        replacement: &str,
    ) -> Result<Self, SetupError> {
        let quoted = Payload::from(replacement).to_string();
        Ok(Self(Arc::new(Rules {
            all: Secrets::new(patterns, literals, keys)?,
            distinctive: Secrets::distinctive(patterns, literals)?,
            replacement: Replacement { text: replacement.to_owned(), quoted },
        })))
    }

    fn search<'a>(&'a self, secrets: &'a Secrets) -> Search<'a> {
        Search { secrets, replacement: &self.0.replacement, depth: 0 }
    }

    /// The text without its secrets.
    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let Ok(edits) = self.search(&self.0.all).text(text.as_bytes()) else {
            return self.0.replacement.text.clone().into();
        };
        edit::apply(&edits, text.as_bytes()).map_or(text.into(), |bytes| into_string(bytes).into())
    }

    /// The JSON of params, a result or an error without its secrets, if it has any.
    pub(crate) fn json(&self, json: &str) -> Option<String> {
        let mut rewriter = Rewriter::new(json.as_bytes());
        let mut walk = Walk {
            json: json.as_bytes(),
            all: self.search(&self.0.all),
            distinctive: self.search(&self.0.distinctive),
            sink: &mut |edit| rewriter.apply(&edit),
        };
        walk.value(0..json.len(), Zone::Top, 0);
        rewriter.finish().map(into_string)
    }

    pub(super) fn payload(&self, payload: &Payload) -> Result<Option<Payload>, Error> {
        let redacted = self.json(&payload.to_json());
        redacted.as_deref().map(Payload::parse).transpose()
    }
}

/// The literals are secrets.
impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}
