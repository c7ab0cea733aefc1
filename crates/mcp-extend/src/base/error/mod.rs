mod status;

use std::{borrow::Cow, fmt, sync::Arc};

use tracing::Span;

use crate::base::{Payload, Reason};

/// Any error, boxed.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// JSON-RPC error codes.
pub mod code {
    /// The bytes are not JSON.
    pub const PARSE_ERROR: i32 = -32700;
    /// The JSON is not a JSON-RPC message, or is past a limit.
    pub const INVALID_REQUEST: i32 = -32600;
    /// Nothing handles the method.
    pub const METHOD_NOT_FOUND: i32 = -32601;
    /// The params do not fit the method.
    pub const INVALID_PARAMS: i32 = -32602;
    /// The receiver failed.
    pub const INTERNAL_ERROR: i32 = -32603;
    /// No such resource. Peers on 2026-07-28 get [`INVALID_PARAMS`] in its place.
    pub const RESOURCE_NOT_FOUND: i32 = -32002;
    /// The user must open a URL first. Only 2025-11-25 has it: a peer on 2026-07-28 is asked for that
    /// input instead, and an older one gets [`INTERNAL_ERROR`].
    pub const URL_ELICITATION_REQUIRED: i32 = -32042;
    /// An `Mcp-*` header is missing or contradicts the body.
    pub const HEADER_MISMATCH: i32 = -32020;
    /// The client did not declare a capability that the request needs.
    pub const MISSING_CAPABILITY: i32 = -32021;
    /// The server does not speak the requested protocol version.
    pub const UNSUPPORTED_VERSION: i32 = -32022;
    /// The receiver has too much to do. MCP has no code for this, so ours is outside its range.
    pub const OVERLOADED: i32 = -31429;
    /// The request has no credentials that the server accepts. The code is ours.
    pub const UNAUTHENTICATED: i32 = -31401;
    /// The caller lacks some of the scopes in `data.requiredScopes`. The code is ours.
    pub const INSUFFICIENT_SCOPE: i32 = -31403;
}

/// Where an [`Error`] comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Made here, for the peer to read.
    Rpc,
    /// The peer answered with it.
    Peer,
    /// A handler needs [input](crate::Context::input). Layers get it as an `input_required` reply.
    InputRequired,
    /// A fault of local code.
    Internal,
    /// The protocol does not allow this message here, so it was not sent.
    NotAllowed,
    /// A payload does not fit its type, or the peer's answer breaks the protocol.
    Invalid,
    /// The message could not be carried.
    Transport,
    /// The server wants credentials, or better ones.
    Unauthorized,
    /// The call ended early. A closed connection is [`Reason::Disconnected`].
    Cancelled(Reason),
}

/// Why a call failed: a JSON-RPC error, or a local failure.
///
/// Only [`Rpc`](ErrorKind::Rpc) and [`Peer`](ErrorKind::Peer) errors are sent as they are, and
/// of a cancellation its reason. Any other is logged, and the peer reads "Internal error".
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    object: Payload,
    is_disclosed: bool,
    /// What the peer reads of a local failure, in place of "Internal error".
    summary: Option<&'static str>,
    /// An upstream server gave it for this very call, so it goes out unchanged.
    is_carried: bool,
    /// The HTTP status of the peer's response.
    status: Option<http::StatusCode>,
    /// The HTTP status that our own response is to have.
    response_status: Option<http::StatusCode>,
    challenge: Option<http::HeaderValue>,
    refusal: Option<Refusal>,
    /// The method that the provider which returned this error does not serve.
    declined: Option<Box<str>>,
    /// Where it left the handler or layer that made it, so that it is logged there.
    span: Option<Span>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// Who refused a call, and why. See [`Error::refused_by`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The layer, such as `access`.
    pub layer: String,
    /// The rule or limit within that layer.
    pub rule: String,
}

impl Error {
    /// An error for the peer. An extension's own codes belong outside -32768..=-32000.
    pub fn new(code: i32, message: impl AsRef<str>) -> Self {
        let object = Payload::object().with("code", i64::from(code));
        Self::from_parts(ErrorKind::Rpc, object.with("message", message.as_ref()))
    }

    /// The params do not fit the method.
    pub fn invalid_params(message: impl AsRef<str>) -> Self {
        Self::new(code::INVALID_PARAMS, message)
    }

    /// Nothing handles `method`.
    pub fn method_not_found(method: &str) -> Self {
        Self::new(code::METHOD_NOT_FOUND, format!("Method not found: {method}")).declining(method)
    }

    /// There is no resource at `uri`.
    pub fn resource_not_found(uri: &str) -> Self {
        Self::new(code::RESOURCE_NOT_FOUND, format!("Resource not found: {uri}"))
            .with_data(Payload::object().with("uri", uri))
    }

    /// The client lacks `required`, which has the shape of its capabilities.
    pub fn missing_capability(required: impl Into<Payload>) -> Self {
        let required = required.into();
        Self::new(code::MISSING_CAPABILITY, format!("Missing client capability: {required}"))
            .with_data(Payload::object().with("requiredCapabilities", required))
    }

    /// A fault whose details stay in the log.
    pub fn internal(source: impl Into<BoxError>) -> Self {
        Self::local(ErrorKind::Internal, source)
    }

    /// A local failure of the given kind.
    pub fn local(kind: ErrorKind, source: impl Into<BoxError>) -> Self {
        let source = source.into();
        let mut error = Self::new(code::INTERNAL_ERROR, source.to_string());
        error.0.kind = kind;
        error.0.source = Some(source.into());
        error
    }

    /// Sets the error's `data`.
    #[must_use]
    pub fn with_data(mut self, data: impl Into<Payload>) -> Self {
        self.0.object.set("data", data);
        self
    }

    /// Lets the peer read this local failure's message, in place of "Internal error".
    #[must_use]
    pub fn disclosed(mut self) -> Self {
        self.0.is_disclosed = true;
        self
    }

    /// Marks the error as a guard's refusal of a well-formed call, so that an audit log can name the
    /// layer and the rule. The mark is never sent to the peer.
    #[must_use]
    pub fn refused_by(mut self, layer: impl Into<String>, rule: impl Into<String>) -> Self {
        self.0.refusal = Some(Refusal { layer: layer.into(), rule: rule.into() });
        self
    }

    /// The guard that refused the call, if [one said so](Self::refused_by).
    pub fn refusal(&self) -> Option<&Refusal> {
        self.0.refusal.as_ref()
    }

    /// Where the error comes from.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The JSON-RPC code. A local failure has [`code::INTERNAL_ERROR`].
    pub fn code(&self) -> i32 {
        let code = self.0.object["code"].as_i64();
        code.and_then(|code| code.try_into().ok()).unwrap_or(code::INTERNAL_ERROR)
    }

    /// The error's text.
    pub fn message(&self) -> Cow<'_, str> {
        self.0.object["message"].as_str().unwrap_or_default()
    }

    /// The error's `data`.
    pub fn data(&self) -> Option<&Payload> {
        self.0.object.get("data")
    }

    /// The whole JSON-RPC error object.
    pub fn payload(&self) -> &Payload {
        &self.0.object
    }

    /// The whole JSON-RPC error object, for editing.
    pub fn payload_mut(&mut self) -> &mut Payload {
        &mut self.0.object
    }

    /// The HTTP status that a server refused our request with, or that this error
    /// [gives our own response](Self::with_http_status).
    pub fn http_status(&self) -> Option<http::StatusCode> {
        self.0.status.or_else(|| self.response_status())
    }

    /// The JSON-RPC error object that a peer may read. A local failure is logged and masked.
    pub fn into_wire(self) -> Payload {
        self.into_wire_with(|error| tracing::error!(?error, "a call failed"))
    }

    /// [`into_wire`](Self::into_wire), where `log` knows more about the call.
    pub(crate) fn into_wire_with(self, log: impl FnOnce(&Self)) -> Payload {
        let masked = match self.0.kind {
            _ if self.is_public() && is_error_object(&self.0.object) => return self.0.object,
            _ if self.0.summary.is_some() => {
                log(&self);
                Self::new(code::INTERNAL_ERROR, self.0.summary.unwrap_or_default())
            }
            ErrorKind::Cancelled(reason @ Reason::Displaced) => {
                Self::new(code::OVERLOADED, format!("Ended early: {reason}"))
            }
            ErrorKind::Cancelled(reason @ Reason::Expired) => {
                Self::unauthenticated(format!("Ended early: {reason}"))
            }
            ErrorKind::Cancelled(reason) => {
                Self::new(code::INTERNAL_ERROR, format!("Ended early: {reason}"))
            }
            _ => {
                let _entered = self.0.span.as_ref().map(Span::enter);
                log(&self);
                Self::new(code::INTERNAL_ERROR, "Internal error")
            }
        };
        masked.0.object
    }

    fn is_public(&self) -> bool {
        self.0.is_disclosed || matches!(self.0.kind, ErrorKind::Rpc | ErrorKind::Peer)
    }

    /// Remembers the current span for the log, unless one further in is known.
    pub(crate) fn in_current_span(mut self) -> Self {
        if !self.is_public() {
            self.0.span.get_or_insert_with(Span::current);
        }
        self
    }

    /// Marks a -32601 as meaning that `method` is not served here, so that the next provider is asked.
    pub(crate) fn declining(mut self, method: &str) -> Self {
        self.0.declined = (self.code() == code::METHOD_NOT_FOUND).then(|| method.into());
        self
    }

    /// Whether the provider that returned this error does not serve `method`.
    pub(crate) fn declines(&self, method: &str) -> bool {
        self.0.declined.as_deref() == Some(method)
    }

    /// Whether the provider has no such method: it declined, or the server behind it said so.
    pub(crate) fn lacks_method(&self, method: &str) -> bool {
        self.declines(method) || self.0.is_carried && self.code() == code::METHOD_NOT_FOUND
    }

    pub(crate) fn carried(mut self) -> Self {
        self.0.is_carried = self.0.kind == ErrorKind::Peer;
        self
    }

    pub(crate) fn is_carried(&self) -> bool {
        self.0.is_carried
    }

    /// Lets the peer read `summary`, while the details go to the log.
    pub(crate) fn summarized(mut self, summary: &'static str) -> Self {
        self.0.summary = Some(summary);
        self
    }

    /// Reads a JSON-RPC error object as an error of the [`Peer`](ErrorKind::Peer).
    pub fn from_wire(object: Payload) -> Self {
        if is_error_object(&object) {
            Self::from_parts(ErrorKind::Peer, object)
        } else {
            Self::invalid("the peer's error lacks an integer `code` or a `message`")
        }
    }

    pub(crate) fn from_parts(kind: ErrorKind, object: Payload) -> Self {
        Self(Box::new(Inner {
            kind,
            object,
            is_disclosed: false,
            summary: None,
            is_carried: false,
            status: None,
            response_status: None,
            challenge: None,
            refusal: None,
            declined: None,
            span: None,
            source: None,
        }))
    }

    pub(crate) fn into_object(self) -> Payload {
        self.0.object
    }

    #[cfg(feature = "http-client")]
    pub(crate) fn with_status(mut self, status: http::StatusCode) -> Self {
        self.0.status = Some(status);
        self
    }

    pub(crate) fn invalid(source: impl Into<BoxError>) -> Self {
        Self::local(ErrorKind::Invalid, source)
    }

    pub(crate) fn not_allowed(source: impl Into<BoxError>) -> Self {
        Self::local(ErrorKind::NotAllowed, source)
    }

    pub(crate) fn transport(source: impl Into<BoxError>) -> Self {
        Self::local(ErrorKind::Transport, source)
    }

    pub(crate) fn invalid_request(message: impl AsRef<str>) -> Self {
        Self::new(code::INVALID_REQUEST, message)
    }
}

fn is_error_object(object: &Payload) -> bool {
    object["code"].as_i64().is_some() && object["message"].is_string()
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.kind {
            ErrorKind::Rpc | ErrorKind::Peer => write!(f, "{} ({})", self.message(), self.code()),
            ErrorKind::InputRequired => f.write_str("the call needs input from the client"),
            _ => f.write_str(&self.message()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.source {
            Some(source) => write!(f, "{:?}({source:?})", self.0.kind),
            None => write!(f, "{:?}({})", self.0.kind, self.0.object),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        // The source's own text is our message already.
        self.0.source.as_ref()?.source()
    }
}
