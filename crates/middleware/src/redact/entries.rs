//! Finds the values of secret keys in text: in JSON amid prose, `.env`, YAML, TOML and INI files,
//! XML, headers, URLs, command lines and logs.
//!
//! The format is not known. What stands before a key tells where a value without quotes ends.

use std::ops::Range;

use memchr::{memchr, memchr2, memmem, memrchr};
use regex::bytes::Regex;

use super::{base64::count, keys::Key};
use crate::common::json;

/// The words after which an assignment is still a line of its own.
const DECLARATIONS: [&[u8]; 4] = [b"export", b"set", b"env", b"arg"];

/// A key with its value.
pub(super) struct Entry {
    /// Without its quotes, if it has any.
    pub(super) value: Range<usize>,
    /// It is written as in JSON, with the key in quotes.
    pub(super) is_member: bool,
    /// It is a member whose value is no string, so a replacement must bring its own quotes.
    pub(super) needs_quotes: bool,
}

pub(super) struct Keys {
    keys: Vec<Key>,
    /// Matches one of the keys, up to the end of the sign that follows it.
    heads: Regex,
}

impl Keys {
    pub(super) fn new(keys: &[Key]) -> Result<Self, regex::Error> {
        let names: Vec<_> = keys.iter().map(Key::pattern).collect();
        let sign = r#"(?:["']\s*|[ \t]*)(?:=>|:=|[:=])|>"#;
        let heads = Regex::new(&format!("(?i)(?:{})(?:{sign})", names.join("|")))?;
        Ok(Self { keys: keys.to_vec(), heads })
    }

    /// Extends `head` to the start of the name that it is the end of, if a key covers that name.
    fn whole_head(&self, text: &[u8], head: Range<usize>) -> Option<Range<usize>> {
        let before = trim_end(&text[..head.start], |byte| is_word(byte) || b"-.".contains(&byte));
        let start = before.len() + count(&text[before.len()..head.start], |byte| byte == b'-');
        // In `\npassword` or `%20password` the name is found once the escapes have been undone.
        if start < head.start && matches!(before.last(), Some(b'\\' | b'%')) {
            return None;
        }
        let is_sign = |byte: u8| byte.is_ascii_whitespace() || b"\"':=>".contains(&byte);
        let name = String::from_utf8_lossy(trim_end(&text[start..head.end], is_sign));
        self.keys.iter().any(|key| key.covers(&name)).then_some(start..head.end)
    }

    /// Each entry, in order.
    pub(super) fn entries(&self, text: &[u8]) -> impl Iterator<Item = Entry> {
        let mut at = 0;
        std::iter::from_fn(move || {
            loop {
                let head = self.heads.find_at(text, at)?.range();
                at = head.end;
                if let Some(entry) = self.whole_head(text, head).and_then(|head| entry(text, head))
                {
                    at = entry.value.end;
                    return Some(entry);
                }
            }
        })
    }
}

/// The entry whose key and sign lie at `head`, if that is what they are.
fn entry(text: &[u8], head: Range<usize>) -> Option<Entry> {
    let written = &text[head.clone()];
    let key = trim_end(written, |byte| byte.is_ascii_whitespace() || b":=>".contains(&byte));
    let sign = written[key.len()..].trim_ascii_start();
    let is_member = matches!(key.last(), Some(b'"' | b'\''));
    // Dashes start an option, as in `--password=…`.
    let mut before = trim_end(&text[..head.start], |byte| byte == b'-');
    if sign == b">" {
        let value = element_text(text, before, key, head.end)?;
        return Some(Entry { value, is_member: false, needs_quotes: false });
    }
    if is_member {
        before = before.strip_suffix(&key[key.len() - 1..]).unwrap_or(before);
    }
    let is_gap = |byte| is_blank(byte) || (is_member && byte.is_ascii_whitespace());
    let start = head.end + count(&text[head.end..], is_gap);
    let place = Place::after(before);
    let (value, is_member) = match &text[start..] {
        // A comparison, or a path in a program.
        [b'=' | b':', ..] if start == head.end => return None,
        // The quotes are found once the escapes have been undone.
        [b'\\', b'"' | b'\'', ..] => return None,
        // The string that the key stands in ends here.
        [quote, b',' | b'}' | b']' | b')' | b' ' | b'\r' | b'\n', ..] | [quote]
            if !is_member && place == Place::String(*quote) =>
        {
            return None;
        }
        [b'"' | b'\'', ..] => {
            return Some(Entry {
                value: between_quotes(text, start),
                is_member,
                needs_quotes: false,
            });
        }
        rest if is_member && starts_json_value(rest) => (start..json::value_end(text, start), true),
        _ => (unquoted(text, head, start, place)?, false),
    };
    let is_absent = matches!(&text[value.clone()], b"" | b"null" | b"None" | b"nil");
    (!is_absent).then_some(Entry { value, is_member, needs_quotes: is_member })
}

fn starts_json_value(text: &[u8]) -> bool {
    let word = &text[..count(text, is_word)];
    matches!(text, [b'{' | b'[' | b'-' | b'0'..=b'9', ..])
        || matches!(word, b"null" | b"true" | b"false" | b"None" | b"True" | b"False" | b"nil")
}

/// Where a key stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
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
    fn after(before: &[u8]) -> Self {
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
fn unquoted(text: &[u8], head: Range<usize>, start: usize, place: Place) -> Option<Range<usize>> {
    let has_colon = text[head.end - 1] == b':';
    let mut end = match text.get(start) {
        Some(b'{' | b'[') => json::value_end(text, start),
        _ => start,
    };
    while end < text.len() && !place.ends_value(&text[end..]) {
        end += 1;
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
fn between_quotes(text: &[u8], start: usize) -> Range<usize> {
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

/// The text of `<key>…</key>`, which starts at `start`.
fn element_text(text: &[u8], before: &[u8], key: &[u8], start: usize) -> Option<Range<usize>> {
    before.strip_suffix(b"<")?;
    let end = start + memchr(b'<', &text[start..])?;
    (end > start && text[end..].strip_prefix(b"</")?.starts_with(key)).then_some(start..end)
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn trim_end(text: &[u8], is_trimmed: impl Fn(u8) -> bool) -> &[u8] {
    &text[..text.iter().rposition(|byte| !is_trimmed(*byte)).map_or(0, |last| last + 1)]
}
