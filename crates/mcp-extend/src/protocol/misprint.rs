//! Notices a response that a server printed in a form that is no message: over several lines, as a
//! JSON string, as Python shows a `dict`, or cut short before its result.
//!
//! Such output is never used, since a server's log of a response looks just the same.

use rmcp::model::RequestId;

use super::{envelope_scanner::EnvelopeScanner, frame::as_issued};

/// Reads the lines of one stream that are no messages.
#[derive(Default)]
pub(crate) struct Misprints {
    /// The object that an earlier line has opened.
    open: Option<EnvelopeScanner>,
}

impl Misprints {
    /// The id of the response that this line is, or completes.
    pub(crate) fn read(&mut self, line: &[u8]) -> Option<RequestId> {
        let whole = |text: &[u8]| EnvelopeScanner::first_object(text).0;
        let scanner = match line.trim_ascii_end() {
            b"{" => {
                self.open = Some(EnvelopeScanner::of(line));
                return None;
            }
            [b'{', b'\'', ..] => {
                whole(&Vec::from_iter(line.iter().map(|&it| if it == b'\'' { b'"' } else { it })))
            }
            [b'{', ..] => whole(line),
            [b'"', b'{', ..] => whole(serde_json::from_slice::<String>(line).ok()?.as_bytes()),
            _ => self.open.take_if(|open| open.read_to_end(line).is_some())?,
        };
        scanner.response_id().map(as_issued)
    }
}
