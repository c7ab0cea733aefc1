//! Pairs in which a secret's name is no key but a string, in JSON or in the source of a program.

use std::ops::Range;

use crate::common::json;

/// How many members after a name its value may stand.
const REACH: usize = 4;

/// Whether this is the key that holds the value in `{"name": "PASSWORD", "value": "…"}`.
pub(super) fn is_value_label(key: &[u8]) -> bool {
    [&b"value"[..], b"ParameterValue"].iter().any(|label| label.eq_ignore_ascii_case(key))
}

/// Where the value starts that belongs to the string at `name`, if that is half of a pair.
pub(super) fn value_in_json(json: &[u8], name: Range<usize>) -> Option<usize> {
    let mut at = name.end;
    for _ in 0..REACH {
        let key = next_string(json, at)?;
        if !json[key.end..].trim_ascii_start().starts_with(b":") {
            return second_item(json, name);
        }
        let value = json::next_token(json, key.end);
        if is_value_label(&json[key.start + 1..key.end - 1]) {
            return Some(value);
        }
        if matches!(json[value], b'{' | b'[') {
            break;
        }
        at = json::value_end(json, value);
    }
    None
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
