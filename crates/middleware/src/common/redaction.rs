//! The rules of a `Redact`, for its own layers and for those that log what a call is about.

use std::sync::Arc;

use mcp_extend::{Context, Error, Payload};

use super::{heavy::Payer, observe::clip};

/// No more of a text is searched, since only its start is shown.
const SEARCHED: usize = 8 << 10;

/// A larger message could unpack to so much that other calls would wait for it.
const LARGEST_QUICK_MESSAGE: usize = 32 << 10;

/// Each method gives its text without secrets, if that has any.
pub(crate) trait Rules: Send + Sync {
    /// For params, a result or an error.
    fn json(&self, json: &str) -> Option<String>;

    /// For any text.
    fn text(&self, text: &str) -> Option<String>;

    /// For an id or a name, which loses only a secret that cannot be there by chance.
    fn name(&self, name: &str) -> Option<String>;
}

/// A `Redact` puts it into each call's typed map. The default takes nothing out.
#[derive(Clone, Default)]
pub(crate) struct Redaction(pub(crate) Option<Arc<dyn Rules>>);

impl Redaction {
    pub(crate) fn of(cx: &Context) -> Self {
        cx.extensions().get().cloned().unwrap_or_default()
    }

    /// `payload` without its secrets, if it has any. A large one is searched beside the runtime.
    pub(crate) async fn payload(
        &self,
        payload: &Payload,
        payer: Payer,
    ) -> Result<Option<Payload>, Error> {
        if self.is_quick(payload) {
            return self.payload_now(payload);
        }
        let (redaction, size, payload) = (self.clone(), payload.json_len(), payload.clone());
        Box::pin(payer.run(size, move || redaction.payload_now(&payload))).await?
    }

    /// The same, on this thread.
    pub(crate) fn payload_now(&self, payload: &Payload) -> Result<Option<Payload>, Error> {
        let redacted = self.0.as_ref().and_then(|rules| rules.json(&payload.to_json()));
        redacted.as_deref().map(Payload::parse).transpose()
    }

    pub(crate) fn is_quick(&self, payload: &Payload) -> bool {
        self.0.is_none() || payload.json_len() <= LARGEST_QUICK_MESSAGE
    }

    /// A text as a log shows it. It is cut last, since half of a secret would not be found.
    pub(crate) fn text(&self, text: &str) -> String {
        self.show(text, <dyn Rules>::text)
    }

    /// The same for an id or a name.
    pub(crate) fn name(&self, name: &str) -> String {
        self.show(name, <dyn Rules>::name)
    }

    fn show(
        &self,
        text: &str,
        redact: fn(&(dyn Rules + 'static), &str) -> Option<String>,
    ) -> String {
        let text = &text[..text.floor_char_boundary(SEARCHED)];
        clip(self.0.as_deref().and_then(|rules| redact(rules, text)).as_deref().unwrap_or(text))
    }
}
