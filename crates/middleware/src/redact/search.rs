//! Finds secrets in a text, through any nesting of escapes, base64, compression and JSON.

use std::{borrow::Cow, ops::Range};

use memchr::{memchr, memmem, memrchr};
use serde::de::IgnoredAny;

use super::{
    base64::{Run, next_stretch},
    compressed::{self, Allowance},
    edit::{self, Edit},
    secrets::Secrets,
};
use crate::common::escape::Escape;

/// How many encodings may lie around a secret.
const MAX_DEPTH: usize = 16;

/// How many secrets one text may hold.
const MAX_EDITS: usize = 200_000;

/// In binary data, fewer printable bytes in a row are taken for chance.
const SHORTEST_TEXT_IN_BINARY: usize = 10;

/// A longer blob is taken to be a file, and not a token in the wrong place.
const LONGEST_BARE_SECRET: usize = 4096;

/// A text is past a limit, so none of it may be shown.
pub(super) struct Unchecked;

pub(super) type Found<'a> = Result<Vec<Edit<'a>>, Unchecked>;

/// What stands in a secret's place.
pub(super) struct Replacement {
    pub(super) text: String,
    /// As a JSON string.
    pub(super) quoted: String,
}

impl Replacement {
    /// As it stands between the quotes of a JSON string.
    pub(super) fn escaped(&self) -> &[u8] {
        &self.quoted.as_bytes()[1..self.quoted.len() - 1]
    }
}

#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    pub(super) secrets: &'a Secrets,
    pub(super) replacement: &'a Replacement,
    allowance: &'a Allowance,
    /// How many encodings have been undone.
    depth: usize,
    /// Quoted-printable is undone along with the other escapes.
    is_in_mail: bool,
    /// Of the secret keys, only those in quotes count.
    members_only: bool,
    /// Of the patterns, only those that start with a fixed text count.
    prefixed_only: bool,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        secrets: &'a Secrets,
        replacement: &'a Replacement,
        allowance: &'a Allowance,
    ) -> Self {
        let (depth, is_in_mail, members_only, prefixed_only) = Default::default();
        Self { secrets, replacement, allowance, depth, is_in_mail, members_only, prefixed_only }
    }

    /// The same search, for a text in which a key without quotes may not tell where its value ends.
    pub(super) fn members_only(self) -> Self {
        Self { members_only: true, ..self }
    }

    /// The same search, for bytes that may look like text by chance.
    pub(super) fn prefixed_only(self) -> Self {
        Self { prefixed_only: true, ..self }
    }

    /// The edits of a text, merged.
    pub(super) fn text(self, text: &[u8]) -> Found<'a> {
        self.decoding(text, Vec::new())
    }

    /// The edits of what stands between the quotes of a JSON string.
    pub(super) fn string(self, written: &[u8]) -> Found<'a> {
        match memchr(b'\\', written) {
            Some(_) => self.decoding(written, vec![(Escape::Backslash, Vec::new())]),
            None => {
                let mut edits = self.deeper(1)?.text(written)?;
                // The replacements may need escapes all the same.
                edit::carry_back(&mut edits, Escape::Backslash, written);
                Ok(edits)
            }
        }
    }

    /// The edits of a JSON string that must stay base64, if that is what it holds. Patterns that
    /// could match its symbols by chance are tried only on what they decode to.
    pub(super) fn blob(self, written: &[u8], distinctive: &Secrets) -> Found<'a> {
        let decoded = Escape::Backslash.decode(written);
        let text = decoded.as_deref().unwrap_or(written);
        let is_short = text.len() <= LONGEST_BARE_SECRET;
        let run = Run::whole(text).filter(|run| !(is_short && run.is_url_safe()));
        let Some(run) = run else { return self.string(written) };
        // Many secrets are made of the same symbols.
        let is_bare_secret = distinctive.literals(text).next().is_some()
            || self.secrets.literals(text).any(|found| found.len() * 2 > text.len())
            || (is_short && distinctive.matches(text, true).next().is_some());
        let redacted = if is_bare_secret {
            Some(self.replacement.text.as_bytes().to_vec())
        } else {
            self.within(&run, 0)?
        };
        let edit = |bytes: Vec<u8>| Edit::new(0..written.len(), run.encode(&bytes));
        Ok(redacted.map(edit).into_iter().collect())
    }

    /// Undoes one kind of escape after another, and looks at the text after each. `levels` has the
    /// escapes so far, each with the edits that were found before it was undone.
    fn decoding(self, written: &[u8], mut levels: Vec<(Escape, Vec<Edit<'a>>)>) -> Found<'a> {
        let mut text = replay(written, &levels);
        let escapes = if self.is_in_mail { &Escape::ALL[..] } else { &Escape::USUAL };
        let mut edits = loop {
            let search = self.deeper(levels.len())?;
            if text.len() < self.secrets.shortest {
                break Vec::new();
            }
            if is_document(&text) {
                break search.document(&text)?;
            }
            let plain = search.plain(&text)?;
            // A line has one margin. What looks like a further one is a column of a table.
            let has_margin = !levels.iter().any(|(escape, _)| *escape == Escape::Margin);
            let mut left = escapes.iter().filter(|escape| has_margin || **escape != Escape::Margin);
            let Some((escape, decoded)) =
                left.find_map(|escape| Some((*escape, escape.decode(&text)?)))
            else {
                let encoded =
                    search.byte_lists(&text, search.hex(&text, search.base64(&text)?)?)?;
                break search.quoted_printable(&text, search.merged(plain, encoded)?)?;
            };
            // PostgreSQL writes `\x` once, before all the bytes of a value.
            let has_bytea = escape == Escape::Backslash && memmem::find(&text, br"\x").is_some();
            levels.push((escape, if has_bytea { search.hex(&text, plain)? } else { plain }));
            text = decoded.into();
        };
        // Keeping each level's text would take many times the memory, so it is decoded again.
        drop(text);
        while let Some((escape, outer)) = levels.pop() {
            if !edits.is_empty() {
                edit::carry_back(&mut edits, escape, &replay(written, &levels));
            }
            edits = self.merged(outer, edits)?;
        }
        Ok(edits)
    }

    fn deeper(self, levels: usize) -> Result<Self, Unchecked> {
        let depth = self.depth + levels;
        if depth > MAX_DEPTH { Err(Unchecked) } else { Ok(Self { depth, ..self }) }
    }

    fn merged(
        self,
        mut edits: Vec<Edit<'a>>,
        more: impl IntoIterator<Item = Edit<'a>>,
    ) -> Found<'a> {
        edits.extend(more.into_iter().take(MAX_EDITS + 1));
        if edits.len() > MAX_EDITS {
            return Err(Unchecked);
        }
        edit::merge(&mut edits, self.replacement.text.as_bytes());
        Ok(edits)
    }

    pub(super) fn add(edits: &mut Vec<Edit<'a>>, edit: Edit<'a>) -> Result<(), Unchecked> {
        edits.push(edit);
        if edits.len() > MAX_EDITS { Err(Unchecked) } else { Ok(()) }
    }

    pub(super) fn hide(self, range: Range<usize>) -> Edit<'a> {
        Edit::new(range, self.replacement.text.as_bytes())
    }

    /// The secrets that are written out as they are.
    pub(super) fn plain(self, text: &[u8]) -> Found<'a> {
        let entries = self.secrets.entries(text).filter(|it| it.is_member || !self.members_only);
        let values = entries.map(|entry| match entry.needs_quotes {
            true => Edit::new(entry.value, self.replacement.quoted.as_bytes()),
            false => self.hide(entry.value),
        });
        let others =
            self.secrets.literals(text).chain(self.secrets.matches(text, self.prefixed_only));
        self.merged(Vec::new(), values.chain(others.map(|range| self.hide(range))))
    }

    /// Goes through a text that is all JSON value by value, so that it stays JSON.
    fn document(self, json: &[u8]) -> Found<'a> {
        let mut edits = Vec::new();
        self.deeper(1)?.data(json, &mut |edit| {
            if edits.len() <= MAX_EDITS {
                edits.push(edit);
            }
        });
        // A pattern may also span members, as `"token": "\w+"` does.
        self.merged(edits, self.members_only().plain(json)?)
    }

    /// Adds to `edits` what is found only if the text is read as quoted-printable. Much other text
    /// looks like that, as `KEY=41` does, so this is a second reading of the lines that may be.
    fn quoted_printable(self, text: &[u8], edits: Vec<Edit<'a>>) -> Found<'a> {
        if self.is_in_mail {
            return Ok(edits);
        }
        let is_new = |found: &Edit<'_>| {
            let earlier = &edits[..edits.partition_point(|it| it.range.start <= found.range.start)];
            earlier.last().is_none_or(|it| it.range.end < found.range.end)
        };
        let mut more = Vec::new();
        for lines in quoted_printable_lines(text) {
            let found = Self { is_in_mail: true, ..self }.text(&text[lines.clone()])?;
            for edit in found.into_iter().map(|edit| edit.shifted(lines.start)).filter(is_new) {
                Self::add(&mut more, edit)?;
            }
        }
        self.merged(edits, more)
    }

    pub(super) fn base64(self, text: &[u8]) -> Found<'a> {
        let mut edits = Vec::new();
        for run in Run::find_all(text, self.secrets.shortest) {
            let mut edit = None;
            for offset in run.offsets() {
                match self.within(&run, offset)? {
                    None => {}
                    Some(bytes) if offset == 0 => {
                        let anew = Edit::new(run.range.clone(), run.encode(&bytes));
                        edit = Some(Edit { keeps_text: true, ..anew });
                    }
                    // There is no telling where the base64 starts, so all of the run goes.
                    Some(_) => edit = Some(self.hide(run.range.clone())),
                }
            }
            if let Some(edit) = edit {
                Self::add(&mut edits, edit)?;
            }
        }
        Ok(edits)
    }

    /// What a run decodes to, redacted, if it holds a secret.
    fn within(self, run: &Run<'_>, offset: usize) -> Result<Option<Vec<u8>>, Unchecked> {
        if run.decoded_len(offset) < self.secrets.shortest {
            return Ok(None);
        }
        run.decode(offset).map_or(Ok(None), |bytes| self.file(&bytes))
    }

    /// A file without its secrets, if it has any.
    pub(super) fn file(self, bytes: &[u8]) -> Result<Option<Vec<u8>>, Unchecked> {
        if self.is_compressed_secret(bytes)? {
            return Ok(Some(self.replacement.text.as_bytes().to_vec()));
        }
        Ok(edit::apply(&self.bytes(bytes)?, bytes))
    }

    /// The edits of what an encoding or compression held.
    pub(super) fn bytes(self, bytes: &[u8]) -> Found<'a> {
        if is_text(bytes) { self.deeper(1)?.text(bytes) } else { self.binary(bytes) }
    }

    fn is_compressed_secret(self, bytes: &[u8]) -> Result<bool, Unchecked> {
        compressed::any_part(bytes, self.allowance, |part| {
            let search = self.deeper(1)?;
            Ok(search.is_compressed_secret(part)? || !search.bytes(part)?.is_empty())
        })
    }

    /// Looks for literals everywhere, and for all else in the text that the data contains.
    fn binary(self, bytes: &[u8]) -> Found<'a> {
        let is_printable = |byte| matches!(byte, 0 | b'\t' | b'\n' | b'\r' | b' '..=b'~');
        let (mut edits, mut at) = (Vec::new(), 0);
        while let Some(stretch) = next_stretch(bytes, at, SHORTEST_TEXT_IN_BINARY, is_printable) {
            let text = &bytes[stretch.clone()];
            if text.iter().filter(|byte| **byte != 0).nth(SHORTEST_TEXT_IN_BINARY - 1).is_some() {
                for edit in self.deeper(1)?.text(text)? {
                    Self::add(&mut edits, edit.shifted(stretch.start))?;
                }
            }
            at = stretch.end;
        }
        self.merged(edits, self.secrets.literals(bytes).map(|range| self.hide(range)))
    }
}

/// The text with the escapes of `levels` undone.
fn replay<'t>(written: &'t [u8], levels: &[(Escape, Vec<Edit<'_>>)]) -> Cow<'t, [u8]> {
    let undo = |text: Cow<'t, [u8]>, (escape, _): &(Escape, _)| {
        escape.decode(&text).map_or(text, Cow::Owned)
    };
    levels.iter().fold(written.into(), undo)
}

/// Each line that has an escape of quoted-printable, with the lines that it joins to itself.
fn quoted_printable_lines(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut escapes = Escape::QuotedPrintable.find_all(text).map(|(range, _)| range).peekable();
    let line_end = |at: usize| memchr(b'\n', &text[at..]).map_or(text.len(), |offset| at + offset);
    std::iter::from_fn(move || {
        let first = escapes.next()?;
        let start = memrchr(b'\n', &text[..first.start]).map_or(0, |at| at + 1);
        let mut end = line_end(first.end);
        while let Some(escape) = escapes.next_if(|escape| escape.start < end) {
            if escape.end > end {
                end = line_end(escape.end);
            }
        }
        Some(start..end)
    })
}

fn is_document(text: &[u8]) -> bool {
    matches!(text.trim_ascii(), [b'{', .., b'}'] | [b'[', .., b']'])
        && serde_json::from_slice::<IgnoredAny>(text).is_ok()
}

/// Whether the bytes start like text in UTF-8, UTF-16 or a Latin code page.
pub(super) fn is_text(bytes: &[u8]) -> bool {
    let (mut ordinary, mut odd) = (0, 0);
    for chunk in bytes[..bytes.len().min(1024)].utf8_chunks() {
        for byte in chunk.valid().bytes() {
            match byte {
                0 => {}
                b'\t' | b'\n' | b'\r' | 0x1b | b' '.. => ordinary += 1,
                _ => odd += 1,
            }
        }
        // 0xFE and 0xFF make up a byte order mark.
        odd += chunk.invalid().iter().filter(|byte| **byte < 0xfe).count();
    }
    ordinary > odd * 8
}
