//! The requirements that only an SDK's own tests can show.

use serde::{Deserialize, Serialize};

use crate::combination::display_as_serialized;

/// An area that SEP-3371 leaves to SDK-local tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LocalArea {
    /// Registration conflicts and failure handling.
    Registration,
    /// Dependency checks after configuration.
    Dependencies,
    /// Conflicting capability settings.
    Settings,
    /// Inspection of registrations and middleware order.
    Inspection,
    /// Access to the SDK's request and response context.
    Context,
    /// Preservation through typed APIs and codecs.
    Preservation,
}

display_as_serialized!(LocalArea);

impl LocalArea {
    /// Every area.
    pub const ALL: [Self; 6] = [
        Self::Registration,
        Self::Dependencies,
        Self::Settings,
        Self::Inspection,
        Self::Context,
        Self::Preservation,
    ];

    /// The area's identifier in a report.
    pub fn id(self) -> String {
        format!("sep-3371-local-{self}")
    }

    pub(crate) fn requirement(self) -> &'static str {
        match self {
            Self::Registration => {
                "A repeated identifier or method, or a core method, is refused, and nothing half-configured is usable."
            }
            Self::Dependencies => {
                "Dependencies are checked once configuration is complete, and the error names the extension and what it lacks."
            }
            Self::Settings => "Conflicting local settings for one identifier are refused.",
            Self::Inspection => {
                "Registered identifiers and middleware order can be read before any message is processed."
            }
            Self::Context => {
                "Middleware can read the SDK's context for a call, and that context is not serialized."
            }
            Self::Preservation => "Typed APIs and codecs keep metadata that they do not know.",
        }
    }
}
