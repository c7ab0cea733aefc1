//! Finds where the value of a key ends. The format is not known, so that goes by what stands before
//! the key.

use std::ops::Range;

use memchr::{memchr, memchr2, memmem, memrchr};

use super::base64::count;
use crate::common::json;

/// The words after which an assignment is still a line of its own.
const DECLARATIONS: [&[u8]; 4] = [b"export", b"set", b"env", b"arg"];

/// The words in an `Authorization` header that the secret follows.
const SCHEMES: [&[u8]; 4] = [b"basic", b"bearer", b"negotiate", b"token"];

/// Where a key stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// First on its line, or after a line number or a file's name.
    Line,
    /// After other words, as in a log or a command.
    Sentence,
    /// In the query of a URL.
    Query,
    /// In a connection string.
    Semicolons,
    /// Among arguments or members, with commas between.
    List,
    /// First in a string with this quote.
    String(u8),
}

impl Place {
    pub(super) fn after(before: &[u8]) -> Self {
        let words = trim_end(before, is_blank);
        let last_word = &words[trim_end(words, is_word).len()..];
        match (words.last(), &before[words.len()..]) {
            (Some(b'?' | b'&'), b"") => Self::Query,
            (Some(quote @ (b'"' | b'\'')), b"") => Self::String(*quote),
            (Some(b';'), _) => Self::Semicolons,
            (Some(b'{' | b'(' | b','), _) => Self::List,
            _ if DECLARATIONS.iter().any(|it| it.eq_ignore_ascii_case(last_word)) => Self::Line,
            (Some(last), b" ") if last.is_ascii_alphanumeric() || b"\"']".contains(last) => {
                Self::Sentence
            }
            _ => Self::Line,
        }
    }

    /// Whether a value without quotes ends before `rest`.
    fn ends_value(self, rest: &[u8]) -> bool {
        match (self, rest) {
            (_, [b'\r' | b'\n', ..]) => true,
            // The end of a JSON string that the entry stands in.
            (
                _,
                [b'"', b'}' | b']', ..] | [b'"', b',', b'"', ..] | [b'"', b',', b' ', b'"', ..],
            ) => true,
            (Self::Line, _) => false,
            (_, [b'\\', b'n' | b'r', ..]) => true,
            (Self::Sentence, [byte, ..]) => is_blank(*byte),
            (Self::Query, [byte, ..]) => b"&\"<> \t".contains(byte),
            (Self::Semicolons, [byte, ..]) => b";\"".contains(byte),
            (Self::List, [byte, ..]) => b",)}".contains(byte),
            (Self::String(quote), [byte, ..]) => *byte == quote,
            (_, []) => true,
        }
    }
}

/// The value at `start`, which has no quotes.
pub(super) fn unquoted(
    text: &[u8],
    head: Range<usize>,
    start: usize,
    place: Place,
) -> Option<Range<usize>> {
    let has_colon = text[head.end - 1] == b':';
    let mut end = match text.get(start) {
        Some(b'{' | b'[') => json::value_end(text, start),
        _ => start,
    };
    let end_from =
        |at| (at..text.len()).find(|at| place.ends_value(&text[*at..])).unwrap_or(text.len());
    end = end_from(end);
    let is_scheme = SCHEMES.iter().any(|it| it.eq_ignore_ascii_case(&text[start..end]));
    if is_scheme && text.get(end) == Some(&b' ') {
        return Some(start..end_from(end + 1));
    }
    // "Enter a password: it must be long" is prose.
    let is_plain_word = || {
        start > head.end
            && text.get(end) == Some(&b' ')
            && text[start..end].iter().all(u8::is_ascii_alphabetic)
    };
    match place {
        Place::Sentence if has_colon && is_plain_word() => return None,
        Place::Line if has_colon && matches!(text.get(end), Some(b'\r' | b'\n')) => {
            let line = memrchr(b'\n', &text[..head.start]).map_or(0, |at| at + 1);
            end = block_end(text, end, head.start - line);
        }
        _ => {}
    }
    let start = start + count(&text[start..end], |byte| byte.is_ascii_whitespace());
    Some(start..start + text[start..end].trim_ascii_end().len())
}

/// The end of the lines from `end` on that YAML takes for part of the value of a key in `column`.
fn block_end(text: &[u8], mut end: usize, column: usize) -> usize {
    let mut at = end;
    while let Some(start) = memchr(b'\n', &text[at..]).map(|offset| at + offset + 1) {
        at = memchr2(b'\r', b'\n', &text[start..]).map_or(text.len(), |offset| start + offset);
        let line = &text[start..at];
        if line.trim_ascii().is_empty() {
            continue;
        }
        // A line may start with its number.
        let Some((margin, [b' ' | b'\t', ..] | [b'-', b' ', ..])) = line.split_at_checked(column)
        else {
            break;
        };
        if margin.iter().any(u8::is_ascii_alphabetic) {
            break;
        }
        end = at;
    }
    end
}

/// What stands between the quotes of the string at `start`, or up to the end if it is cut short.
pub(super) fn between_quotes(text: &[u8], start: usize) -> Range<usize> {
    let quote = text[start];
    // TOML and Python have strings of several lines.
    if text[start..].starts_with(&[quote; 3]) {
        let length = memmem::find(&text[start + 3..], &[quote; 3]);
        return start + 3..length.map_or(text.len(), |length| start + 3 + length);
    }
    let mut end = json::string_end(text, start);
    // YAML and SQL write a single quote as two.
    while quote == b'\'' && text.get(end) == Some(&quote) {
        end = json::string_end(text, end);
    }
    let is_closed = end > start + 1 && text[end - 1] == quote;
    start + 1..end - usize::from(is_closed)
}

pub(super) fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

pub(super) fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'')
}

pub(super) fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub(super) fn trim_end(text: &[u8], is_trimmed: impl Fn(u8) -> bool) -> &[u8] {
    &text[..text.iter().rposition(|byte| !is_trimmed(*byte)).map_or(0, |last| last + 1)]
}
