//! Takes secrets out of all that a server says: results, errors, notifications, and its requests
//! to the client.
//!
//! On a server or proxy it keeps them from leaving; on a client it keeps them from the model. It is
//! an extension, since it works on both chains. It is not advertised. Layers added before it see
//! only redacted results, and an audit log on the same side is redacted wherever it stands, as are
//! the names and ids in spans and metrics.
//!
//! ```
//! use mcp_extend::Server;
//! use mcp_extend_middleware::redact::Redact;
//!
//! let redact = Redact::new()
//!     .pattern(r"sk-[A-Za-z0-9]{20,}")
//!     .pattern(r"Bearer (?<secret>\S+)")
//!     .literal("correct horse battery staple")
//!     .key("password");
//! Server::builder("files", "1.0").extension(redact).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! **It looks** at every string, key and number, through any nesting of these:
//!
//! | Encoding | Forms |
//! | --- | --- |
//! | Escapes | Those of JSON, `\x2f`, `\057`, `\u{2f}`, `%2F`, `&amp;`, `&#47;`, quoted-printable, a shell's `\$`, a `\` that continues a line, doubled quotes and a terminal's colours |
//! | Character sets | UTF-8, UTF-16, UTF-32 and Latin-1, with either line ending |
//! | Base64 | Standard or URL-safe, padded or not, wrapped or not; in a `blob`, an image, a list of lines, or amid text such as a diff or a numbered listing |
//! | Bytes as numbers | Text in hex, with nothing but line breaks between its digits; a list such as `[115, 107]`, in which a pattern counts only if it starts with a fixed text |
//! | Compression | gzip, zlib and zip, within base64 or a list of bytes |
//! | JSON in text | Whole, in lines, amid prose or cut short; also as Python or JavaScript prints it |
//!
//! It also reads the text of a message's content blocks as one, for a secret that is split over them.
//!
//! Only the secret is replaced, and base64 that held one is encoded anew. A compressed file that holds
//! one is replaced whole, as is each line of base64 that is an item of an array. So is a string with more than 16 encodings inside one another, with more
//! than 200,000 secrets, or that unpacks to more than 100 times the size of its message or 256 MiB.
//! What is encrypted, drawn in pixels or compressed in another way is not text that it can read.
//!
//! **The protocol's own** ids, cursors, request state, names of tools and prompts, capabilities and
//! schema structure must come back unchanged. They lose only a secret that cannot be there by chance:
//! a match of a pattern that starts with a fixed text, such as `sk-`, or a literal of six bytes or
//! more that is not a plain word. Within `structuredContent`, `data` and any member that it does not
//! know, nothing is spared.
//!
//! A secret is removed even where that spoils something: a URI that held one no longer resolves, a
//! number becomes a string that its schema may refuse, and a digest of the text no longer matches.

mod base64;
mod blocks;
mod compressed;
mod edit;
mod entries;
mod keys;
mod mapping;
mod numerals;
mod pairs;
mod pattern;
mod redactor;
mod search;
mod secrets;
mod values;
mod walk;
mod wrapped;
mod zone;

use std::{fmt, sync::Arc};

use mcp_extend::{
    Call, Client, Error, Extension, Layer, Middleware, Next, Reply, Role, Server, Setup, SetupError,
};

pub use self::redactor::Redactor;
use crate::common::{heavy::Payer, observe::rpc_code, redaction::Redaction};

const ID: &str = "mcp-extend/redact";

/// The extension. Its layers are `mcp-extend/redact#results`, `#messages` and, on both chains,
/// `#rules`. See the [module](self).
#[derive(Clone)]
#[must_use]
pub struct Redact {
    patterns: Vec<String>,
    literals: Vec<String>,
    keys: Vec<String>,
    replacement: String,
}

impl Redact {
    /// Redacts nothing yet. Left so, it fails the build.
    pub fn new() -> Self {
        Self {
            patterns: Vec::new(),
            literals: Vec::new(),
            keys: Vec::new(),
            replacement: "[redacted]".to_owned(),
        }
    }

    /// Redacts what a [regular expression](regex#syntax) matches, or only its group `secret` if it
    /// has one. A malformed one fails the build.
    ///
    /// A token of a fixed prefix and 12 or more further bytes is also found where it is wrapped, at
    /// 40 columns or more. If its first line is a match by itself, only that is taken.
    pub fn pattern(mut self, regex: impl Into<String>) -> Self {
        self.patterns.push(regex.into());
        self
    }

    /// Redacts this very text, without the space around it, and each long line of it. It is also found
    /// where it is wrapped over lines. An empty one, as from an unset variable, fails the build.
    pub fn literal(mut self, secret: impl Into<String>) -> Self {
        self.literals.push(secret.into());
        self
    }

    /// Redacts the whole value of each key whose name is this one or ends in it, in any case and with
    /// or without `_`, `-`, `.` and spaces. So `password` covers `DB_PASSWORD` and `dbPassword`, and
    /// `api_key` covers `X-Api-Key`. A name of under six letters must be a word of its own there, so `key`
    /// spares `monkey`. `token` spares `progressToken` and the usual cursors: `pageToken`, `nextToken`
    /// and `continuationToken`.
    ///
    /// | A key is | As in |
    /// | --- | --- |
    /// | A JSON member | `{"name": value}` |
    /// | Assigned to | `name=value` or `name: value`, in a `.env`, YAML, TOML or INI file, a header, a URL, a program or a log |
    /// | An element | `<name>value</name>` |
    /// | An argument | `--name value`, `ENV name value` |
    /// | Half of a pair | `{"name": "DB_PASSWORD", "value": …}` and the same in YAML or XML, with up to three members between the two; `("name", "value")` |
    pub fn key(mut self, name: &str) -> Self {
        self.keys.push(name.to_owned());
        self
    }

    /// What stands in a secret's place. The default is `[redacted]`.
    pub fn replacement(mut self, text: impl Into<String>) -> Self {
        self.replacement = text.into();
        self
    }

    /// The rules alone, for text that passes no chain. It fails where the build would.
    pub fn redactor(&self) -> Result<Redactor, SetupError> {
        let patterns: Vec<_> = self.patterns.iter().map(String::as_str).collect();
        // A secret that was read from a file may have that file's BOM and last line break.
        let is_padding = |character: char| character.is_whitespace() || character == '\u{feff}';
        let literals: Vec<_> = self.literals.iter().map(|it| it.trim_matches(is_padding)).collect();
        if literals.contains(&"") || self.keys.iter().any(String::is_empty) {
            return Err("a text or key to redact is empty".into());
        }
        if patterns.is_empty() && literals.is_empty() && self.keys.is_empty() {
            return Err("there is nothing to redact; give a pattern, a literal or a key".into());
        }
        Redactor::new(&patterns, &literals, &self.keys, &self.replacement)
    }

    /// Gives every call the rules, before any layer that could write it to an audit log.
    fn share_rules<R: Role>(&self, setup: &mut Setup<R>) -> Result<Redaction, SetupError> {
        let redaction = Redaction(Some(Arc::new(self.redactor()?)));
        let shared = redaction.clone();
        let layer = Layer::new(move |mut call: Call, next: Next| {
            call.extensions_mut().insert(shared.clone());
            next.run(call)
        });
        setup.receiving("rules", layer.clone().first()).sending("rules", layer.first());
        Ok(redaction)
    }
}

impl Default for Redact {
    fn default() -> Self {
        Self::new()
    }
}

/// The literals are secrets.
impl fmt::Debug for Redact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redact").field("keys", &self.keys).finish_non_exhaustive()
    }
}

impl Extension<Server> for Redact {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        let redaction = self.share_rules(setup)?;
        setup
            .receiving("results", Results(redaction.clone()))
            .sending("messages", Messages(redaction));
        Ok(())
    }
}

impl Extension<Client> for Redact {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        let redaction = self.share_rules(setup)?;
        setup
            .sending("results", Results(redaction.clone()))
            .receiving("messages", Messages(redaction));
        Ok(())
    }
}

/// Stands around what the client sends, for the answers.
struct Results(Redaction);

impl Middleware for Results {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        let (stays_here, payer) = (call.is_outgoing(), Payer::of(&call));
        match next.run(call).await {
            Ok(reply) => Ok(self.0.payload(&reply, payer).await?.map_or(reply, Reply::from)),
            Err(mut error) => Err(match self.0.payload(error.payload(), payer).await? {
                None => error,
                Some(object) if !stays_here || rpc_code(&error).is_some() => {
                    *error.payload_mut() = object;
                    error
                }
                // A local error keeps its text as its source too, which the host could print.
                Some(object) => {
                    Error::local(error.kind(), &*object["message"].as_str().unwrap_or_default())
                }
            }),
        }
    }
}

/// Stands around what the server sends, streamed or not.
struct Messages(Redaction);

impl Middleware for Messages {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        if let Some(params) = self.0.payload(call.params(), Payer::of(&call)).await? {
            *call.params_mut() = params;
        }
        next.run(call).await
    }
}
