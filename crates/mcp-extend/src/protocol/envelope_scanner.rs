//! Finds out who is owed an error for a message that cannot be parsed, or even held in memory.

use rmcp::model::RequestId;

use super::frame::{Frame, as_issued};
use crate::base::{Error, Payload, code};

/// Reads the top level of an envelope piece by piece, in constant memory.
#[derive(Debug, Default)]
pub(crate) struct EnvelopeScanner {
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The top-level key or value being read.
    token: Vec<u8>,
    reading_id: bool,
    id: Option<RequestId>,
    has_version: bool,
    has_method: bool,
    has_outcome: bool,
    /// The top level has ended, or there never was an object.
    ended: bool,
}

impl EnvelopeScanner {
    const LONGEST_ID: usize = 1024;

    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut scanner = Self::default();
        scanner.feed(bytes);
        scanner
    }

    /// Reads the object at the start of `bytes` to its end, and gives its length too.
    pub(super) fn first_object(bytes: &[u8]) -> (Self, usize) {
        let mut scanner = Self::default();
        let length = scanner.read_to_end(bytes).unwrap_or(bytes.len());
        (scanner, length)
    }

    /// Reads on. If the object ends within `bytes`, it tells after how many.
    pub(super) fn read_to_end(&mut self, bytes: &[u8]) -> Option<usize> {
        let last = bytes.iter().position(|&byte| {
            self.step(byte);
            self.ended
        });
        last.map(|last| last + 1)
    }

    pub(super) fn is_response(&self) -> bool {
        self.has_version && self.id.is_some() && !self.has_method
    }

    pub(super) fn response_id(self) -> Option<RequestId> {
        if self.is_response() { self.id } else { None }
    }

    /// Whether it has shown any of the members that make a message.
    pub(super) fn is_message(&self) -> bool {
        self.has_version || self.has_method || self.has_outcome
    }

    /// Takes the id from the end of a response, where the TypeScript SDK writes it, if damage further
    /// up has kept the scanner from getting there.
    pub(super) fn or_end_of(mut self, text: &str) -> Self {
        let end = text
            .trim_end()
            .strip_suffix('}')
            .and_then(|it| it.rsplit_once(r#""jsonrpc":"2.0","id":"#));
        if let Some((before, id)) = end
            && let Ok(id) = id.parse()
            && self.id.is_none()
            && !before.contains(r#""method""#)
        {
            (self.id, self.has_outcome) = (Some(RequestId::Number(id)), true);
        }
        self
    }

    /// Whether more bytes would change nothing.
    pub(crate) fn is_decided(&self) -> bool {
        self.ended || (self.id.is_some() && (self.has_method || self.has_outcome))
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.is_decided() {
                return;
            }
            self.step(byte);
        }
    }

    fn step(&mut self, byte: u8) {
        match (self.in_string, self.depth, byte) {
            (true, ..) => {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
            }
            (_, _, b' ' | b'\t' | b'\r' | b'\n') => return,
            (_, 0, b'{') => return self.depth = 1,
            (_, 0, _) => return self.ended = true,
            (_, 1, b':') => return self.end_key(),
            (_, 1, b',' | b'}' | b']') => return self.end_value(byte != b','),
            (_, _, b'"') => self.in_string = true,
            (_, _, b'{' | b'[') => self.depth += 1,
            (_, _, b'}' | b']') => self.depth -= 1,
            _ => {}
        }
        if self.token.len() < Self::LONGEST_ID {
            self.token.push(byte);
        }
    }

    fn end_key(&mut self) {
        self.reading_id = self.token == br#""id""#;
        self.has_version |= self.token == br#""jsonrpc""#;
        self.has_method |= self.token == br#""method""#;
        self.has_outcome |= self.token == br#""result""# || self.token == br#""error""#;
        self.token.clear();
    }

    fn end_value(&mut self, last: bool) {
        if std::mem::take(&mut self.reading_id) {
            self.id = Payload::parse(&String::from_utf8_lossy(&self.token))
                .ok()
                .and_then(|id| id.to_id());
        }
        self.token.clear();
        self.ended = last;
    }

    pub(crate) fn refuse(self, error: Error) -> Frame {
        let is_json = error.code() != code::PARSE_ERROR;
        match (self.has_method, self.id) {
            (false, id) if self.has_outcome => {
                let cause = format!("the peer's response cannot be read. {}", error.message());
                Frame::Response(id.map(as_issued), Err(Error::invalid(cause)))
            }
            (true, None) if is_json && self.ended => Frame::Ignored(error),
            // JSON-RPC answers text that is not JSON without an id.
            (_, id) => Frame::Refused(id.filter(|_| is_json), error),
        }
    }
}
