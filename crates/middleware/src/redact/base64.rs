//! Base64 within text: standard or URL-safe, with or without padding, on one line, wrapped, or as a
//! list of lines in quotes.

use std::{ops::Range, sync::LazyLock};

use data_encoding::{BASE64, BASE64_NOPAD, BASE64URL, BASE64URL_NOPAD, Encoding};

use super::search::is_text;
use crate::common::json::{next_string, unquote};

/// No software wraps at fewer columns.
const NARROWEST_LINE: usize = 16;

/// Lines that were joined with spaces, as by a shell, are at least this wide.
const NARROWEST_JOINED_LINE: usize = 60;

/// A wrapped line is shorter than this as a JSON string, also with escapes such as `\u002B`.
const LONGEST_QUOTED_LINE: usize = 160;

/// A longer line that is a whole number of groups is taken to have nothing stuck to its front.
const LONG_LINE: usize = 4096;

static TOLERANT: LazyLock<Encoding> = LazyLock::new(|| {
    let mut specification = BASE64_NOPAD.specification();
    specification.check_trailing_bits = false;
    specification.ignore.push_str(" \t\r\n\x0c\"',");
    specification.translate.from.push_str("-_");
    specification.translate.to.push_str("+/");
    specification.encoding().expect("the specification is consistent")
});

static SYMBOLS: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0_u8);
    while byte < 128 {
        table[byte as usize] =
            byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_');
        byte += 1;
    }
    table
};

fn is_symbol(byte: u8) -> bool {
    SYMBOLS[usize::from(byte)]
}

/// How many bytes of a kind the text starts with.
pub(super) fn count(text: &[u8], is_counted: impl Fn(u8) -> bool) -> usize {
    text.iter().position(|byte| !is_counted(*byte)).unwrap_or(text.len())
}

/// The first stretch from `at` on of at least `shortest` bytes of a kind. Where there is none, it
/// looks at only some of the bytes.
pub(super) fn next_stretch(
    text: &[u8],
    mut at: usize,
    shortest: usize,
    is_of_kind: impl Fn(u8) -> bool,
) -> Option<Range<usize>> {
    while let Some(other) = text.get(at..at + shortest)?.iter().rposition(|it| !is_of_kind(*it)) {
        at += other + 1;
    }
    Some(at..at + shortest + count(&text[at + shortest..], is_of_kind))
}

/// A part of a text that could be base64.
pub(super) struct Run<'t> {
    pub(super) range: Range<usize>,
    /// Without the padding.
    written: &'t [u8],
    symbols: usize,
}

impl<'t> Run<'t> {
    /// Each run that could hold `bytes` bytes.
    pub(super) fn find_all(text: &'t [u8], bytes: usize) -> impl Iterator<Item = Self> {
        let shortest = (bytes.min(NARROWEST_LINE) * 4).div_ceil(3).clamp(6, NARROWEST_LINE);
        let mut at = 0;
        std::iter::from_fn(move || {
            let run = Self::starting_with(text, next_stretch(text, at, shortest, is_symbol)?);
            at = run.range.end;
            Some(run)
        })
    }

    /// The text as one run, if it holds nothing else.
    pub(super) fn whole(text: &'t [u8]) -> Option<Self> {
        let is_filler = |byte: &u8| byte.is_ascii_whitespace() || *byte == b'=';
        let written = &text[..text.iter().rposition(|byte| !is_filler(byte))? + 1];
        let symbols = written.iter().filter(|byte| is_symbol(**byte)).count();
        let spaces = || written.iter().filter(|byte| byte.is_ascii_whitespace()).count();
        let is_whole = symbols == written.len() || symbols + spaces() == written.len();
        is_whole.then_some(Self { range: 0..text.len(), written, symbols })
    }

    fn starting_with(text: &'t [u8], mut line: Range<usize>) -> Self {
        let (start, mut symbols) = (line.start, line.len());
        while let Some(next) = next_line(text, &line) {
            symbols += next.len();
            line = next;
        }
        let end = line.end + padding(&text[line.end..]);
        Self { range: start..end, written: &text[start..line.end], symbols }
    }

    /// How many symbols may stand before the base64 proper, as a path does in a URL. Only the
    /// remainder by four matters.
    pub(super) fn offsets(&self) -> Range<usize> {
        let is_long_line = self.symbols == self.written.len() && self.symbols > LONG_LINE;
        if is_long_line && self.range.len().is_multiple_of(4) { 0..1 } else { 0..4 }
    }

    /// How many bytes it holds after `offset` symbols.
    pub(super) fn decoded_len(&self, offset: usize) -> usize {
        (self.symbols - offset) * 3 / 4
    }

    pub(super) fn decode(&self, offset: usize) -> Option<Vec<u8>> {
        // One symbol by itself holds no byte.
        let spare = usize::from((self.symbols - offset) % 4 == 1);
        TOLERANT.decode(&self.written[offset..self.written.len() - spare]).ok()
    }

    pub(super) fn is_url_safe(&self) -> bool {
        memchr::memchr2(b'-', b'_', self.written).is_some()
    }

    /// `bytes` in the same alphabet, and padded unless this run shows that its writer does not pad.
    pub(super) fn encode(&self, bytes: &[u8]) -> Vec<u8> {
        let has_padding = self.range.len() > self.written.len();
        let encoding = match (self.is_url_safe(), has_padding) {
            (true, true) => BASE64URL,
            (true, false) => BASE64URL_NOPAD,
            (false, false) if !self.symbols.is_multiple_of(4) => BASE64_NOPAD,
            (false, _) => BASE64,
        };
        encoding.encode(bytes).into_bytes()
    }
}

fn padding(text: &[u8]) -> usize {
    text.iter().take(2).take_while(|byte| **byte == b'=').count()
}

/// The symbols that continue a wrapped `line`.
fn next_line(text: &[u8], line: &Range<usize>) -> Option<Range<usize>> {
    if let Some(next) = next_quoted_line(text, line) {
        return Some(next);
    }
    let start = line.end + count(&text[line.end..], |byte| byte.is_ascii_whitespace());
    let is_break = text[line.end..start].contains(&b'\n');
    if line.len() < if is_break { NARROWEST_LINE } else { NARROWEST_JOINED_LINE } {
        return None;
    }
    let next = start..start + count(&text[start..], is_symbol);
    // `name: …` or `NAME=…` is the next entry of a file.
    let after = text.get(next.end + padding(&text[next.end..]));
    let is_name =
        next.len() < NARROWEST_LINE && after.is_some_and(|it| *it == b':' || is_symbol(*it));
    (!next.is_empty() && !is_name).then_some(next)
}

/// The symbols of the next string, if `line` ends its own and both could be lines of one text.
fn next_quoted_line(text: &[u8], line: &Range<usize>) -> Option<Range<usize>> {
    let gap = |at: usize| at + count(&text[at..], |it| it == b',' || it.is_ascii_whitespace());
    let closing = gap(line.end);
    let quote = text.get(closing).filter(|it| is_full_line(line.len()) && b"\"'".contains(it))?;
    let opening = Some(gap(closing + 1)).filter(|at| text.get(*at) == Some(quote))?;
    let next = opening + 1..opening + 1 + count(&text[opening + 1..], is_symbol);
    let after = text[next.end + padding(&text[next.end..])..].trim_ascii_start();
    let is_key = after.strip_prefix(&[*quote])?.trim_ascii_start().starts_with(b":");
    let line = &text[next.start..next.end + padding(&text[next.end..])];
    (is_further_line(line) && !is_key).then_some(next)
}

/// Whether a line of wrapped base64 other than the last can have this many symbols.
fn is_full_line(symbols: usize) -> bool {
    matches!(symbols, 60 | 64 | 72 | 76)
}

/// Whether symbols can follow a full line. Without padding, only what they decode to tells a last
/// line from a word.
fn is_further_line(line: &[u8]) -> bool {
    (!line.is_empty() && line.len().is_multiple_of(4))
        || TOLERANT.decode(line).is_ok_and(|bytes| is_text(&bytes))
}

/// The end of the items of a JSON array that are lines of base64, from the one at `first` on, if
/// there are several.
pub(super) fn end_of_listed_lines(json: &[u8], first: Range<usize>) -> Option<usize> {
    // Whether a string has only symbols, padding and a line's end, and the first two pass a test.
    let holds = |string: &Range<usize>, test: fn(&[u8]) -> bool| {
        json.get(string.clone()).filter(|it| it.len() >= 2).map(unquote).is_some_and(|line| {
            let width = count(line.as_bytes(), |byte| is_symbol(byte) || byte == b'=');
            matches!(&line[width..], "" | "\n" | "\r\n") && test(line[..width].as_bytes())
        })
    };
    let mut last = first.clone();
    while (NARROWEST_JOINED_LINE..LONGEST_QUOTED_LINE).contains(&last.len())
        && holds(&last, |line| is_full_line(line.len()))
        && let Some(next) = next_string(json, last.end)
        && next.len() < LONGEST_QUOTED_LINE
        && holds(&next, is_further_line)
        && !json[next.end..].trim_ascii_start().starts_with(b":")
    {
        last = next;
    }
    (last != first).then_some(last.end)
}
