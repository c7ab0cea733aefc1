//! Pairs in which a secret's name is no key but a string, in JSON or in the source of a program.

use std::ops::Range;

use crate::common::json::{self, next_string};

/// How many members after a name its value may stand.
pub(super) const REACH: usize = 4;

/// Whether this is the key that holds the value in `{"name": "PASSWORD", "value": "…"}`.
pub(super) fn is_value_label(key: &[u8]) -> bool {
    [&b"value"[..], b"ParameterValue"].iter().any(|label| label.eq_ignore_ascii_case(key))
}

/// Whether this is the key that holds the name there.
pub(super) fn is_name_label(key: &[u8]) -> bool {
    [&b"name"[..], b"key", b"ParameterKey"].iter().any(|label| label.eq_ignore_ascii_case(key))
}

/// The name, with its quotes, that follows the value at `start` in `{"value": "…", "name": "PASSWORD"}`.
pub(super) fn name_after(json: &[u8], mut start: usize) -> Option<Range<usize>> {
    for _ in 0..REACH {
        if matches!(json[start], b'{' | b'[') {
            break;
        }
        let key = next_string(json, json::value_end(json, start))?;
        start = json::next_token(json, key.end);
        if is_name_label(&json[key.start + 1..key.end - 1]) && json[start] == b'"' {
            return Some(start..json::string_end(json, start));
        }
    }
    None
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
