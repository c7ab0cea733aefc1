//! The metadata, and the rules that one declaration must keep.

use std::{collections::BTreeMap, time::Duration};

use mcp_extend::Payload;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::ID;

/// What a server claims that a tool does. Every member is optional.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", from = "Map<String, Value>")]
#[non_exhaustive]
#[must_use]
pub struct Action {
    /// Where the arguments may go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_metadata: Option<InputMetadata>,
    /// Where the result comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub return_metadata: Option<ReturnMetadata>,
    /// The effect in the world.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// Whether a host should ask a person before each call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requires_review: Option<bool>,
    /// How to reverse a call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo: Option<Undo>,
    /// What a call charges.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// The members that are unknown or malformed, as they came.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// A value from a vocabulary that is still open.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Term {
    /// A word, such as `external` or `personal`.
    Word(String),
    /// Any other shape, such as a list of words or a regulated class.
    Other(Value),
}

impl From<&str> for Term {
    fn from(word: &str) -> Self {
        Self::Word(word.to_owned())
    }
}

impl From<Value> for Term {
    fn from(value: Value) -> Self {
        value.as_str().map(Self::from).unwrap_or(Self::Other(value))
    }
}

/// What happens to a tool's arguments.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputMetadata {
    /// Where they may end up, such as `local`, `internal` or `external`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<Term>,
    /// The kind of data that the tool is made to accept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sensitivity: Option<Term>,
    /// Unknown members.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// What a tool's results are.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReturnMetadata {
    /// Where they come from, such as `first-party` or `open-world`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Term>,
    /// The kind of data that the tool is made to return.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sensitivity: Option<Term>,
    /// Unknown members.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// A call's effect in the world.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// None that matters.
    Benign,
    /// A real one, which an [`Undo`] may reverse.
    Consequential,
    /// One that cannot be taken back.
    Irreversible,
    /// A value that the draft does not have.
    #[serde(untagged)]
    Other(Value),
}

/// How to reverse a call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[must_use]
pub struct Undo {
    /// A tool of the same server.
    pub tool: String,
    /// For how many seconds after the call it should work. `None` is no stated limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window_sec: Option<u64>,
    /// For each of its arguments, a JSON Pointer into the call's `structuredContent`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub arguments_from: BTreeMap<String, String>,
    /// Unknown members.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Undo {
    /// Calling `tool` reverses the call.
    pub fn with_tool(tool: impl Into<String>) -> Self {
        let tool = tool.into();
        Self { tool, window_sec: None, arguments_from: BTreeMap::new(), other: Map::new() }
    }

    /// Sets the window, in whole seconds.
    pub fn within(self, window: Duration) -> Self {
        Self { window_sec: Some(window.as_secs()), ..self }
    }

    /// Takes an argument from a JSON Pointer, such as `/bookingId`.
    pub fn argument(mut self, name: impl Into<String>, pointer: impl Into<String>) -> Self {
        self.arguments_from.insert(name.into(), pointer.into());
        self
    }
}

/// The money that one call charges to the user.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// An ISO 4217 code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    /// The usual amount.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub typical: Option<f64>,
    /// The highest amount to expect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// Unknown members.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Action {
    /// An action with this outcome. [`Action::default`] claims nothing.
    pub fn new(outcome: Outcome) -> Self {
        Self { outcome: Some(outcome), ..Self::default() }
    }

    /// Sets where the arguments may go, and their kind.
    pub fn input(self, destination: impl Into<Term>, sensitivity: impl Into<Term>) -> Self {
        let (destination, sensitivity) = (Some(destination.into()), Some(sensitivity.into()));
        let input = InputMetadata { destination, sensitivity, other: Map::new() };
        Self { input_metadata: Some(input), ..self }
    }

    /// Sets where results come from, and their kind.
    pub fn returns(self, source: impl Into<Term>, sensitivity: impl Into<Term>) -> Self {
        let (source, sensitivity) = (Some(source.into()), Some(sensitivity.into()));
        let returned = ReturnMetadata { source, sensitivity, other: Map::new() };
        Self { return_metadata: Some(returned), ..self }
    }

    /// Asks hosts to have a person confirm each call.
    pub fn requires_review(self) -> Self {
        Self { requires_review: Some(true), ..self }
    }

    /// Sets how to reverse a call, whose outcome must be consequential.
    pub fn undo(self, undo: Undo) -> Self {
        Self { undo: Some(undo), ..self }
    }

    /// Sets what a call charges.
    pub fn cost(self, currency: &str, typical: f64, max: f64) -> Self {
        let (currency, typical, max) = (Some(currency.to_owned()), Some(typical), Some(max));
        Self { cost: Some(Cost { currency, typical, max, other: Map::new() }), ..self }
    }

    /// Reads a raw tool definition, as it is declared. [`Claims`](crate::Claims) says how much of
    /// that to rely on.
    pub fn of(tool: &Payload) -> Option<Self> {
        tool["annotations"].get(ID)?.decode().ok()
    }

    /// Why the undo declaration does not hold, given which tools are listed.
    pub(crate) fn undo_fault(&self, is_listed: impl Fn(&str) -> bool) -> Option<String> {
        let undo = self.undo.as_ref()?;
        if self.outcome != Some(Outcome::Consequential) {
            return Some("only a `consequential` outcome can have `undo`".into());
        }
        if !is_listed(&undo.tool) {
            return Some(format!("its undo tool {:?} is not listed", undo.tool));
        }
        let pointer = undo.arguments_from.values().find(|pointer| !is_pointer(pointer))?;
        Some(format!("{pointer:?} is not a JSON Pointer, such as `/bookingId`"))
    }

    /// Why a server may not declare this.
    pub(crate) fn fault(&self, is_listed: impl Fn(&str) -> bool) -> Option<String> {
        let malformed = MEMBERS.into_iter().find(|key| self.other.contains_key(*key));
        let malformed = malformed.map(|key| format!("`{key}` is malformed"));
        malformed.or_else(|| self.undo_fault(is_listed)).or_else(|| self.cost.as_ref()?.fault())
    }
}

impl Cost {
    fn fault(&self) -> Option<String> {
        let is_code = |code: &str| code.len() == 3 && code.bytes().all(|c| c.is_ascii_uppercase());
        let mut amounts = self.typical.into_iter().chain(self.max);
        if !self.currency.as_deref().is_none_or(is_code) {
            Some("the currency must be an ISO 4217 code, such as `USD`".into())
        } else if !(amounts.clone().is_sorted() && amounts.all(|it| it.is_finite() && it >= 0.0)) {
            Some("the cost must have 0 ≤ `typical` ≤ `max`".into())
        } else {
            None
        }
    }
}

const MEMBERS: [&str; 6] =
    ["inputMetadata", "returnMetadata", "outcome", "requiresReview", "undo", "cost"];

/// Member by member, so that a malformed `cost` cannot hide `requiresReview`.
impl From<Map<String, Value>> for Action {
    fn from(mut other: Map<String, Value>) -> Self {
        fn take<T: DeserializeOwned>(members: &mut Map<String, Value>, key: &str) -> Option<T> {
            T::deserialize(members.get(key)?).ok().inspect(|_| drop(members.remove(key)))
        }
        let [input, returned, outcome, review, undo, cost] = MEMBERS;
        Self {
            input_metadata: take(&mut other, input),
            return_metadata: take(&mut other, returned),
            outcome: take(&mut other, outcome),
            requires_review: take(&mut other, review),
            undo: take(&mut other, undo),
            cost: take(&mut other, cost),
            other,
        }
    }
}

fn is_pointer(text: &str) -> bool {
    (text.is_empty() || text.starts_with('/'))
        && text.split('~').skip(1).all(|escaped| escaped.starts_with(['0', '1']))
}
