//! Notices a response that a server printed in a form that is no message: over several lines, as a
//! JSON string, as Python shows a `dict`, or cut short before its result.
//!
//! Such output is never used, since a server's log of a response looks just the same.

use std::collections::HashSet;

use rmcp::model::RequestId;

use super::{envelope_scanner::EnvelopeScanner, frame::as_issued};

/// Reads the lines of one stream that are no messages.
#[derive(Default)]
pub(crate) struct Misprints {
    /// The object that an earlier line has opened.
    open: Option<EnvelopeScanner>,
    /// The pending requests whose responses were misprinted.
    found: HashSet<RequestId>,
    /// The server has printed something else, so it logs here, and may log others' responses too.
    is_log: bool,
}

impl Misprints {
    /// The id of the pending request whose response this line is, or completes.
    pub(crate) fn read(
        &mut self,
        line: &[u8],
        is_pending: impl Fn(&RequestId) -> bool,
    ) -> Option<RequestId> {
        if self.is_log {
            return None;
        }
        let id = self.scan(line)?.response_id().map(as_issued);
        self.found.retain(&is_pending);
        let id = id.filter(|id| is_pending(id) && self.found.insert(id.clone()));
        self.is_log = id.is_none();
        id
    }

    /// What was printed, unless it goes on in the next line.
    fn scan(&mut self, line: &[u8]) -> Option<EnvelopeScanner> {
        let whole = |text: &[u8]| EnvelopeScanner::first_object(text).0;
        Some(match line.trim_ascii_end() {
            b"{" => {
                self.open = Some(EnvelopeScanner::of(line));
                return None;
            }
            _ if self.open.is_some() => {
                self.open.take_if(|open| open.read_to_end(line).is_some())?
            }
            [b'{', b'\'', ..] => {
                whole(&Vec::from_iter(line.iter().map(|&it| if it == b'\'' { b'"' } else { it })))
            }
            [b'"', ..] => {
                whole(serde_json::from_slice::<String>(line).unwrap_or_default().as_bytes())
            }
            _ => whole(line),
        })
    }
}
