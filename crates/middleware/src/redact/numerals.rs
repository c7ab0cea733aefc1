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

impl<'a> Search<'a> {
    /// Adds to `edits` those of the text that hex digits hold.
    pub(super) fn hex(self, text: &[u8], mut edits: Vec<Edit<'a>>) -> Found<'a> {
        let (shortest, mut at) = (SHORTEST_HEX.max(self.secrets.shortest * 2), 0);
        while let Some(digits) = next_stretch(text, at, shortest, |it| it.is_ascii_hexdigit()) {
            at = digits.end;
            let bytes = HEXLOWER_PERMISSIVE.decode(&text[digits.clone()]).unwrap_or_default();
            if is_text(&bytes) {
                for Edit { range, .. } in self.bytes(&bytes)? {
                    let written = self.hide(range.start * 2..range.end * 2);
                    Self::add(&mut edits, written.shifted(digits.start))?;
                }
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
