//! The names under which hosts, tracers and load balancers tag each call.

/// How those names end, in lower case and without punctuation.
const ENDINGS: &[&str] = &[
    "amzcfid",
    "azureref",
    "callid",
    "cfray",
    "correlationid",
    "dpop",
    "idempotencykey",
    "invocationid",
    "messageid",
    "nonce",
    "parentid",
    "progresstoken",
    "requestid",
    "requeststart",
    "spanid",
    "timestamp",
    "tooluseid",
    "trace",
    "tracecontext",
    "traceid",
    "traceparent",
    "tracestate",
    "turnid",
    "turnmetadata",
    "vercelid",
];

/// Whether a header or `_meta` key looks like the name of one call, as `claudecode/toolUseId` and
/// `x-request-id` do. No server chooses its list of tools by such a value.
///
/// This is a guess by the name's ending. It does for sharing definitions among calls, but not for
/// sharing results, which may depend on a `timestamp` or a `messageId`.
pub fn is_call_tag(name: &str) -> bool {
    let (mut letters, mut start) = ([0; 16], 16);
    for letter in name.bytes().rev().filter(u8::is_ascii_alphanumeric).take(letters.len()) {
        start -= 1;
        letters[start] = letter.to_ascii_lowercase();
    }
    ENDINGS.iter().any(|tag| tag.bytes().rev().zip(letters.iter().rev()).all(|(a, b)| a == *b))
}
