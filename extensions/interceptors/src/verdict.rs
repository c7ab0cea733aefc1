//! What an interceptor answers.

use std::time::Duration;

use mcp_extend::{Error, Payload};
use serde::{Deserialize, Serialize};

/// Stands for a validator's own words, where it has none or they cannot be shown.
pub(crate) const REFUSED: &str = "The message was refused";

/// How one invocation ended.
#[derive(Debug, Clone)]
pub enum Verdict {
    /// A validator answered.
    Validation(Validation),
    /// A mutator answered.
    Mutation(Mutation),
    /// It failed, panicked, could not be reached, or gave an answer that is not allowed.
    Failed(Error),
    /// It was cancelled after this long.
    TimedOut(Duration),
}

/// How bad a finding is. Only an error blocks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Worth knowing.
    Info,
    /// Suspect, but allowed.
    Warn,
    /// Not allowed.
    Error,
}

/// A validator's answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Validation {
    /// Whether the payload is as it should be.
    pub valid: bool,
    /// The severity of the whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    /// What it found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Finding>,
    /// What would mend the payload. A chain applies none of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suggestions: Vec<Suggestion>,
    /// Anything else that it wants to tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub info: Option<Payload>,
}

impl Validation {
    /// Nothing is wrong.
    pub fn pass() -> Self {
        Self {
            valid: true,
            severity: None,
            messages: Vec::new(),
            suggestions: Vec::new(),
            info: None,
        }
    }

    /// The message must not go on.
    pub fn error(message: impl Into<String>) -> Self {
        Self::pass().with(Severity::Error, message)
    }

    /// Adds a finding, and raises the severity of the whole to it.
    #[must_use]
    pub fn with(mut self, severity: Severity, message: impl Into<String>) -> Self {
        self.valid &= severity == Severity::Info;
        self.severity = self.severity.max(Some(severity));
        self.messages.push(Finding { path: None, message: message.into(), severity });
        self
    }

    /// Whether an active validator stops a message with this answer.
    pub fn blocks(&self) -> bool {
        self.overall() == Some(Severity::Error)
    }

    /// An invalid payload with no severity anywhere counts as an error.
    pub(crate) fn overall(&self) -> Option<Severity> {
        let worst = self.messages.iter().map(|finding| finding.severity).max();
        match self.valid {
            true => self.severity.or(worst),
            false => self.severity.max(worst).or(Some(Severity::Error)),
        }
    }

    /// Says a refusal in each way that invokers look for one: the TypeScript SDK goes by `valid`
    /// and `severity`, and the Go SDK by `valid` and the messages.
    pub(crate) fn spelled_out(mut self) -> Self {
        if self.blocks() {
            (self.valid, self.severity) = (false, Some(Severity::Error));
            if self.errors().next().is_none() {
                self = self.with(Severity::Error, REFUSED);
            }
        }
        self
    }

    pub(crate) fn errors(&self) -> impl Iterator<Item = &str> {
        let errors = self.messages.iter().filter(|finding| finding.severity == Severity::Error);
        errors.map(|finding| finding.message.as_str())
    }
}

/// One thing that a validator found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// Where in the payload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// What is wrong, for people.
    pub message: String,
    /// How bad it is.
    pub severity: Severity,
}

/// A value that a validator would accept.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Suggestion {
    /// Where in the payload.
    pub path: String,
    /// What to put there.
    #[serde(default)]
    pub value: Payload,
}

/// A mutator's answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mutation {
    /// Whether `payload` is to replace the one that the mutator was given.
    pub modified: bool,
    /// The whole payload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Payload>,
    /// Anything else that it wants to tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub info: Option<Payload>,
}

impl Mutation {
    /// The payload stays.
    pub fn unchanged() -> Self {
        Self { modified: false, payload: None, info: None }
    }

    /// This payload takes the place of the whole.
    pub fn replace(payload: impl Into<Payload>) -> Self {
        Self { modified: true, payload: Some(payload.into()), info: None }
    }

    /// Refuses a replacement that would turn an MCP message into another, or into none.
    pub(crate) fn check(&self, original: &Payload) -> Result<(), String> {
        let replacement = match &self.payload {
            _ if !self.modified => return Ok(()),
            Some(replacement) => replacement,
            None => return Err("it says `modified`, but gives no `payload`".to_owned()),
        };
        let Some(method) = original.get("method") else { return Ok(()) };
        if replacement["method"] != *method {
            return Err("it changed `method`".to_owned());
        }
        let is_broken = |body: &&str| original[*body].is_object() != replacement[*body].is_object();
        match ["params", "result", "error"].into_iter().find(is_broken) {
            Some(body) => Err(format!("it added or removed the object `{body}`")),
            None => Ok(()),
        }
    }
}
