//! Event types, and their occurrences.

use std::{borrow::Cow, fmt, marker::PhantomData};

use chrono::{DateTime, SubsecRound, Utc};
use mcp_extend::{Error, Payload};
use serde::{Deserialize, Serialize};

/// The name of an event type with the types of its subscription arguments `A` and its data `D`,
/// declared once for the server and its clients.
///
/// `()` stands for no arguments, and [`Payload`] for any object.
pub struct EventType<A = Payload, D = Payload> {
    name: Cow<'static, str>,
    types: PhantomData<fn(A) -> D>,
}

impl<A, D> EventType<A, D> {
    /// An event type for a `const`.
    pub const fn new(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), types: PhantomData }
    }

    /// An event type whose name is known only at run time.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Cow::Owned(name.into()), types: PhantomData }
    }

    /// The name on the wire.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl<A, D> fmt::Debug for EventType<A, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EventType").field(&self.name).finish()
    }
}

/// How events reach a client.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Mode {
    /// The client asks, with `events/poll`.
    Poll,
    /// The client holds `events/stream` open.
    Push,
    /// The server posts to a URL that the client gave to `events/subscribe`.
    Webhook,
    /// A mode of some later revision.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An event type, as `events/list` describes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Descriptor {
    /// What to subscribe to.
    pub name: String,
    /// When it occurs.
    #[serde(default)]
    pub description: String,
    /// The modes on offer.
    pub delivery: Vec<Mode>,
    /// The JSON Schema of a subscription's arguments.
    #[serde(default)]
    pub input_schema: Payload,
    /// The JSON Schema of an occurrence's data.
    #[serde(default)]
    pub payload_schema: Payload,
    /// Metadata.
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<Payload>,
}

/// One thing that happened. Its data comes from outside: it is untrusted, and authorizes nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Occurrence<D = Payload> {
    /// Tells a repeat from a new event, within one subscription.
    pub event_id: String,
    /// The event type.
    pub name: String,
    /// When it happened.
    pub timestamp: DateTime<Utc>,
    /// What happened.
    pub data: D,
    /// Where a subscription resumes after this delivery. A poll has it on its result instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    /// Metadata.
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<Payload>,
}

impl<D> Occurrence<D> {
    /// An event that happens now, with a random id.
    pub fn new<A>(of: &EventType<A, D>, data: D) -> Self {
        Self {
            event_id: format!("evt_{}", crate::random_token()),
            name: of.name().to_owned(),
            timestamp: Utc::now().trunc_subsecs(3),
            data,
            cursor: None,
            meta: None,
        }
    }

    /// Uses the source's own id, which makes it safe to publish the event again.
    #[must_use]
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        self.event_id = id.into();
        self
    }

    /// Says when it happened.
    #[must_use]
    pub fn at(mut self, timestamp: impl Into<DateTime<Utc>>) -> Self {
        self.timestamp = timestamp.into();
        self
    }

    pub(crate) fn try_map<T>(
        self,
        convert: impl FnOnce(D) -> Result<T, Error>,
    ) -> Result<Occurrence<T>, Error> {
        let Self { event_id, name, timestamp, data, cursor, meta } = self;
        Ok(Occurrence { event_id, name, timestamp, data: convert(data)?, cursor, meta })
    }
}
