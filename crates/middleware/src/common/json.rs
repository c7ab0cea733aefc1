//! Walks JSON text that is known to be valid. Unlike a `Payload`, it keeps nothing for each member,
//! so a message of many tiny values costs no more memory than any other.

use std::{borrow::Cow, ops::Range};

use mcp_extend::Payload;

use super::escape::Escape;

static SEPARATES: [bool; 256] = space_and(b",:");
static ENDS_WORD: [bool; 256] = space_and(b",]}");

/// A table of the space, the control codes and these other bytes.
const fn space_and(others: &[u8]) -> [bool; 256] {
    let (mut table, mut index) = ([false; 256], 0);
    while index <= b' ' as usize {
        table[index] = true;
        if index < others.len() {
            table[others[index] as usize] = true;
        }
        index += 1;
    }
    table
}

/// The offset of the first byte from `at` on that is neither space nor a `,` or `:`.
#[inline]
pub(crate) fn next_token(json: &[u8], mut at: usize) -> usize {
    while json.get(at).is_some_and(|byte| SEPARATES[usize::from(*byte)]) {
        at += 1;
    }
    at
}

/// The end of the string whose opening quote is at `start`, or of the text if it has none.
#[inline(always)]
pub(crate) fn string_end(json: &[u8], start: usize) -> usize {
    let quote = json[start];
    let mut at = start + 1;
    // Most strings are too short for a call to `memchr` to pay. They are read eight bytes at a time.
    while at < start + 24
        && let Some(word) = json.get(at..).and_then(<[u8]>::first_chunk)
    {
        let word = u64::from_le_bytes(*word);
        let found = first_of(word, quote) | first_of(word, b'\\');
        if found == 0 {
            at += 8;
            continue;
        }
        at += found.trailing_zeros() as usize / 8;
        if json[at] == quote {
            return at + 1;
        }
        at += 2;
    }
    long_string_end(json, at, quote)
}

/// A mask whose lowest set bit lies in the first byte of `word` that is `byte`, or zero if none is.
#[inline]
fn first_of(word: u64, byte: u8) -> u64 {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let difference = word ^ (ONES * u64::from(byte));
    difference.wrapping_sub(ONES) & !difference & (ONES << 7)
}

#[inline(never)]
fn long_string_end(json: &[u8], mut at: usize, quote: u8) -> usize {
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr(quote, rest)) {
        let backslashes = json[at..at + found].iter().rev().take_while(|byte| **byte == b'\\');
        let is_escaped = backslashes.count() % 2 == 1;
        at += found + 1;
        if !is_escaped {
            return at;
        }
    }
    json.len()
}

/// The end of the number, `true`, `false` or `null` at `start`.
#[inline]
pub(crate) fn word_end(json: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while json.get(at).is_some_and(|byte| !ENDS_WORD[usize::from(*byte)]) {
        at += 1;
    }
    at
}

/// The end of the value at `start`, or of the text if that comes first. Strings may also have single
/// quotes, as where Python or JavaScript prints an object.
pub(crate) fn value_end(json: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start, 0_usize);
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' | b'\'' => at = string_end(json, at),
            b'{' | b'[' => (at, depth) = (at + 1, depth + 1),
            _ if depth == 0 => at = word_end(json, at),
            b'}' | b']' => (at, depth) = (at + 1, depth - 1),
            _ => at += 1,
        }
        if depth == 0 {
            break;
        }
    }
    at
}

/// The string, with its quotes, that follows a comma at `at`.
pub(crate) fn next_string(text: &[u8], at: usize) -> Option<Range<usize>> {
    let rest = text[at..].trim_ascii_start().strip_prefix(b",")?.trim_ascii_start();
    let start = text.len() - rest.len();
    matches!(rest, [b'"' | b'\'', ..]).then(|| start..string_end(text, start))
}

/// Where each item lies, of the array that starts at `start`.
pub(crate) fn items(json: &[u8], start: usize) -> impl Iterator<Item = Range<usize>> {
    let mut at = start + 1;
    std::iter::from_fn(move || {
        let start = next_token(json, at);
        if matches!(json.get(start)?, b']' | b'}') {
            return None;
        }
        at = value_end(json, start);
        Some(start..at)
    })
}

/// Where each key and value lie, of the object that starts at `start`.
pub(crate) fn members(
    json: &[u8],
    start: usize,
) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    let mut parts = items(json, start);
    std::iter::from_fn(move || parts.next().zip(parts.next()))
}

/// The items of `list` that `keep` accepts, or `None` if that is all of them.
pub(crate) fn retain_items(
    list: &Payload,
    mut keep: impl FnMut(&Payload) -> bool,
) -> Option<Payload> {
    let first_lost = list.iter_items().position(|item| !keep(&item))?;
    // `keep` is asked only once about each item.
    let mut known = std::iter::repeat_n(true, first_lost).chain([false]);
    Some(list.filter_map_items(|item| known.next().unwrap_or_else(|| keep(&item)).then_some(item)))
}

/// The text of a string, which is given with its quotes.
pub(crate) fn unquote(string: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(&string[1..string.len() - 1]) {
        Ok(written) => unescape(written),
        Err(_) => {
            unescape(&String::from_utf8_lossy(&string[1..string.len() - 1])).into_owned().into()
        }
    }
}

/// The text of what stands between the quotes of a string.
pub(crate) fn unescape(written: &str) -> Cow<'_, str> {
    match Escape::Backslash.decode(written.as_bytes()) {
        None => written.into(),
        Some(decoded) => into_string(decoded).into(),
    }
}

/// Bytes as text, without a copy unless some are not UTF-8.
pub(crate) fn into_string(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into())
}
