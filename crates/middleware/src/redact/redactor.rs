use std::{borrow::Cow, fmt, ops::Range, sync::Arc};

use mcp_extend::{Payload, SetupError};

use super::{
    compressed::Allowance,
    edit::{self, Rewriter},
    pattern::Pattern,
    search::{Replacement, Search},
    secrets::Secrets,
    walk::Walk,
    zone::Zone,
};
use crate::common::{json::into_string, redaction};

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
pub struct Redactor(Arc<Compiled>);

struct Compiled {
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
        let compile = |(source, number): (&&str, usize)| {
            Pattern::new(source).map_err(|cause| {
                format!("pattern {number} is not a usable regular expression: {cause}")
            })
        };
        let patterns: Vec<_> = patterns.iter().zip(1..).map(compile).collect::<Result<_, _>>()?;
        Ok(Self(Arc::new(Compiled {
            all: Secrets::new(&patterns, literals, keys)?,
            distinctive: Secrets::distinctive(&patterns, literals)?,
            replacement: Replacement { text: replacement.to_owned(), quoted },
        })))
    }

    fn search<'a>(&'a self, secrets: &'a Secrets, allowance: &'a Allowance) -> Search<'a> {
        Search::new(secrets, &self.0.replacement, allowance)
    }

    /// The text without its secrets.
    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.without(&self.0.all, text).map_or(text.into(), Cow::Owned)
    }

    fn without(&self, secrets: &Secrets, text: &str) -> Option<String> {
        let allowance = Allowance::for_message(text.len());
        let Ok(edits) = self.search(secrets, &allowance).text(text.as_bytes()) else {
            return Some(self.0.replacement.text.clone());
        };
        edit::apply(&edits, text.as_bytes()).map(into_string)
    }

    /// The JSON of params, a result or an error without its secrets, if it has any.
    fn message(&self, json: &str) -> Option<String> {
        let (redacted, blocks) = self.walk(json.as_bytes());
        if blocks.len() > 1 {
            let allowance = Allowance::for_message(json.len());
            let split = self.search(&self.0.all, &allowance).across(json.as_bytes(), &blocks);
            if let Some(rest) = edit::apply(&split, json.as_bytes()) {
                drop(redacted);
                return Some(into_string(self.walk(&rest).0.unwrap_or(rest)));
            }
        }
        redacted.map(into_string)
    }

    /// Redacts each value by itself, and also tells where the blocks of text lie.
    fn walk(&self, json: &[u8]) -> (Option<Vec<u8>>, Vec<Range<usize>>) {
        let (mut rewriter, allowance) = (Rewriter::new(json), Allowance::for_message(json.len()));
        let mut walk = Walk {
            json,
            all: self.search(&self.0.all, &allowance),
            distinctive: self.search(&self.0.distinctive, &allowance),
            sink: &mut |edit| rewriter.apply(&edit),
            blocks: Vec::new(),
        };
        walk.value(0..json.len(), Zone::Top, 0);
        let blocks = walk.blocks;
        (rewriter.finish(), blocks)
    }
}

impl redaction::Rules for Redactor {
    fn json(&self, json: &str) -> Option<String> {
        self.message(json)
    }

    fn text(&self, text: &str) -> Option<String> {
        self.without(&self.0.all, text)
    }

    fn name(&self, name: &str) -> Option<String> {
        self.without(&self.0.distinctive, name)
    }
}

/// The literals are secrets.
impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}
