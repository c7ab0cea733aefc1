//! Why a request is not let in. No text here ever holds a token or a part of one.

use std::borrow::Cow;

use mcp_extend::BoxError;

pub(crate) enum Refusal {
    /// The request has no bearer token.
    NoToken,
    /// The request gives its token in a way that OAuth forbids.
    BadRequest(&'static str),
    /// The token is bad, for a reason that the client is told.
    Invalid(Cow<'static, str>),
    /// Whether the token is good cannot be found out now. The cause is for the log.
    Unavailable(BoxError),
}

impl Refusal {
    pub(crate) const fn invalid(reason: &'static str) -> Self {
        Self::Invalid(Cow::Borrowed(reason))
    }

    pub(crate) fn unavailable(cause: impl Into<BoxError>) -> Self {
        Self::Unavailable(cause.into())
    }
}

/// Refuses the token for `reason` unless the condition holds.
pub(crate) fn ensure(condition: bool, reason: &'static str) -> Result<(), Refusal> {
    if condition { Ok(()) } else { Err(Refusal::invalid(reason)) }
}
