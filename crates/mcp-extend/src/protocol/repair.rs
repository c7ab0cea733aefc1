//! Recovers responses from a line that is not JSON.
//!
//! Only responses are recovered. A request in such a line may be a log of one, and acting on a guess
//! at its arguments could do harm.

use super::envelope_scanner::EnvelopeScanner;

/// The JSON-RPC responses in `text`, without the output that was printed around them.
pub(super) fn find_responses(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        loop {
            text = &text[text.find('{')?..];
            if !text[1..].trim_start().starts_with('"') {
                text = &text[1..];
                continue;
            }
            let (scanner, length) = EnvelopeScanner::first_object(text.as_bytes());
            let (object, rest) = text.split_at(length);
            text = rest;
            if scanner.is_response() {
                return Some(object);
            }
            if text.is_empty() && !scanner.is_message() {
                return after_cut_log(object);
            }
        }
    })
}

/// The response that ends a line which starts with a log whose JSON was cut short.
fn after_cut_log(line: &str) -> Option<&str> {
    let (log, last) = line.trim_end().split_at(line.rfind(r#"{"jsonrpc""#)?);
    let is_logged = log.trim_end().ends_with("\":");
    let (scanner, length) = EnvelopeScanner::first_object(last.as_bytes());
    (!is_logged && scanner.is_response() && length == last.len()).then_some(last)
}

/// Writes `null` for `NaN` and `Infinity`, as JavaScript does. Python writes them bare, and reads them.
pub(super) fn null_for_non_finite(mut json: &str) -> String {
    let mut repaired = String::with_capacity(json.len());
    let (mut in_string, mut escaped) = (false, false);
    while let Some(next) = json.chars().next() {
        if !in_string
            && let Some(rest) =
                ["NaN", "Infinity", "-Infinity"].iter().find_map(|word| json.strip_prefix(word))
        {
            repaired.push_str("null");
            json = rest;
            continue;
        }
        in_string ^= next == '"' && !escaped;
        escaped = next == '\\' && !escaped;
        repaired.push(next);
        json = &json[next.len_utf8()..];
    }
    repaired
}
