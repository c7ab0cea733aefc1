//! The two methods, and what an interceptor declares and is given.

use chrono::{SecondsFormat, Utc};
use mcp_extend::{Caller, Context, Payload, Request};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// `interceptors/list`
#[derive(Debug)]
pub enum List {}

impl Request for List {
    const METHOD: &'static str = "interceptors/list";
    type Params = ListParams;
    type Result = ListResult;
}

/// `interceptor/invoke`. Its result is a [`Validation`](crate::Validation) or a
/// [`Mutation`](crate::Mutation), according to the interceptor's [`Type`].
#[derive(Debug)]
pub enum Invoke {}

impl Request for Invoke {
    const METHOD: &'static str = "interceptor/invoke";
    type Params = Invocation;
    type Result = Payload;
}

/// The params of [`List`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ListParams {
    /// Lists only the interceptors that hook this event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
}

/// The result of [`List`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ListResult {
    /// All of them: there is no paging.
    pub interceptors: Vec<Descriptor>,
}

/// What an interceptor can do, and how its author would have it run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Descriptor {
    /// Unique on its host.
    pub name: String,
    /// Its semantic version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// What it does, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Whether it judges or changes.
    pub r#type: Type,
    /// When it runs.
    #[serde(deserialize_with = "hooks")]
    pub hooks: Vec<Hook>,
    /// Whether it has any effect.
    #[serde(default)]
    pub mode: Mode,
    /// Whether a message goes on when the interceptor fails or times out.
    #[serde(default)]
    pub fail_open: bool,
    /// Where it stands among the mutators.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_hint: Option<Priority>,
    /// The protocol versions that it was written for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compat: Option<Compat>,
    /// The JSON Schema of its [`config`](Invocation::config).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_schema: Option<Value>,
}

impl Descriptor {
    /// Whether it runs for `event` in `phase`.
    pub fn hooks(&self, event: &str, phase: Phase) -> bool {
        self.hooks.iter().any(|hook| hook.phase == phase && hook.covers(event))
    }
}

/// The Go SDK has a third phase, which stands for the other two.
fn hooks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Hook>, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "lowercase")]
    enum Phases {
        Request,
        Response,
        Both,
    }

    #[derive(Deserialize)]
    struct Declared {
        events: Vec<String>,
        phase: Phases,
    }

    let mut hooks = Vec::new();
    for Declared { events, phase } in Vec::deserialize(deserializer)? {
        if matches!(phase, Phases::Request | Phases::Both) {
            hooks.push(Hook::new(Phase::Request, &events));
        }
        if matches!(phase, Phases::Response | Phases::Both) {
            hooks.push(Hook::new(Phase::Response, events));
        }
    }
    Ok(hooks)
}

/// What kind of interceptor it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    /// It judges a payload.
    Validation,
    /// It replaces a payload.
    Mutation,
    /// A type from elsewhere, which chains pass over. A `sink` runs, in audit mode.
    #[serde(untagged)]
    Other(String),
}

/// Some events, in one phase.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Hook {
    /// Names such as `tools/call`. A final `*` matches any rest, as in `tools/*` and `*`.
    pub events: Vec<String>,
    /// The phase.
    pub phase: Phase,
}

impl Hook {
    /// These events, in `phase`.
    pub fn new(phase: Phase, events: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { events: events.into_iter().map(Into::into).collect(), phase }
    }

    pub(crate) fn covers(&self, event: &str) -> bool {
        self.events.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => event.starts_with(prefix),
            None => pattern == event,
        })
    }
}

/// Whether an operation is starting or ending.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// It is starting.
    Request,
    /// It has its answer.
    Response,
}

impl Phase {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Response => "response",
        }
    }
}

/// Whether an interceptor has any effect.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// It blocks, or changes.
    #[default]
    #[serde(alias = "enforce", alias = "")]
    Active,
    /// What it would have done is only logged and reported.
    Audit,
}

/// A mutator's place. The lowest runs first, and the default is 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "a 32-bit integer, or `request` and `response` with one each")]
pub enum Priority {
    /// The same in both phases.
    Both(i32),
    /// One for each phase.
    Each {
        /// In the request phase.
        #[serde(default)]
        request: i32,
        /// In the response phase.
        #[serde(default)]
        response: i32,
    },
}

impl Priority {
    pub(crate) fn of(self, phase: Phase) -> i32 {
        match (self, phase) {
            (Self::Both(priority), _)
            | (Self::Each { request: priority, .. }, Phase::Request)
            | (Self::Each { response: priority, .. }, Phase::Response) => priority,
        }
    }
}

impl From<i32> for Priority {
    fn from(priority: i32) -> Self {
        Self::Both(priority)
    }
}

/// A range of protocol versions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Compat {
    /// The oldest.
    pub min_protocol: String,
    /// The newest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_protocol: Option<String>,
}

/// What an interceptor is given: the params of [`Invoke`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Invocation {
    /// The interceptor.
    pub name: String,
    /// The event, such as `tools/call`.
    pub event: String,
    /// The phase.
    pub phase: Phase,
    /// For an MCP message, `{method, params}`, `{method, result}` or `{method, error}`, in whichever
    /// [`Shape`](crate::Shape) the invoker sent it.
    pub payload: Payload,
    /// The invoker's settings, which fit the interceptor's schema if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<Value>,
    /// After this long the interceptor is dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// What the invoker says of the operation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<InvocationContext>,
    /// Who this process has authenticated: for a hosted interceptor the invoker, and for a local
    /// one the sender of the message. It never crosses the wire.
    #[serde(skip)]
    pub caller: Option<Caller>,
}

impl Invocation {
    /// An invocation with no configuration, timeout or context.
    pub fn new(name: &str, event: &str, phase: Phase, payload: impl Into<Payload>) -> Self {
        Self {
            name: name.to_owned(),
            event: event.to_owned(),
            phase,
            payload: payload.into(),
            config: None,
            timeout_ms: None,
            context: None,
            caller: None,
        }
    }
}

/// What an invoker says of an operation. A host cannot check any of it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InvocationContext {
    /// On whose behalf the operation is said to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<Principal>,
    /// The trace that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    /// The span that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub span_id: Option<String>,
    /// When it happened, in ISO 8601. It is empty if the invoker did not say.
    #[serde(default)]
    pub timestamp: String,
    /// The session that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
}

impl InvocationContext {
    /// A context with only the present time.
    pub fn now() -> Self {
        let timestamp = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
        Self { principal: None, trace_id: None, span_id: None, timestamp, session_id: None }
    }

    pub(crate) fn of(cx: &Context) -> Self {
        let traceparent = cx.meta()["traceparent"].as_str().unwrap_or_default();
        let mut ids = traceparent.split('-').skip(1).map(String::from);
        let principal = cx.caller().map(|caller| Principal {
            r#type: "user".to_owned(),
            id: Some(caller.id().to_owned()),
            claims: None,
        });
        Self { principal, trace_id: ids.next(), span_id: ids.next(), ..Self::now() }
    }
}

/// An identity, as an invoker claims it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Principal {
    /// `user`, `service` or `anonymous`.
    pub r#type: String,
    /// Its id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// More about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claims: Option<Payload>,
}
