//! JSON for a person to review.

use std::fmt::Write;

use mcp_extend::Payload;

/// Deeper values are not indented further, so the text stays in proportion to the value.
const DEEPEST_INDENT: usize = 12;

/// Indented JSON with sorted keys, in which no character is invisible or can steer a display.
/// Numbers stay as they were written.
pub(crate) fn readable(value: &Payload) -> String {
    let mut text = String::new();
    write_value(&mut text, value, 0);
    text
}

fn write_value(text: &mut String, value: &Payload, depth: usize) {
    if let Some(string) = value.as_str() {
        return write_string(text, &string);
    }
    let members = value.members().map(|(key, member)| (Some(key), member));
    let mut parts: Vec<_> = members.chain(value.items().iter().map(|item| (None, item))).collect();
    parts.sort_by(|one, other| one.0.cmp(&other.0));
    let (open, close) = match (value.is_object(), value.is_array()) {
        (true, _) => ('{', '}'),
        (_, true) => ('[', ']'),
        _ => return text.push_str(&value.to_json()),
    };
    text.push(open);
    for (index, (key, part)) in parts.iter().enumerate() {
        if index > 0 {
            text.push(',');
        }
        new_line(text, depth + 1);
        if let Some(key) = key {
            write_string(text, key);
            text.push_str(": ");
        }
        write_value(text, part, depth + 1);
    }
    if !parts.is_empty() {
        new_line(text, depth);
    }
    text.push(close);
}

fn new_line(text: &mut String, depth: usize) {
    text.push('\n');
    text.extend(std::iter::repeat_n("  ", depth.min(DEEPEST_INDENT)));
}

fn write_string(text: &mut String, string: &str) {
    text.push('"');
    for character in string.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => text.extend(character.escape_default()),
            _ if is_visible(character) => text.push(character),
            _ => {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    let _ = write!(text, "\\u{unit:04x}");
                }
            }
        }
    }
    text.push('"');
}

fn is_visible(character: char) -> bool {
    match character {
        ' '..='~' => true,
        // Variation selectors and fillers count as printable, and show nothing.
        '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}' | '\u{3164}' | '\u{34f}' => false,
        // After a letter, Rust escapes what is not printable and leaves combining marks alone.
        _ => format!("a{character}").escape_debug().count() == 2,
    }
}
