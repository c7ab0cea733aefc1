//! Pairs in which a secret's name is no key but a string, in JSON or in the source of a program.

use std::ops::Range;

use crate::common::json;

/// Whether this is the key that holds the value in `{"name": "PASSWORD", "value": "…"}`.
pub(super) fn is_value_label(key: &[u8]) -> bool {
    [&b"value"[..], b"ParameterValue"].iter().any(|label| label.eq_ignore_ascii_case(key))
}

/// Where the value starts that belongs to the string at `name`, if that is half of a pair.
pub(super) fn value_in_json(json: &[u8], name: Range<usize>) -> Option<usize> {
    let label = next_string(json, name.end)?;
    match json[label.end..].trim_ascii_start() {
        [b':', ..] => is_value_label(&json[label.start + 1..label.end - 1])
            .then(|| json::next_token(json, label.end)),
        _ => second_item(json, name),
    }
}

/// Where the second string starts in `("password", "…")`, `[["password", "…"]]` or
/// `"--password", "…"`. Any other list may be one of names.
pub(super) fn second_item(text: &[u8], name: Range<usize>) -> Option<usize> {
    let value = next_string(text, name.end)?;
    let is_option = |string: &Range<usize>| text.get(string.start + 1) == Some(&b'-');
    let is_pair = match (text[..name.start].trim_ascii_end(), text[value.end..].trim_ascii_start())
    {
        (_, [b':', ..]) => false,
        _ if is_option(&name) => !is_option(&value),
        ([.., b'('], [b')', ..]) => true,
        ([outer @ .., b'['], [b']', ..]) => {
            matches!(outer.trim_ascii_end(), [.., b'['] | [.., b']', b','])
        }
        _ => false,
    };
    is_pair.then_some(value.start)
}

/// The string, with its quotes, that follows a comma at `at`.
fn next_string(text: &[u8], at: usize) -> Option<Range<usize>> {
    let rest = text[at..].trim_ascii_start().strip_prefix(b",")?.trim_ascii_start();
    let start = text.len() - rest.len();
    matches!(rest, [b'"' | b'\'', ..]).then(|| start..json::string_end(text, start))
}
