//! A line that has yet to get its payload.

use mcp_extend::{Error, Payload};

use super::{
    line::Line,
    log::{Log, Receipt},
    output::IfUnwritten,
};
use crate::common::{heavy::Payer, redaction::Redaction};

/// A large payload is redacted beside the runtime, and its call may be cancelled meanwhile. So a
/// draft that is dropped writes its line, with a payload only if that is small.
pub(super) struct Draft<'a> {
    log: &'a Log,
    policy: IfUnwritten,
    line: Option<Line>,
    attachment: Option<Attachment<'a>>,
}

/// A payload that a line is to show.
pub(super) struct Attachment<'a> {
    pub(super) key: &'static str,
    pub(super) payload: Payload,
    pub(super) redaction: &'a Redaction,
    pub(super) payer: &'a Payer,
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        log: &'a Log,
        policy: IfUnwritten,
        line: Line,
        attachment: Option<Attachment<'a>>,
    ) -> Self {
        Self { log, policy, line: Some(line), attachment }
    }

    /// It fails if too many of the caller's payloads wait. The line is written all the same.
    pub(super) async fn write(mut self) -> Result<Receipt<'a>, Error> {
        if let (Some(Attachment { key, payload, redaction, payer }), Some(line)) =
            (&self.attachment, &mut self.line)
        {
            let redacted = Box::pin(redaction.payload(payload, Payer::clone(payer))).await?;
            line.payload(key, &redacted.as_ref().unwrap_or(payload).to_json());
        }
        Ok(self.log.write(self.line.take().expect("only a write takes the line"), self.policy))
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let Some(mut line) = self.line.take() else { return };
        if let Some(Attachment { key, payload, redaction, .. }) = &self.attachment {
            match redaction.is_quick(payload).then(|| redaction.payload_now(payload)) {
                Some(Ok(redacted)) => {
                    line.payload(key, &redacted.as_ref().unwrap_or(payload).to_json())
                }
                _ => line.text("omitted", key),
            }
        }
        self.log.write(line, self.policy);
    }
}
