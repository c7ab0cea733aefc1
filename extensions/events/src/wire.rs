//! The methods and messages of SEP-3415, for middleware and for calls made by hand.
//!
//! Wherever there is a cursor, an absent one reads as `null`.

use chrono::{DateTime, Utc};
use mcp_extend::{
    Context, ListenKey, Payload, Request, Revision, Role, Rules, Setup,
    model::PaginatedRequestParams,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Descriptor, Mode, Occurrence, Secret};

/// Error codes. SEP-3415 calls their numbers provisional.
pub mod code {
    /// No such event type or subscription.
    pub const NOT_FOUND: i32 = -32023;
    /// The caller may not have these events.
    pub const FORBIDDEN: i32 = -32024;
    /// The limit that `data.limit` names was reached.
    pub const RESOURCE_EXHAUSTED: i32 = -32025;
    /// What `data.feature` names is not on offer, or has changed.
    pub const UNSUPPORTED: i32 = -32026;
    /// The webhook's endpoint did not consent, for the [`Failure`](super::Failure) in `data.reason`.
    pub const CALLBACK_ENDPOINT: i32 = -32027;
}

/// The header that names the subscription on each webhook request.
pub const SUBSCRIPTION_ID_HEADER: &str = "x-mcp-subscription-id";

/// The most bytes in a webhook's body.
pub const MAX_BODY: usize = 256 << 10;

mcp_extend::declare_methods! { Request:
    List = "events/list", PaginatedRequestParams => ListResult;
    Poll = "events/poll", PollParams => PollResult;
    Stream = "events/stream", StreamParams => ();
    Subscribe = "events/subscribe", SubscribeParams => SubscribeResult;
    Unsubscribe = "events/unsubscribe", UnsubscribeParams => ();
}

mcp_extend::declare_methods! { Notification:
    Active = "notifications/events/active", ActiveParams;
    Event = "notifications/events/event", Occurrence;
    Heartbeat = "notifications/events/heartbeat", HeartbeatParams;
    Trouble = "notifications/events/error", ErrorParams;
    Terminated = "notifications/events/terminated", ErrorParams;
    ListChanged = "notifications/events/list_changed", ();
}

/// What both sides tell the library about these methods.
pub(crate) fn declare_contracts<R: Role>(
    setup: &mut Setup<R>,
    schema_of: impl Fn(&Context) -> Option<Payload> + Send + Sync + 'static,
) {
    let routed = Rules::new().name_header("name").param_headers(schema_of);
    setup
        .revisions(Revision::V2026_07_28..)
        .listen_key(ListenKey::flag::<ListChanged>("eventsListChanged"))
        .rules(Poll::METHOD, routed.clone())
        .rules(Stream::METHOD, routed.clone().long_lived())
        .rules(Subscribe::METHOD, routed.clone())
        .rules(Unsubscribe::METHOD, routed);
}

/// A page of event types.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListResult {
    /// The event types.
    pub events: Vec<Descriptor>,
    /// Where the next page starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

/// Asks for the events after a cursor.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PollParams {
    /// The event type.
    pub name: String,
    /// What its input schema asks for.
    #[serde(default = "Payload::object")]
    pub arguments: Payload,
    /// Where to resume; `None` is now.
    pub cursor: Option<String>,
    /// Replays nothing older.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age_ms: Option<u64>,
    /// The most events in the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_events: Option<std::num::NonZeroUsize>,
}

/// The events after a cursor.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PollResult<E = Occurrence> {
    /// The events, in order.
    pub events: Vec<E>,
    /// What to send next time; `None` where there is no replay.
    pub cursor: Option<String>,
    /// Events may have been skipped.
    #[serde(default)]
    pub truncated: bool,
    /// Poll again at once.
    #[serde(default)]
    pub has_more: bool,
    /// How long to wait otherwise.
    #[serde(default)]
    pub next_poll_ms: u64,
}

/// Opens a stream.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StreamParams {
    /// The event type.
    pub name: String,
    /// What its input schema asks for.
    #[serde(default = "Payload::object")]
    pub arguments: Payload,
    /// Where to resume; `None` is now.
    pub cursor: Option<String>,
    /// Replays nothing older.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age_ms: Option<u64>,
    /// The heartbeat that the client would like.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heartbeat_ms: Option<u64>,
}

/// Confirms a stream, first and after each gap.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ActiveParams {
    /// Where delivery starts.
    pub cursor: Option<String>,
    /// Events may have been skipped.
    #[serde(default)]
    pub truncated: bool,
    /// The longest that the stream stays silent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heartbeat_ms: Option<u64>,
}

/// Says that a quiet stream is alive.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HeartbeatParams {
    /// How far the server has looked.
    pub cursor: Option<String>,
}

/// A failure on a stream.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ErrorParams {
    /// A JSON-RPC error object.
    pub error: Payload,
}

/// Creates or refreshes a webhook subscription.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SubscribeParams {
    /// The event type.
    pub name: String,
    /// What its input schema asks for.
    #[serde(default = "Payload::object")]
    pub arguments: Payload,
    /// Where the events go.
    pub delivery: Delivery,
    /// Where to resume, unless the subscription is live; `None` is now.
    pub cursor: Option<String>,
    /// Replays nothing older.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age_ms: Option<u64>,
    /// The lifetime that the client would like.
    #[serde(default, skip_serializing_if = "Ttl::is_default")]
    pub ttl_ms: Ttl,
}

/// A webhook's endpoint.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Delivery {
    /// Always [`Mode::Webhook`].
    pub mode: Mode,
    /// An `https` URL.
    pub url: String,
    /// What deliveries are signed with.
    pub secret: Secret,
}

/// The three states of `ttlMs`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Ttl {
    /// Absent: the server chooses.
    #[default]
    Default,
    /// A number.
    Millis(u64),
    /// `null`: no expiry.
    Unlimited,
}

impl Ttl {
    fn is_default(&self) -> bool {
        *self == Self::Default
    }
}

impl Serialize for Ttl {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Millis(millis) => serializer.serialize_u64(*millis),
            Self::Default | Self::Unlimited => serializer.serialize_none(),
        }
    }
}

impl<'de> Deserialize<'de> for Ttl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // No number is refused: the server clamps it.
        let millis = Option::<f64>::deserialize(deserializer)?;
        Ok(millis.map_or(Self::Unlimited, |millis| Self::Millis(millis as u64)))
    }
}

/// A granted webhook subscription.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SubscribeResult {
    /// Names it in [`SUBSCRIPTION_ID_HEADER`]. It grants nothing.
    pub id: String,
    /// When it expires; `None` is never.
    pub refresh_before: Option<DateTime<Utc>>,
    /// All up to here was acknowledged or abandoned.
    pub cursor: Option<String>,
    /// Events may have been skipped.
    #[serde(default)]
    pub truncated: bool,
    /// On a refresh, how delivery has gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery_status: Option<DeliveryStatus>,
}

/// How a webhook's deliveries have gone.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeliveryStatus {
    /// `false` if delivery was suspended until this refresh.
    pub active: bool,
    /// The last success.
    pub last_delivery_at: Option<DateTime<Utc>>,
    /// Why the last attempt failed, if it did.
    pub last_error: Option<Failure>,
    /// Since when all attempts have failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_since: Option<DateTime<Utc>>,
    /// Deliveries are being delayed on purpose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttled: Option<bool>,
    /// For about how long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
}

/// All that a caller learns of why an endpoint failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// It could not be reached, or may not be.
    ConnectionRefused,
    /// It did not answer in time.
    Timeout,
    /// The TLS handshake failed.
    TlsError,
    /// It refused the request, or redirected it.
    #[serde(rename = "http_4xx")]
    Http4xx,
    /// It failed.
    #[serde(rename = "http_5xx")]
    Http5xx,
    /// It did not echo the challenge.
    ChallengeFailed,
}

/// Ends a webhook subscription.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UnsubscribeParams {
    /// The event type.
    pub name: String,
    /// The arguments that it was made with.
    #[serde(default = "Payload::object")]
    pub arguments: Payload,
    /// Where its events go.
    pub delivery: Target,
}

/// A webhook's endpoint, without its secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Target {
    /// The URL.
    pub url: String,
}
