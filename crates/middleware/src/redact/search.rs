//! Finds secrets in a text, through any nesting of escapes, base64 and JSON.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::{
    base64::{Run, next_stretch},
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

#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    pub(super) secrets: &'a Secrets,
    pub(super) replacement: &'a Replacement,
    /// How many encodings have been undone.
    pub(super) depth: usize,
}

impl<'a> Search<'a> {
    /// The edits of a text, merged.
    pub(super) fn text(self, text: &[u8]) -> Found<'a> {
        self.decoding(text, Vec::new())
    }

    /// The edits of what stands between the quotes of a JSON string.
    pub(super) fn string(self, written: &[u8]) -> Found<'a> {
        self.decoding(written, vec![(Escape::Backslash, Vec::new())])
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
            || (is_short && distinctive.matches(text).next().is_some());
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
        let mut edits = loop {
            let search = self.deeper(levels.len())?;
            if text.len() < self.secrets.shortest {
                break Vec::new();
            }
            if is_document(&text) {
                break search.document(&text)?;
            }
            let plain = search.plain(&text)?;
            let Some((escape, decoded)) =
                Escape::ALL.into_iter().find_map(|escape| Some((escape, escape.decode(&text)?)))
            else {
                break search.merged(plain, search.base64(&text)?)?;
            };
            levels.push((escape, plain));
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

    pub(super) fn hide(self, range: std::ops::Range<usize>) -> Edit<'a> {
        Edit::new(range, self.replacement.text.as_bytes())
    }

    /// The secrets that are written out as they are.
    pub(super) fn plain(self, text: &[u8]) -> Found<'a> {
        let values = self.secrets.values(text).map(|value| match &text[value.clone()] {
            [b'"', .., b'"'] | [b'\'', .., b'\''] => self.hide(value.start + 1..value.end - 1),
            _ => Edit::new(value, self.replacement.quoted.as_bytes()),
        });
        let others = self.secrets.literals(text).chain(self.secrets.matches(text));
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
        self.merged(edits, self.plain(json)?)
    }

    fn base64(self, text: &[u8]) -> Found<'a> {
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
            edits.extend(edit);
            if edits.len() > MAX_EDITS {
                return Err(Unchecked);
            }
        }
        Ok(edits)
    }

    /// What a run decodes to, redacted, if it holds a secret.
    fn within(self, run: &Run<'_>, offset: usize) -> Result<Option<Vec<u8>>, Unchecked> {
        let Some(bytes) = run.decode(offset) else { return Ok(None) };
        let edits =
            if is_text(&bytes) { self.deeper(1)?.text(&bytes)? } else { self.binary(&bytes)? };
        Ok(edit::apply(&edits, &bytes))
    }

    /// Looks for literals everywhere, and for all else in the text that the data contains.
    fn binary(self, bytes: &[u8]) -> Found<'a> {
        let is_printable = |byte| matches!(byte, 0 | b'\t' | b'\n' | b'\r' | b' '..=b'~');
        let (mut edits, mut at) = (Vec::new(), 0);
        while let Some(stretch) = next_stretch(bytes, at, SHORTEST_TEXT_IN_BINARY, is_printable) {
            let text = &bytes[stretch.clone()];
            if text.iter().filter(|byte| **byte != 0).nth(SHORTEST_TEXT_IN_BINARY - 1).is_some() {
                let found = self.deeper(1)?.text(text)?;
                edits.extend(found.into_iter().map(|edit| edit.shifted(stretch.start)));
            }
            if edits.len() > MAX_EDITS {
                return Err(Unchecked);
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

fn is_document(text: &[u8]) -> bool {
    matches!(text.trim_ascii(), [b'{', .., b'}'] | [b'[', .., b']'])
        && serde_json::from_slice::<IgnoredAny>(text).is_ok()
}

/// Whether the bytes start like text in UTF-8, UTF-16 or a Latin code page.
fn is_text(bytes: &[u8]) -> bool {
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
