//! Replacements in a text. They are found in its decoded form and carried back to the text as it was
//! written, so that all around them stays byte for byte.

use std::{borrow::Cow, cmp::Reverse, ops::Range};

use mcp_extend::Payload;

use crate::common::escape::Escape;

pub(super) struct Edit<'a> {
    pub(super) range: Range<usize>,
    pub(super) with: Cow<'a, [u8]>,
    /// The replacement repeats some of what it replaces, as base64 that was encoded anew does.
    pub(super) keeps_text: bool,
}

impl<'a> Edit<'a> {
    pub(super) fn new(range: Range<usize>, with: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { range, with: with.into(), keeps_text: false }
    }

    /// The same edit, in a text that has `offset` more bytes in front.
    pub(super) fn shifted(mut self, offset: usize) -> Self {
        self.range = self.range.start + offset..self.range.end + offset;
        self
    }
}

/// Sorts edits and joins those that overlap, so that no part of a secret is left. Of two with the
/// same range, the first stays.
pub(super) fn merge<'a>(edits: &mut Vec<Edit<'a>>, replacement: &'a [u8]) {
    edits.sort_by_key(|edit| (edit.range.start, Reverse(edit.range.end)));
    edits.dedup_by(|later, earlier| {
        let overlaps = later.range.start < earlier.range.end;
        if overlaps {
            earlier.range.end = earlier.range.end.max(later.range.end);
            if earlier.keeps_text {
                *earlier = Edit::new(earlier.range.clone(), replacement);
            }
        }
        overlaps
    });
}

/// Turns merged edits of `escape.decode(text)` into edits of `text`.
pub(super) fn carry_back(edits: &mut [Edit<'_>], escape: Escape, text: &[u8]) {
    let mut escapes = escape.find_all(text).peekable();
    // The end of the last escape that was passed, in `text` and in its decoded form.
    let (mut written, mut decoded) = (0, 0);
    // An offset that falls within an escape moves outward.
    let mut locate = |offset: usize, is_end: bool| {
        while let Some((range, meaning)) = escapes.peek() {
            let start = decoded + (range.start - written);
            let end = start + meaning.len();
            if !is_end && (start..end).contains(&offset) {
                return range.start;
            }
            if if is_end { offset <= start } else { offset < end } {
                break;
            }
            (written, decoded) = (range.end, end);
            escapes.next();
        }
        written + offset.saturating_sub(decoded)
    };
    for edit in edits {
        edit.range = locate(edit.range.start, false)..locate(edit.range.end, true);
        if let Some(encoded) = encode(&edit.with, escape, &text[edit.range.clone()]) {
            edit.with = encoded.into();
        }
    }
}

/// `replacement` as it must be written in place of `replaced`, where that differs.
fn encode(replacement: &[u8], escape: Escape, replaced: &[u8]) -> Option<Vec<u8>> {
    match escape {
        Escape::Backslash
            if replacement.iter().any(|byte| matches!(byte, 0..b' ' | b'"' | b'\\')) =>
        {
            let string = Payload::from(&*String::from_utf8_lossy(replacement));
            let json = string.to_json();
            Some(json.as_bytes()[1..json.len() - 1].to_vec())
        }
        Escape::QuotedPrintable if replacement.contains(&b'=') => {
            Some(replacement.split(|byte| *byte == b'=').collect::<Vec<_>>().join(&b"=3D"[..]))
        }
        Escape::Wide => {
            let zeros = replaced.iter().skip(1).take(3).take_while(|byte| **byte == 0).count();
            Some(replacement.chunks(1).collect::<Vec<_>>().join(&[0; 3][..zeros]))
        }
        _ => None,
    }
}

/// Applies edits that come in order. It copies nothing until the first.
pub(super) struct Rewriter<'t> {
    text: &'t [u8],
    output: Option<Vec<u8>>,
    copied: usize,
}

impl<'t> Rewriter<'t> {
    pub(super) fn new(text: &'t [u8]) -> Self {
        Self { text, output: None, copied: 0 }
    }

    pub(super) fn apply(&mut self, edit: &Edit<'_>) {
        let output = self.output.get_or_insert_with(|| Vec::with_capacity(self.text.len() + 256));
        output.extend_from_slice(&self.text[self.copied..edit.range.start]);
        output.extend_from_slice(&edit.with);
        self.copied = edit.range.end;
    }

    /// The new text, if anything was applied.
    pub(super) fn finish(self) -> Option<Vec<u8>> {
        let mut output = self.output?;
        output.extend_from_slice(&self.text[self.copied..]);
        Some(output)
    }
}

pub(super) fn apply(edits: &[Edit<'_>], text: &[u8]) -> Option<Vec<u8>> {
    let mut rewriter = Rewriter::new(text);
    for edit in edits {
        rewriter.apply(edit);
    }
    rewriter.finish()
}
