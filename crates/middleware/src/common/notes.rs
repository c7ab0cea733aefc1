//! What inner layers have to say about a call in its audit line.

use std::sync::{Arc, Mutex};

use mcp_extend::{Call, Context, Payload};

use super::lock;

/// Members for the `end` line. The audit layer puts it into the call's typed map.
#[derive(Clone, Default)]
pub(crate) struct Notes(Arc<Mutex<Vec<(&'static str, Payload)>>>);

impl Notes {
    /// Starts to take notes on a call. Several audit layers around one call share them.
    pub(crate) fn attach(call: &mut Call) -> Self {
        // A subrequest starts with a copy of its parent's typed map.
        let outer = call.extensions().get::<Self>().filter(|_| !call.is_subrequest());
        let notes = outer.cloned().unwrap_or_default();
        call.extensions_mut().insert(notes.clone());
        notes
    }

    /// The call's notes, if it is audited.
    pub(crate) fn of(cx: &Context) -> Option<Self> {
        cx.extensions().get().cloned()
    }

    fn set(&self, key: &'static str, value: Payload) {
        let mut notes = lock(&self.0);
        notes.retain(|(earlier, _)| *earlier != key);
        notes.push((key, value));
    }

    /// Marks a refusal that is a result, as [`mcp_extend::Error::refused_by`] marks an error.
    pub(crate) fn refused_by(&self, layer: &str, rule: &str) {
        self.set("refusedBy", layer.into());
        self.set("rule", rule.into());
    }

    pub(crate) fn to_vec(&self) -> Vec<(&'static str, Payload)> {
        lock(&self.0).clone()
    }
}

/// Adds or replaces a member of the call's `end` line, if the call is audited.
pub(crate) fn note(cx: &Context, key: &'static str, value: impl Into<Payload>) {
    if let Some(notes) = Notes::of(cx) {
        notes.set(key, value.into());
    }
}
