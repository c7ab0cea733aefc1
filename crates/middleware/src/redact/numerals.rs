//! Finds secrets in bytes that are written as numbers: in hex, or as a list such as `[115, 107]`,
//! which is the JSON of a buffer in Node and of a `Vec<u8>` in Rust.

use std::ops::Range;

use data_encoding::HEXLOWER_PERMISSIVE;
use memchr::memchr_iter;

use super::{
    base64::{count, next_stretch},
    edit::Edit,
    search::{Found, Search, Unchecked, is_text},
};

/// Fewer digits are as often a number or a word.
const SHORTEST_HEX: usize = 16;

/// No dump wraps at fewer digits, though its secrets may be longer.
const NARROWEST_DUMP: usize = 32;

impl<'a> Search<'a> {
    /// Adds to `edits` those of the text that hex digits hold.
    pub(super) fn hex(self, text: &[u8], mut edits: Vec<Edit<'a>>) -> Found<'a> {
        let shortest = self.secrets.shortest.saturating_mul(2).clamp(SHORTEST_HEX, NARROWEST_DUMP);
        let mut at = 0;
        while let Some(digits) = next_stretch(text, at, shortest, |it| it.is_ascii_hexdigit()) {
            at = digits.end;
            let Some(dump) = Dump::read(text, digits) else { continue };
            at = at.max(dump.position(dump.bytes.len() * 2 - 1) + 1);
            let found = self.bytes(&dump.bytes)?.into_iter().map(|edit| edit.range);
            for range in found.filter(|range| !range.is_empty()) {
                let written = dump.position(range.start * 2)..dump.position(range.end * 2 - 1) + 1;
                Self::add(&mut edits, self.hide(written))?;
            }
        }
        Ok(edits)
    }

    /// Adds to `edits` those of the lists of bytes in a text.
    pub(super) fn byte_lists(self, text: &[u8], mut edits: Vec<Edit<'a>>) -> Found<'a> {
        for edit in memchr_iter(b'[', text).filter_map(|start| self.byte_list(text, start)) {
            Self::add(&mut edits, edit)?;
        }
        Ok(edits)
    }

    /// The list of bytes at `start` without its secrets, if there is one and it has any.
    pub(super) fn byte_list(self, text: &[u8], start: usize) -> Option<Edit<'a>> {
        let (range, bytes) = read_list(text, start, self.secrets.shortest)?;
        let hidden = || Some(self.replacement.text.as_bytes().to_vec());
        // A list of temperatures or scores can spell a row of capitals or digits.
        let redacted = self.prefixed_only().file(&bytes).unwrap_or_else(|Unchecked| hidden())?;
        let list = serde_json::to_vec(&redacted).expect("bytes serialize");
        Some(Edit { keeps_text: true, ..Edit::new(range, list) })
    }
}

/// Text in hex, on one line or on several of one width, as `xxd -p` writes it.
struct Dump {
    start: usize,
    width: usize,
    /// The length of a line break.
    gap: usize,
    bytes: Vec<u8>,
}

impl Dump {
    fn read(text: &[u8], first: Range<usize>) -> Option<Self> {
        let width = first.len() / 2 * 2;
        // An odd number of digits was cut short at one end or the other.
        let (start, mut bytes) = (first.start..=first.end - width)
            .map(|start| (start, decode(&text[start..start + width])))
            .find(|(_, bytes)| is_text(bytes))?;
        let line_break = if text[first.end..].starts_with(b"\r") { &b"\r\n"[..] } else { b"\n" };
        let (mut rest, mut digits) = (&text[start + width..], width);
        while digits == width
            && let Some(line) = rest.strip_prefix(line_break)
        {
            digits = count(line, |byte| byte.is_ascii_hexdigit());
            let next = decode(&line[..digits / 2 * 2]);
            if digits > width || !is_text(&next) {
                break;
            }
            bytes.extend(next);
            rest = &line[digits..];
        }
        Some(Self { start, width, gap: line_break.len(), bytes })
    }

    /// Where a digit stands in the text.
    fn position(&self, digit: usize) -> usize {
        self.start + digit + digit / self.width * self.gap
    }
}

fn decode(digits: &[u8]) -> Vec<u8> {
    HEXLOWER_PERMISSIVE.decode(digits).expect("they are an even number of hex digits")
}

/// The list at `start` and its bytes, if it has `least` or more and nothing else. Go prints no
/// commas, and Java's bytes are signed.
fn read_list(text: &[u8], start: usize, least: usize) -> Option<(Range<usize>, Vec<u8>)> {
    let is_gap = |byte: u8| byte == b',' || byte.is_ascii_whitespace();
    let is_numeral = |byte: u8| byte == b'-' || byte.is_ascii_digit();
    let end = start + 1 + count(&text[start + 1..], |byte| is_gap(byte) || is_numeral(byte));
    let items = text[start + 1..end].split(|byte| is_gap(*byte)).filter(|it| !it.is_empty());
    if text.get(end) != Some(&b']') || (end - start) / 2 < least {
        return None;
    }
    let byte = |item| {
        let item = str::from_utf8(item).ok()?;
        item.parse().or_else(|_| item.parse().map(i8::cast_unsigned)).ok()
    };
    Some((start..end + 1, items.map(byte).collect::<Option<_>>()?))
}
