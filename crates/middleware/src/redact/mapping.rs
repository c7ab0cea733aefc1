//! Steps through the members of a mapping in text: in YAML, XML attributes, a Python `dict` or JSON
//! amid prose, and past the margin of a listing.

use std::ops::Range;

use memchr::memchr_iter;

use super::{
    base64::count,
    pairs::{self, REACH},
    values::{between_quotes, is_blank, is_quote, is_word, trim_end},
};

/// A longer member is not stepped over.
const LONGEST_MEMBER: usize = 512;

/// The first word from `at` on, if only what can separate two members stands before it.
pub(super) fn next_label(text: &[u8], at: usize) -> Range<usize> {
    let is_gap = |byte: u8| {
        byte.is_ascii_whitespace() || byte.is_ascii_digit() || b"\"',+-:".contains(&byte)
    };
    let start = at + count(&text[at..], is_gap);
    start..start + count(&text[start..], is_word)
}

/// Whether a label is the first of an item in a YAML list.
pub(super) fn starts_item(text: &[u8], label: &Range<usize>) -> bool {
    text[..label.start].ends_with(b"- ")
}

/// The next `name` or `value` label of the mapping in which a value ends at `at`.
pub(super) fn next_pair_label(text: &[u8], mut at: usize) -> Option<Range<usize>> {
    for passed in 0..REACH {
        let label = next_label(text, at);
        // An empty line parts two records, but it may also end a value of several lines.
        let has_empty_line = memchr_iter(b'\n', &text[at..label.start]).count() > 1;
        if (has_empty_line && passed > 0) || starts_item(text, &label) {
            break;
        }
        let word = &text[label.clone()];
        if pairs::is_name_label(word) || pairs::is_value_label(word) {
            return Some(label);
        }
        at = scalar_end(&text[..text.len().min(label.end + LONGEST_MEMBER)], label.end)?;
    }
    None
}

/// The `name` label whose value has its last part at `start`, as in `Name: /db/password`.
pub(super) fn name_label_before(text: &[u8], start: usize) -> Option<Range<usize>> {
    let offset = start.saturating_sub(LONGEST_MEMBER);
    let before = trim_end(&text[offset..start], |byte| is_word(byte) || b"/-.".contains(&byte));
    let sign = trim_end(before, |byte| is_blank(byte) || is_quote(byte));
    let label = trim_end(sign.strip_suffix(b":").or(sign.strip_suffix(b"="))?, is_quote);
    let label = offset + trim_end(label, is_word).len()..offset + label.len();
    pairs::is_name_label(&text[label.clone()]).then_some(label)
}

/// Where the value ends whose label ends at `at`, unless it is a list or a mapping.
fn scalar_end(text: &[u8], at: usize) -> Option<usize> {
    let quotes = count(&text[at..], is_quote);
    text.get(at + quotes).filter(|sign| b":=".contains(sign))?;
    let start = at + quotes + 1 + count(&text[at + quotes + 1..], is_blank);
    match *text.get(start)? {
        b'{' | b'[' | b'\r' | b'\n' => None,
        byte if is_quote(byte) => Some(between_quotes(text, start).end),
        _ => {
            let ends: &[u8] = if quotes > 0 { b",}\n" } else { b"\n" };
            Some(start + count(&text[start..], |byte| !ends.contains(&byte)))
        }
    }
}
