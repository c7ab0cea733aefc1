//! Takes secrets out of all that a server says: results, errors, notifications, and its requests
//! to the client.
//!
//! On a server or proxy it keeps them from leaving; on a client it keeps them from the model. It is
//! an extension, since it works on both chains. It is not advertised. Layers added before it, such as
//! an audit log, see only redacted results.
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
//! **It looks** at strings as their reader will, after JSON escapes; into JSON within a string, four
//! levels deep; into a `blob` that is UTF-8 text; and at the keys and numbers of the application's
//! own data. It cannot see a secret in an image, in another encoding, or split across two strings.
//! What is nested more than 128 levels deep within a string is replaced unread.
//!
//! **It leaves** what the protocol needs back unchanged: cursors, request state, ids, progress
//! tokens, the names of tools and prompts, capabilities, and the structure of content and schemas.
//! Within `structuredContent`, `data` and any member that it does not know, nothing is spared.
//!
//! On a server that is mounted in another, it sees results and streams, but not requests to the
//! client: add it to the outermost server.
//!
//! A secret is removed even where that spoils something: a URI that held one no longer resolves, a
//! number becomes a string that its schema may refuse, and a digest of the text no longer matches.

mod scrub;
mod zone;

use std::{fmt, sync::Arc};

use mcp_extend::{
    Call, Client, Error, Extension, Middleware, Next, Payload, Reply, Server, Setup, SetupError,
};
use regex::Regex;

use self::scrub::Scrubber;
use crate::common::observe::rpc_code;

const ID: &str = "mcp-extend/redact";

/// The extension. Its layers are `mcp-extend/redact#results` and `#messages`. See the [module](self).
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
    pub fn pattern(mut self, regex: impl Into<String>) -> Self {
        self.patterns.push(regex.into());
        self
    }

    /// Redacts this very text. An empty one, as from an unset variable, fails the build.
    pub fn literal(mut self, secret: impl Into<String>) -> Self {
        self.literals.push(secret.into());
        self
    }

    /// Redacts the whole value of each JSON member with this name, in any case.
    pub fn key(mut self, name: &str) -> Self {
        self.keys.push(name.to_lowercase());
        self
    }

    /// What stands in a secret's place. The default is `[redacted]`.
    pub fn replacement(mut self, text: impl Into<String>) -> Self {
        self.replacement = text.into();
        self
    }

    fn compile(self) -> Result<Arc<Scrubber>, SetupError> {
        let Self { mut patterns, literals, keys, replacement } = self;
        for literal in &literals {
            if literal.is_empty() {
                return Err("a text to redact is empty".into());
            }
            // Also as it would stand in JSON that is quoted amid other text.
            let quoted = Payload::from(literal.as_str()).to_string();
            let forms = [literal, &quoted[1..quoted.len() - 1]].map(regex::escape);
            patterns.push(forms.join("|"));
        }
        patterns.extend(keys.iter().map(|key| {
            format!(r#"(?i)"{}"\s*:\s*"(?<secret>(?:[^"\\]|\\.)*)"#, regex::escape(key))
        }));
        if patterns.is_empty() {
            return Err("there is nothing to redact; give a pattern, a literal or a key".into());
        }
        let patterns =
            patterns.iter().map(|pattern| Regex::new(pattern)).collect::<Result<_, _>>()?;
        Ok(Arc::new(Scrubber { patterns, keys, replacement }))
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
        let scrubber = self.compile()?;
        setup
            .receiving("results", Results(scrubber.clone()))
            .sending("messages", Messages(scrubber));
        Ok(())
    }
}

impl Extension<Client> for Redact {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        let scrubber = self.compile()?;
        setup
            .sending("results", Results(scrubber.clone()))
            .receiving("messages", Messages(scrubber));
        Ok(())
    }
}

/// Stands around what the client sends, for the answers.
struct Results(Arc<Scrubber>);

impl Middleware for Results {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        // The sending chain of a mounted server does not run.
        if call.is_mounted() {
            let scrubber = self.0.clone();
            call.on_message(move |mut message, stream| {
                let scrubbed = scrubber.message(message.params());
                async move {
                    if let Some(params) = scrubbed? {
                        *message.params_mut() = params;
                    }
                    stream.send(message).await
                }
            });
        }
        let stays_here = call.is_outgoing();
        match next.run(call).await {
            Ok(reply) => Ok(self.0.message(&reply)?.map_or(reply, Reply::from)),
            Err(mut error) => Err(match self.0.message(error.payload_mut())? {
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
struct Messages(Arc<Scrubber>);

impl Middleware for Messages {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        if let Some(params) = self.0.message(call.params())? {
            *call.params_mut() = params;
        }
        next.run(call).await
    }
}
