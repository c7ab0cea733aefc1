//! Which outcomes telemetry counts as failures.

use std::borrow::Cow;

use mcp_extend::{Context, ErrorKind, Reason};

use super::observe::{self, Outcome};

/// What must be known of a call to judge its outcome.
#[derive(Clone, Copy)]
pub(crate) struct Failures {
    is_long_lived: bool,
    is_outgoing: bool,
}

impl Failures {
    pub(crate) fn of(cx: &Context) -> Self {
        Self { is_long_lived: cx.is_long_lived(), is_outgoing: cx.is_outgoing() }
    }

    /// The class of the failure, if it is one. To be closed is the normal end of a stream.
    pub(crate) fn class(self, outcome: Outcome<'_>) -> Option<Cow<'static, str>> {
        let is_closed = match outcome.map_err(|error| error.kind()) {
            Err(ErrorKind::Cancelled(Reason::Cancelled | Reason::Shutdown)) => true,
            // A client may close a stream by hanging up. A server that hangs up has broken it.
            Err(ErrorKind::Cancelled(Reason::Disconnected)) => !self.is_outgoing,
            _ => false,
        };
        if self.is_long_lived && is_closed { None } else { observe::failure(outcome) }
    }
}
