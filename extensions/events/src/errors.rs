//! The errors that SEP-3415 defines, with their `data`.

use mcp_extend::{Error, Payload};

use crate::{Mode, wire::code};

pub(crate) const SCHEMA_CHANGED: &str = "schema_changed";
pub(crate) const VERIFICATION_LIMIT: &str = "verification";

pub(crate) fn not_found(kind: &str) -> Error {
    Error::new(code::NOT_FOUND, format!("No such {kind}"))
        .with_data(Payload::object().with("kind", kind))
}

pub(crate) fn mode_not_offered(mode: Mode) -> Error {
    Error::new(code::UNSUPPORTED, format!("The delivery mode `{mode}` is not offered")).with_data(
        Payload::object().with("feature", "deliveryMode").with("value", mode.to_string()),
    )
}

#[cfg(feature = "server")]
pub(crate) use self::server::*;

#[cfg(feature = "server")]
mod server {
    use super::{Error, Payload, SCHEMA_CHANGED, code};
    use crate::wire::Failure;

    pub(crate) fn forbidden(reason: &str) -> Error {
        Error::new(code::FORBIDDEN, format!("Forbidden: {reason}"))
            .with_data(Payload::object().with("reason", reason))
    }

    pub(crate) fn exhausted(limit: &str, max: usize) -> Error {
        Error::new(code::RESOURCE_EXHAUSTED, format!("The limit `{limit}` is {max}"))
            .with_data(Payload::object().with("limit", limit).with("max", max))
    }

    pub(crate) fn schema_changed(schema: &str) -> Error {
        Error::new(code::UNSUPPORTED, format!("The event type's `{schema}` has changed"))
            .with_data(Payload::object().with("feature", schema).with("reason", SCHEMA_CHANGED))
    }

    pub(crate) fn endpoint_failed(reason: Failure) -> Error {
        let reason = Payload::encode(&reason).expect("a category serializes");
        Error::new(code::CALLBACK_ENDPOINT, format!("The callback endpoint failed: {reason}"))
            .with_data(Payload::object().with("reason", reason))
    }
}
