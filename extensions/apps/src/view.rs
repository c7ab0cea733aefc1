//! A view, and its `_meta.ui`.

use std::{collections::BTreeSet, future::ready};

use mcp_extend::{Entry, Error, Payload};
use serde::{Deserialize, Serialize, Serializer};

use crate::{Csp, META_KEY, MIME_TYPE, known};

/// An HTML document that a host shows in a sandboxed frame.
#[derive(Debug, Clone)]
#[must_use]
pub struct View {
    uri: String,
    name: String,
    html: String,
    description: Option<String>,
    ui: ViewUi,
}

/// What a view asks of its host.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ViewUi {
    /// The origins that it may reach.
    #[serde(skip_serializing_if = "Csp::is_empty")]
    pub csp: Csp,
    /// The browser features that it asks for.
    #[serde(skip_serializing_if = "BTreeSet::is_empty", serialize_with = "as_empty_objects")]
    pub permissions: BTreeSet<Permission>,
    /// A dedicated origin for its frame, in a format that the host defines. It is not checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// Whether it wants a border. `None` leaves that to the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefers_border: Option<bool>,
    /// The modes that it supports. This is a draft.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub available_display_modes: Vec<DisplayMode>,
    /// The mode to show it in first. This is a draft.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preferred_display_mode: Option<DisplayMode>,
}

/// A browser feature.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Permission {
    /// The camera.
    Camera,
    /// The microphone.
    Microphone,
    /// The user's location.
    Geolocation,
    /// Writing to the clipboard.
    ClipboardWrite,
}

/// How a view is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum DisplayMode {
    /// In the conversation.
    Inline,
    /// On the whole screen.
    Fullscreen,
    /// Floating, as a picture in the picture.
    Pip,
}

impl View {
    /// A view at a `ui://` URI. `html` is a whole HTML5 document.
    pub fn new(uri: impl Into<String>, name: impl Into<String>, html: impl Into<String>) -> Self {
        let (uri, name, html) = (uri.into(), name.into(), html.into());
        Self { uri, name, html, description: None, ui: ViewUi::default() }
    }

    /// Sets the description.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = Some(description.into());
        self
    }

    /// Sets [`ViewUi::csp`].
    pub fn csp(mut self, csp: Csp) -> Self {
        self.ui.csp = csp;
        self
    }

    /// Adds to [`ViewUi::permissions`].
    pub fn permission(mut self, permission: Permission) -> Self {
        self.ui.permissions.insert(permission);
        self
    }

    /// Sets [`ViewUi::domain`].
    pub fn domain(mut self, domain: impl Into<String>) -> Self {
        self.ui.domain = Some(domain.into());
        self
    }

    /// Sets [`ViewUi::prefers_border`].
    pub fn prefers_border(mut self, wanted: bool) -> Self {
        self.ui.prefers_border = Some(wanted);
        self
    }

    /// Sets the modes that the view supports, the preferred one first.
    pub fn display_modes(mut self, modes: impl IntoIterator<Item = DisplayMode>) -> Self {
        self.ui.available_display_modes = modes.into_iter().collect();
        self.ui.preferred_display_mode = self.ui.available_display_modes.first().copied();
        self
    }

    /// The resource, with the metadata on both its definition and its contents.
    pub(crate) fn into_entry(self) -> Result<Entry, Error> {
        let mut contents = Payload::object()
            .with("uri", self.uri.as_str())
            .with("mimeType", MIME_TYPE)
            // `include_str!` keeps an editor's byte order mark, which `srcdoc` would take for text.
            .with("text", self.html.trim_start_matches('\u{feff}'));
        contents.meta_mut().insert(META_KEY, &self.ui)?;
        let result = Payload::object().with("contents", vec![contents]);
        let entry = Entry::resource(&self.uri, &self.name, move |(), _| ready(Ok(result.clone())));
        let entry = entry.mime_type(MIME_TYPE).meta(META_KEY, &self.ui);
        Ok(self.description.iter().fold(entry, |entry, text| entry.description(text)))
    }
}

impl ViewUi {
    /// Reads a resource's definition or contents. What is malformed or unknown is skipped.
    pub fn of(resource: &Payload) -> Self {
        let ui = &resource.meta()[META_KEY];
        let asked = ui["permissions"].members().filter(|(_, value)| value.is_object());
        Self {
            csp: Csp::read(&ui["csp"]),
            permissions: known(&asked.map(|(name, _)| name.into_owned()).collect()),
            domain: ui["domain"].as_str().map(String::from),
            prefers_border: ui["prefersBorder"].as_bool(),
            available_display_modes: known(&ui["availableDisplayModes"]),
            preferred_display_mode: ui["preferredDisplayMode"].decode().ok(),
        }
    }

    /// The `allow` attribute of a frame that has all of [`permissions`](Self::permissions). Remove
    /// those that you do not grant first.
    pub fn allow(&self) -> String {
        let feature = |permission: &Permission| match permission {
            Permission::Camera => "camera",
            Permission::Microphone => "microphone",
            Permission::Geolocation => "geolocation",
            Permission::ClipboardWrite => "clipboard-write",
        };
        self.permissions.iter().map(feature).collect::<Vec<_>>().join("; ")
    }
}

fn as_empty_objects<S: Serializer>(set: &BTreeSet<Permission>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(set.iter().map(|permission| (permission, Payload::object())))
}
