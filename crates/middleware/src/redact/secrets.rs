//! What counts as a secret, and where one stands in plain text.

use std::{collections::BTreeSet, ops::Range};

use aho_corasick::AhoCorasick;
use mcp_extend::SetupError;
use regex::bytes::Regex;

use super::{
    entries::{Entry, Keys},
    keys::Key,
    pattern::{Pattern, ends_in_word},
    wrapped,
};
use crate::common::escape::Escape;

/// A line of a longer literal that has this many bytes is a secret by itself.
const SHORTEST_SECRET_LINE: usize = 12;

pub(super) struct Secrets {
    patterns: Vec<Pattern>,
    /// A match of a pattern counts only at the start of a word.
    needs_word_start: bool,
    literals: Option<AhoCorasick>,
    /// Matches the literals with a line break at any place.
    wrapped: Option<Regex>,
    keys: Vec<Key>,
    keys_in_text: Option<Keys>,
    /// No shorter text holds a secret, in any encoding.
    pub(super) shortest: usize,
}

impl Secrets {
    pub(super) fn new(
        patterns: &[Pattern],
        literals: &[&str],
        keys: &[String],
    ) -> Result<Self, SetupError> {
        let keys: Vec<_> = keys.iter().map(|name| Key::new(name)).collect();
        let forms: BTreeSet<_> = literals.iter().flat_map(|literal| forms(literal)).collect();
        let lengths = (patterns.iter().map(|pattern| pattern.shortest))
            .chain(forms.iter().map(Vec::len))
            .chain(keys.iter().map(|key| key.letters + ":0".len()));
        let shortest = lengths.min().unwrap_or(usize::MAX);
        Ok(Self {
            patterns: patterns.to_vec(),
            needs_word_start: false,
            literals: (!forms.is_empty()).then(|| AhoCorasick::new(&forms)).transpose()?,
            wrapped: wrapped::literals(literals)?,
            keys_in_text: (!keys.is_empty()).then(|| Keys::new(&keys)).transpose()?,
            keys,
            shortest,
        })
    }

    /// Those of the secrets that no id or name holds by chance: patterns that start with a fixed
    /// text, such as `sk-`, and literals that are neither very short nor a plain word.
    pub(super) fn distinctive(patterns: &[Pattern], literals: &[&str]) -> Result<Self, SetupError> {
        let is_unusual = |literal: &&str| {
            literal.len() >= if literal.chars().all(char::is_alphabetic) { 16 } else { 6 }
        };
        let patterns: Vec<_> = patterns.iter().filter(|it| it.has_prefix).cloned().collect();
        let literals: Vec<_> = literals.iter().copied().filter(is_unusual).collect();
        Ok(Self { needs_word_start: true, ..Self::new(&patterns, &literals, &[])? })
    }

    pub(super) fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    pub(super) fn is_key(&self, name: &str) -> bool {
        self.keys.iter().any(|key| key.covers(name))
    }

    pub(super) fn literals(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let found = self.literals.iter().flat_map(move |all| all.find_overlapping_iter(text));
        let wrapped = self.wrapped.iter().filter(|_| text.contains(&b'\n'));
        let wrapped = wrapped.flat_map(move |all| all.find_iter(text));
        found.map(|found| found.range()).chain(wrapped.map(|found| found.range()))
    }

    pub(super) fn matches(
        &self,
        text: &[u8],
        needs_prefix: bool,
    ) -> impl Iterator<Item = Range<usize>> {
        let patterns = self.patterns.iter().filter(move |it| it.has_prefix || !needs_prefix);
        patterns.flat_map(move |pattern| pattern.find_all(text)).filter_map(move |found| {
            let is_within_word = self.needs_word_start && ends_in_word(&text[..found.start]);
            (!is_within_word && !found.secret.is_empty()).then_some(found.secret)
        })
    }

    pub(super) fn entries(&self, text: &[u8]) -> impl Iterator<Item = Entry> {
        self.keys_in_text.iter().flat_map(move |keys| keys.entries(text))
    }
}

/// The ways to write a literal that undoing escapes does not lead back from.
fn forms(literal: &str) -> Vec<Vec<u8>> {
    let lines: Vec<_> = literal.lines().collect();
    let mut texts = vec![literal.to_owned(), lines.join("\n"), lines.join("\r\n")];
    // A log or a YAML file puts something before each line.
    let long = lines.iter().map(|line| line.trim()).filter(|it| it.len() >= SHORTEST_SECRET_LINE);
    texts.extend(long.map(String::from));
    // In an HTML form, and in the header of a mail.
    texts.extend(["+", "_"].map(|space| literal.replace(' ', space)));
    // In CSV; in SQL and YAML; and as shells quote it.
    texts.push(literal.replace('"', "\"\""));
    texts.extend(["''", r"'\''", r#"'"'"'"#].map(|quote| literal.replace('\'', quote)));
    texts.push(data_encoding::HEXLOWER.encode(literal.as_bytes()));
    texts.push(data_encoding::HEXUPPER.encode(literal.as_bytes()));
    // UTF-8 that was read as Latin-1.
    texts.push(literal.bytes().map(char::from).collect());

    let mut forms: Vec<_> = texts.into_iter().map(String::into_bytes).collect();
    // What looks like an escape within the literal may be undone along with the real ones.
    forms.extend(Escape::USUAL.iter().filter_map(|escape| escape.decode(literal.as_bytes())));
    if let Ok(latin1) = literal.chars().map(u8::try_from).collect::<Result<Vec<_>, _>>() {
        forms.push(String::from_utf8_lossy(&latin1).as_bytes().to_vec());
        forms.push(latin1);
    } else {
        forms.push(literal.encode_utf16().flat_map(u16::to_le_bytes).collect());
        forms.push(literal.encode_utf16().flat_map(u16::to_be_bytes).collect());
    }
    forms.retain(|form| !form.is_empty());
    forms
}
