//! Patterns that JavaScript without its `u` flag accepts, or Python does, and JSON Schema does not.
//! Schemas that are made from a program's own patterns are full of them.

use serde_json::Value;

/// Rewrites each pattern in `schema` in the strict syntax.
pub(super) fn make_strict(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(make_strict),
        Value::Object(members) => {
            if let Some(Value::String(pattern)) = members.get_mut("pattern") {
                *pattern = strict(pattern);
            }
            if let Some(Value::Object(by_pattern)) = members.get_mut("patternProperties") {
                let entries = std::mem::take(by_pattern).into_iter();
                *by_pattern = entries.map(|(pattern, schema)| (strict(&pattern), schema)).collect();
            }
            for (key, member) in members {
                match (key.as_str(), member) {
                    ("const" | "enum", _) => {}
                    ("properties" | "$defs" | "definitions", Value::Object(by_name)) => {
                        by_name.values_mut().for_each(make_strict)
                    }
                    (_, member) => make_strict(member),
                }
            }
        }
        _ => {}
    }
}

fn strict(pattern: &str) -> String {
    let (mut strict, mut rest) = (String::new(), pattern);
    let (mut is_in_class, mut previous) = (false, "");
    while let Some(token) = first_token(rest) {
        rest = &rest[token.len()..];
        strict += match (token, is_in_class) {
            // A set such as `\w` cannot be the end of a range.
            ("-", true) if is_set(previous) || first_token(rest).is_some_and(is_set) => r"\-",
            ("[", true) => r"\[",
            ("{", false) if rest.strip_prefix(',').is_some_and(is_count) => "{0",
            ("{", false) if !is_count(rest) => r"\{",
            (r"\A", false) => "^",
            (r"\Z", false) => "$",
            _ => token,
        };
        is_in_class = token == "[" || (is_in_class && token != "]");
        previous = token;
    }
    strict
}

/// One character, or one escape.
fn first_token(pattern: &str) -> Option<&str> {
    let end = match pattern.as_bytes() {
        [] => return None,
        [b'\\', b'p' | b'P' | b'u', b'{', ..] => {
            pattern.find('}').map_or(pattern.len(), |at| at + 1)
        }
        [b'\\', ..] => pattern.ceil_char_boundary(2),
        _ => pattern.ceil_char_boundary(1),
    };
    Some(&pattern[..end])
}

fn is_set(token: &str) -> bool {
    matches!(token.as_bytes(), [b'\\', b'd' | b'D' | b's' | b'S' | b'w' | b'W'])
}

/// Whether `rest` continues a quantifier such as `{2,5}`.
fn is_count(rest: &str) -> bool {
    rest.starts_with(|it: char| it.is_ascii_digit())
        && rest.trim_start_matches(|it: char| it.is_ascii_digit() || it == ',').starts_with('}')
}
