//! The JSON-RPC envelope.

use rmcp::model::RequestId;

use super::{envelope_scanner::EnvelopeScanner, repair};
use crate::{
    base::{
        Error, Payload, code, heap,
        payload::scan::{self, Fault},
    },
    protocol::{Message, Revision},
};

/// Bounds the memory that one malformed line can take.
const RESPONSES_ON_A_LINE: usize = 256;

/// A received message.
#[derive(Debug)]
pub(crate) enum Frame {
    Request(RequestId, Message),
    Notification(Message),
    /// The id is missing where the peer could not read ours.
    Response(Option<RequestId>, Result<Payload, Error>),
    /// An id and nothing else, which is what JavaScript writes for a result that is `undefined`. It
    /// fails the request of ours that has this id. If there is none, it is an invalid request.
    Empty(RequestId),
    /// Responses that share a line, as they do when two threads print at once.
    Responses(Vec<Frame>),
    /// An array, which only 2025-03-26 allows.
    Batch(Payload),
    /// Not usable. The sender is owed this error.
    Refused(Option<RequestId>, Error),
    /// A notification that is not usable, for which no reply is allowed.
    Ignored(Error),
}

#[derive(Default)]
struct Envelope {
    jsonrpc: bool,
    id: Option<Payload>,
    method: Option<Payload>,
    params: Option<Payload>,
    result: Option<Payload>,
    error: Option<Payload>,
}

impl Frame {
    /// Reads a message in one pass, which also indexes the top level of its params or result.
    ///
    /// Harmless slips are repaired here, so that every layer and the handler read the same message.
    pub(crate) fn parse(bytes: &[u8], nesting: usize) -> Self {
        heap::expect_message(bytes.len());
        let Ok(text) = simdutf8::basic::from_utf8(bytes) else {
            return Self::parse(String::from_utf8_lossy(bytes).as_bytes(), nesting);
        };
        let text = text.trim_start_matches('\u{feff}');
        Self::scan(text, nesting).unwrap_or_else(|fault| Self::recover(text, nesting, fault))
    }

    #[inline]
    fn scan(text: &str, nesting: usize) -> Result<Self, Fault> {
        let mut envelope = Envelope::default();
        let other = scan::members(&text.into(), nesting, |key, value| match key {
            "jsonrpc" => envelope.jsonrpc = value == "2.0",
            "id" => envelope.id = Some(value),
            "method" => envelope.method = Some(value),
            "params" => envelope.params = Some(value),
            "result" => envelope.result = Some(value),
            "error" => envelope.error = Some(value),
            _ => {}
        })?;
        Ok(match other {
            None => envelope.classify(),
            Some(batch) if batch.is_array() => Self::Batch(batch),
            Some(_) => Self::Refused(None, not_an_object()),
        })
    }

    /// Makes what it can of text that the scan refused.
    #[cold]
    fn recover(text: &str, nesting: usize, fault: Fault) -> Self {
        if !matches!(fault, Fault::Syntax(_)) {
            return EnvelopeScanner::of(text.as_bytes()).refuse(invalid(&fault.to_string()));
        }
        let responses = repair::find_responses(text).take(RESPONSES_ON_A_LINE).map(|response| {
            Self::scan(&repair::null_for_non_finite(response), nesting).unwrap_or_else(|fault| {
                EnvelopeScanner::of(response.as_bytes()).refuse(parse_error(fault))
            })
        });
        match <[Self; 1]>::try_from(responses.collect::<Vec<_>>()) {
            Ok([response]) => return response,
            Err(responses) if !responses.is_empty() => return Self::Responses(responses),
            Err(_) => {}
        }
        // A broken message is not quoted, because its arguments may be confidential.
        let error = if text.contains("\"jsonrpc\"") {
            parse_error(fault)
        } else {
            parse_error(format_args!("{fault} of {}", quote(text)))
        };
        EnvelopeScanner::of(text.as_bytes()).or_end_of(text).refuse(error)
    }
}

/// The start of a peer's text, quoted and escaped for an error message.
pub(crate) fn quote(text: &str) -> String {
    let text = text.trim();
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// A response's id as we issued it. Ours are integers, and some peers answer `1` with `"1"`.
pub(crate) fn as_issued(id: RequestId) -> RequestId {
    match &id {
        RequestId::String(text) => text.parse().map_or(id, RequestId::Number),
        RequestId::Number(_) => id,
    }
}

fn parse_error(cause: impl std::fmt::Display) -> Error {
    Error::new(code::PARSE_ERROR, format!("Parse error: {cause}"))
}

fn invalid(cause: &str) -> Error {
    Error::invalid_request(format!("Invalid request: {cause}"))
}

pub(crate) fn no_method() -> Error {
    invalid("`method` must be a string")
}

pub(crate) fn no_outcome() -> Error {
    Error::invalid("the peer's response has neither a result nor an error")
}

pub(crate) fn not_an_object() -> Error {
    invalid("a message is one JSON object; only a session on 2025-03-26 takes a batch of them")
}

pub(crate) fn too_large(limit: usize) -> Error {
    invalid(&format!("the message is larger than the limit of {limit} bytes"))
}

impl Envelope {
    fn classify(self) -> Frame {
        let id = self.id.as_ref().and_then(Payload::to_id);
        // Some peers have one type for all messages, and write its unused members as `null`.
        let has_method = self.method.as_ref().is_some_and(|method| !method.is_null());
        let mut outcomes = self.result.iter().chain(&self.error);
        let is_response = match has_method {
            // Others repeat the request's method in its response.
            true => {
                self.params.as_ref().is_none_or(Payload::is_null)
                    && outcomes.any(Payload::is_object)
            }
            false => outcomes.next().is_some(),
        };
        if is_response {
            let outcome = match (self.result, self.error.filter(|error| !error.is_null())) {
                (Some(result), None) if self.jsonrpc && result.is_object() => Ok(result),
                (result, Some(error)) if result.as_ref().is_none_or(Payload::is_null) => {
                    Err(Error::from_wire(error))
                }
                _ => Err(Error::invalid(
                    "the peer's response is not JSON-RPC 2.0 with one result object or error",
                )),
            };
            // A peer that reads all numbers as floats answers `1` with `1.0`.
            let id = id.map(as_issued).or_else(|| {
                let number = self.id?.as_f64().filter(|number| number.fract() == 0.0)?;
                Some(RequestId::Number(number as i64))
            });
            return Frame::Response(id, outcome);
        }
        let Some(method) = self.method.as_ref().and_then(Payload::as_shared_str) else {
            return match id {
                Some(id) if self.jsonrpc && self.method.is_none() && self.params.is_none() => {
                    Frame::Empty(id)
                }
                id => Frame::Refused(id, no_method()),
            };
        };
        let params = self.params.filter(|params| !params.is_null()).unwrap_or_else(Payload::absent);
        let message = if !self.jsonrpc {
            Err(invalid("`jsonrpc` must be \"2.0\""))
        } else if !params.is_object() {
            Err(Error::invalid_params("`params` must be an object"))
        } else if !(params.meta().is_object() || params.meta().is_null()) {
            Err(Error::invalid_params("`_meta` must be an object"))
        } else {
            Ok(Message { method, params, is_carried: false })
        };
        match (id, message) {
            (Some(id), Ok(message)) => Frame::Request(id, message),
            (Some(id), Err(error)) => Frame::Refused(Some(id), error),
            // Some JSON-RPC libraries write `"id": null` on a notification.
            (None, Ok(message))
                if self.id.as_ref().is_none_or(|id| {
                    id.is_null() && message.method().starts_with("notifications/")
                }) =>
            {
                Frame::Notification(message)
            }
            (None, Err(error)) if self.id.is_none() => Frame::Ignored(error),
            (None, _) => Frame::Refused(None, invalid("`id` must be a string or a 64-bit integer")),
        }
    }
}

/// A message to write.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Outbound<'a> {
    /// A request, or without an id a notification.
    Message(Option<&'a RequestId>, &'a Message),
    Response(Option<&'a RequestId>, &'a Answer),
    /// An error for a message whose id could not be read, with `"id": null`.
    NullId(&'a Answer),
    /// Never empty.
    Batch(&'a [(Option<RequestId>, Answer)]),
}

/// A result, or an error object, as the peer will read it.
pub(crate) type Answer = Result<Payload, Payload>;

impl<'a> Outbound<'a> {
    /// A response to a peer on `revision`. Before 2025-11-25 one cannot do without an `id` member.
    pub(crate) fn response(
        id: Option<&'a RequestId>,
        answer: &'a Answer,
        revision: Option<Revision>,
    ) -> Self {
        match id.is_none() && revision.is_some_and(|revision| revision < Revision::V2025_11_25) {
            true => Self::NullId(answer),
            false => Self::Response(id, answer),
        }
    }

    /// Appends the message as one line, without the line's end.
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        let start = out.len();
        let (id, key, body) = match self {
            Self::Message(id, message) => (id, r#","params":"#, &message.params),
            Self::Response(id, Ok(result)) => (id, r#","result":"#, result),
            Self::Response(id, Err(error)) => (id, r#","error":"#, error),
            Self::NullId(Ok(body) | Err(body)) => (None, r#","id":null,"error":"#, body),
            Self::Batch(answers) => {
                for (index, (id, answer)) in answers.iter().enumerate() {
                    out.push(if index == 0 { b'[' } else { b',' });
                    Outbound::response(id.as_ref(), answer, Some(Revision::V2025_03_26)).write(out);
                }
                return out.push(b']');
            }
        };
        out.extend_from_slice(br#"{"jsonrpc":"2.0""#);
        if let Some(id) = id {
            out.extend_from_slice(br#","id":"#);
            serde_json::to_writer(&mut *out, id).expect("an id serializes");
        }
        if let Self::Message(_, message) = self {
            out.extend_from_slice(br#","method":"#);
            serde_json::to_writer(&mut *out, message.method()).expect("a string serializes");
        }
        if !(body.is_absent() && matches!(self, Self::Message(..))) {
            out.extend_from_slice(key.as_bytes());
            let size = body.size_hint();
            heap::expect_message(size);
            // With room for the end of the message, so that a large one is not moved for that.
            out.reserve(size + 16);
            body.write(&mut |piece| out.extend_from_slice(piece.as_bytes()));
        }
        out.push(b'}');

        // In valid JSON a line break is only ever spacing, but on the wire it would end the message.
        let mut rest = &mut out[start..];
        while let Some(at) = memchr::memchr2(b'\n', b'\r', rest) {
            rest[at] = b' ';
            rest = &mut rest[at..];
        }
    }

    #[cfg(any(feature = "http-client", feature = "http-server"))]
    pub(crate) fn to_bytes(self) -> bytes::Bytes {
        let mut out = Vec::with_capacity(512);
        self.write(&mut out);
        out.into()
    }
}
