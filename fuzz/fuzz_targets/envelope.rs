//! Lines on a byte stream. Each gets the reply that serde_json's reading of it calls for, wherever
//! the stream is cut into reads. A batch gets the replies that its messages would get alone.
#![no_main]

use std::{
    io,
    pin::Pin,
    slice::Chunks,
    sync::LazyLock,
    task::{Context, Poll},
};

use mcp_extend::{Call, Error, Next, Payload, Server};
use mcp_extend_fuzz::{Json, Unread, block_on};
use serde_json::value::RawValue;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

const SIZE: usize = 300;
const NESTING: usize = 8;
/// The code of the error with which the server shows a request as it read it.
const SHOWN: i32 = 1;
const WITHOUT_BATCHES: &str = "2025-11-25";
const WITH_BATCHES: &str = "2025-03-26";

static SERVER: LazyLock<Server> = LazyLock::new(|| {
    let show = |call: Call, next: Next| async move {
        if call.method() == "initialize" {
            return next.run(call).await;
        }
        let seen = Payload::object().with("method", call.method());
        Err(Error::new(SHOWN, "Shown").with_data(seen.with("params", call.params().clone())))
    };
    let server = Server::builder("fuzz", "1").receiving("show", show);
    server.limits(|limits| (limits.message_size, limits.nesting) = (SIZE, NESTING)).build().unwrap()
});

struct Reads<'a>(Chunks<'a, u8>);

impl AsyncRead for Reads<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        buffer.put_slice(self.0.next().unwrap_or_default());
        Poll::Ready(Ok(()))
    }
}

/// What the server says to `input`, which it gets `step` bytes at a time in a session on `version`.
fn replies(version: &str, input: &[u8], step: usize) -> Vec<String> {
    let params = format!(r#"{{"protocolVersion":"{version}","capabilities":{{}}}}"#);
    let handshake =
        format!(r#"{{"jsonrpc":"2.0","id":"opening","method":"initialize","params":{params}}}"#)
            + "\n";
    let mut output = Vec::new();
    let input = handshake.as_bytes().chain(Reads(input.chunks(step)));
    block_on(SERVER.serve(input, &mut output)).unwrap();
    String::from_utf8(output).unwrap().lines().skip(1).map(String::from).collect()
}

fn is_id(id: &Json) -> bool {
    match id {
        Json::Word(word) => word.parse::<i64>().is_ok() && word != "-0",
        other => matches!(other, Json::String(_)),
    }
}

fn check(line: &[u8], replies: &[String]) {
    assert!(replies.len() <= 1, "one line got {replies:?}");
    let reply = replies.first().map(|reply| Json::read(reply));
    assert_ne!(reply, Some(Err(Unread::NotJson)));
    let sent = Json::read(String::from_utf8_lossy(line).trim_start_matches('\u{feff}'));
    if sent == Err(Unread::Surrogate) {
        return;
    }
    let reply = reply.map(Result::unwrap);
    let error = reply.as_ref().and_then(|reply| reply.get("error"));
    let has_code = |code: i32| {
        error.and_then(|error| error.get("code")) == Some(&Json::Word(code.to_string()))
    };
    let Ok(sent) = sent else {
        return assert!(reply.is_none() || has_code(-32700) || has_code(-32600), "{reply:?}");
    };

    let size = line.strip_suffix(b"\r").unwrap_or(line).len();
    let is_acceptable = size <= SIZE && sent.is_acceptable(NESTING);
    assert!(is_acceptable || reply.is_none() || has_code(-32600), "not refused: {reply:?}");
    assert!(!has_code(-32700), "valid JSON got a parse error");
    let (Some(method @ Json::String(name)), true) = (sent.get("method"), has_one_reading(&sent))
    else {
        return assert!(!has_code(SHOWN));
    };
    let Some(id) = sent.get("id") else {
        return assert_eq!(reply, None, "a notification got a reply");
    };
    if !is_id(id) {
        return;
    }
    assert_eq!(reply.as_ref().and_then(|reply| reply.get("id")), Some(id), "{reply:?}");

    let empty = Json::Object(Vec::new());
    let params = sent.get("params").filter(|params| !params.is_null()).unwrap_or(&empty);
    let is_request = is_acceptable
        && sent.get("jsonrpc") == Some(&Json::String("2.0".into()))
        && matches!(params, Json::Object(_));
    if has_code(SHOWN) {
        let shown = error.and_then(|error| error.get("data")).unwrap();
        assert!(is_request, "an invalid request reached the chain");
        assert_eq!((shown.get("method"), shown.get("params")), (Some(method), Some(params)));
    } else {
        let may_refuse = name == "initialize" || params.get("_meta").is_some();
        assert!(!is_request || may_refuse, "a valid request was refused: {reply:?}");
    }
}

fn check_batch(line: &[u8]) {
    let Ok(line) = str::from_utf8(line) else { return };
    let Ok(batch) = Json::read(line) else { return };
    let Json::Array(messages) = &batch else { return };
    let replies_to = |text: &str| replies(WITH_BATCHES, text.as_bytes(), text.len());
    let reply = replies_to(line);
    assert!(reply.len() <= 1, "one batch got {reply:?}");
    if messages.is_empty() || line.len() > SIZE + 1 || !batch.is_acceptable(NESTING) {
        return assert!(reply.concat().contains("-32600"), "not refused: {reply:?}");
    }
    if line.len() > SIZE || !are_independent(messages) {
        return;
    }
    let split = |array: &str| {
        let items: Vec<&RawValue> = serde_json::from_str(array).unwrap();
        items.into_iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    let mut together = reply.first().map(|array| split(array)).unwrap_or_default();
    let mut alone: Vec<_> = split(line).iter().flat_map(|message| replies_to(message)).collect();
    together.sort();
    alone.sort();
    assert_eq!(together, alone);
}

/// Whether each of these messages means the same in a batch as it does alone.
fn are_independent(messages: &[Json]) -> bool {
    let cancelled = Json::String("notifications/cancelled".into());
    messages.iter().enumerate().all(|(index, message)| {
        let id = message.get("id");
        !matches!(message, Json::Array(_))
            && message.get("method") != Some(&cancelled)
            && (id.is_none() || messages[..index].iter().all(|earlier| earlier.get("id") != id))
    })
}

/// Whether the envelope says what kind of message it is, and whose, in one way only.
fn has_one_reading(message: &Json) -> bool {
    let Json::Object(members) = message else { return false };
    let count = |key: &str| members.iter().filter(|(name, _)| name == key).count();
    let is_mixed = count("result") + count("error") > 0;
    let is_object = |key: &str| matches!(message.get(key), Some(Json::Object(_)));
    let is_response = (is_object("result") || is_object("error"))
        && message.get("params").is_none_or(Json::is_null);
    let is_also_a_request = !is_response && message.is_acceptable(NESTING);
    count("id") <= 1 && count("method") == 1 && (!is_mixed || is_also_a_request)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&step, input)) = input.split_first() else { return };
    let mut expected = Vec::new();
    for line in input.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
        let replies = replies(WITHOUT_BATCHES, line, line.len());
        check(line, &replies);
        check_batch(line);
        expected.extend(replies);
    }
    assert_eq!(replies(WITHOUT_BATCHES, input, usize::from(step) + 1), expected);
});
