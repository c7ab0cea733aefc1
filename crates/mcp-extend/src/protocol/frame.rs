//! The JSON-RPC envelope.

use rmcp::model::RequestId;

use super::skim::Skim;
use crate::{
    base::{
        Error, Payload, code,
        payload::scan::{self, Fault},
    },
    protocol::Message,
};

/// A received message.
#[derive(Debug)]
pub(crate) enum Frame {
    Request(RequestId, Message),
    Notification(Message),
    /// The id is missing where the peer could not read ours.
    Response(Option<RequestId>, Result<Payload, Error>),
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
    pub(crate) fn parse(bytes: &[u8], nesting: usize) -> Self {
        let unreadable = |error: Error| Skim::of(bytes).refuse(error);
        let Ok(text) = str::from_utf8(bytes) else {
            return unreadable(Error::new(
                code::PARSE_ERROR,
                "Parse error: the message is not UTF-8",
            ));
        };
        let mut envelope = Envelope::default();
        let text = text.trim_start_matches('\u{feff}').into();
        let scanned = scan::members(&text, nesting, |key, value| match key {
            "jsonrpc" => envelope.jsonrpc = value == "2.0",
            "id" => envelope.id = Some(value),
            "method" => envelope.method = Some(value),
            "params" => envelope.params = Some(value),
            "result" => envelope.result = Some(value),
            "error" => envelope.error = Some(value),
            _ => {}
        });
        match scanned {
            Ok(None) => envelope.classify(),
            Ok(Some(batch)) if batch.is_array() => Self::Batch(batch),
            Ok(Some(_)) => Self::Refused(None, not_an_object()),
            Err(fault @ Fault::Syntax(_)) => {
                unreadable(Error::new(code::PARSE_ERROR, format!("Parse error: {fault}")))
            }
            Err(fault) => unreadable(invalid(&fault.to_string())),
        }
    }
}

fn invalid(cause: &str) -> Error {
    Error::invalid_request(format!("Invalid request: {cause}"))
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
        if self.method.is_none() && (self.result.is_some() || self.error.is_some()) {
            let outcome = match (self.result, self.error.filter(|error| !error.is_null())) {
                (Some(result), None) if self.jsonrpc && result.is_object() => Ok(result),
                (result, Some(error)) if result.as_ref().is_none_or(Payload::is_null) => {
                    Err(Error::from_wire(error))
                }
                _ => Err(Error::invalid(
                    "the peer's response is not JSON-RPC 2.0 with one result object or error",
                )),
            };
            return Frame::Response(id, outcome);
        }
        let Some(method) = self.method.as_ref().and_then(Payload::as_shared_str) else {
            return Frame::Refused(id, invalid("`method` must be a string"));
        };
        let params = self.params.filter(|params| !params.is_null()).unwrap_or_else(Payload::absent);
        let message = if !self.jsonrpc {
            Err(invalid("`jsonrpc` must be \"2.0\""))
        } else if !params.is_object() {
            Err(Error::invalid_params("`params` must be an object"))
        } else if !(params.meta().is_object() || params.meta().is_null()) {
            Err(Error::invalid_params("`_meta` must be an object"))
        } else {
            Ok(Message { method, params })
        };
        match (id, message) {
            (Some(id), Ok(message)) => Frame::Request(id, message),
            (Some(id), Err(error)) => Frame::Refused(Some(id), error),
            (None, _) if self.id.is_some() => {
                Frame::Refused(None, invalid("`id` must be a string or a 64-bit integer"))
            }
            (None, Ok(message)) => Frame::Notification(message),
            (None, Err(error)) => Frame::Ignored(error),
        }
    }
}

/// A message to write.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Outbound<'a> {
    /// A request, or without an id a notification.
    Message(Option<&'a RequestId>, &'a Message),
    Response(Option<&'a RequestId>, &'a Answer),
    /// Never empty.
    Batch(&'a [(Option<RequestId>, Answer)]),
}

/// A result, or an error object, as the peer will read it.
pub(crate) type Answer = Result<Payload, Payload>;

impl Outbound<'_> {
    /// Appends the message as one line, without the line's end.
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        let start = out.len();
        let (id, key, body) = match self {
            Self::Message(id, message) => (id, r#","params":"#, &message.params),
            Self::Response(id, Ok(result)) => (id, r#","result":"#, result),
            Self::Response(id, Err(error)) => (id, r#","error":"#, error),
            Self::Batch(answers) => {
                for (index, (id, answer)) in answers.iter().enumerate() {
                    out.push(if index == 0 { b'[' } else { b',' });
                    Outbound::Response(id.as_ref(), answer).write(out);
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
            body.write(&mut |piece| {
                // Room to spare, so that what follows a large piece does not move it again.
                if piece.len() > out.capacity() - out.len() {
                    out.reserve(piece.len() + 256);
                }
                out.extend_from_slice(piece.as_bytes());
            });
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
