//! What counts as a secret, and where one stands in plain text.

use std::{cmp::Reverse, collections::BTreeSet, ops::Range};

use aho_corasick::AhoCorasick;
use mcp_extend::SetupError;
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::{
    ParserBuilder,
    hir::{Hir, literal::Extractor},
};

use super::{
    entries::{Entry, Keys},
    keys::Key,
};
use crate::common::escape::Escape;

/// A line of a longer literal that has this many bytes is a secret by itself.
const SHORTEST_SECRET_LINE: usize = 12;

/// A longer literal is not looked for where it is wrapped.
const LONGEST_WRAPPED: usize = 4096;

struct Pattern {
    regex: Regex,
    has_prefix: bool,
}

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
        patterns: &[&str],
        literals: &[&str],
        keys: &[String],
    ) -> Result<Self, SetupError> {
        let keys: Vec<_> = keys.iter().map(|name| Key::new(name)).collect();
        let regexes = patterns.iter().zip(1..).map(compile).collect::<Result<_, _>>()?;
        let forms: BTreeSet<_> = literals.iter().flat_map(|literal| forms(literal)).collect();
        let lengths = (patterns.iter())
            .map(|it| parse(it).and_then(|hir| hir.properties().minimum_len()).unwrap_or(0))
            .chain(forms.iter().map(Vec::len))
            .chain(keys.iter().map(|key| key.letters + ":0".len()));
        let shortest = lengths.min().unwrap_or(usize::MAX);
        Ok(Self {
            patterns: regexes,
            needs_word_start: false,
            literals: (!forms.is_empty()).then(|| AhoCorasick::new(&forms)).transpose()?,
            wrapped: wrapped(literals)?,
            keys_in_text: (!keys.is_empty()).then(|| Keys::new(&keys)).transpose()?,
            keys,
            shortest,
        })
    }

    /// Those of the secrets that no id or name holds by chance: patterns that start with a fixed
    /// text, such as `sk-`, and literals that are neither very short nor a plain word.
    pub(super) fn distinctive(patterns: &[&str], literals: &[&str]) -> Result<Self, SetupError> {
        let is_unusual = |literal: &&str| {
            literal.len() >= if literal.chars().all(char::is_alphabetic) { 16 } else { 6 }
        };
        let patterns: Vec<_> = patterns.iter().copied().filter(|it| has_prefix(it)).collect();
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
        // Finding groups is slow, and most texts hold no secret.
        let matching = patterns.map(|it| &it.regex).filter(move |regex| regex.is_match(text));
        matching.flat_map(move |pattern| pattern.captures_iter(text)).filter_map(move |found| {
            let whole = found.get_match();
            let secret = found.name("secret").unwrap_or(whole).range();
            let is_within_word = self.needs_word_start && ends_in_word(&text[..whole.start()]);
            (!is_within_word && !secret.is_empty()).then_some(secret)
        })
    }

    pub(super) fn entries(&self, text: &[u8]) -> impl Iterator<Item = Entry> {
        self.keys_in_text.iter().flat_map(move |keys| keys.entries(text))
    }
}

fn parse(pattern: &str) -> Option<Hir> {
    ParserBuilder::new().utf8(false).build().parse(pattern).ok()
}

/// Whether the pattern starts with a fixed text, such as `sk-`.
fn has_prefix(pattern: &str) -> bool {
    let prefixes = parse(pattern).map(|hir| Extractor::new().extract(&hir));
    prefixes.and_then(|it| it.min_literal_len()).is_some_and(|len| len >= 3)
}

/// The error does not quote the pattern, which may hold a part of a secret.
fn compile((pattern, number): (&&str, usize)) -> Result<Pattern, String> {
    let regex = Regex::new(pattern).map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("pattern {number} is not a usable regular expression: {cause}")
    })?;
    Ok(Pattern { regex, has_prefix: has_prefix(pattern) })
}

/// Matches the literals as an editor, a terminal or a YAML writer wraps them.
fn wrapped(literals: &[&str]) -> Result<Option<Regex>, regex::Error> {
    const BREAK: &str = r"(?:\r?\n[ \t]*)?";
    const SPACE: &str = r"(?:[ \t]*\r?\n[ \t>#]*|[ \t]+)";
    let word = |word: &str| {
        let characters = word.chars().map(|it| regex::escape(it.encode_utf8(&mut [0; 4])));
        characters.collect::<Vec<_>>().join(BREAK)
    };
    let phrase = |text: &&str| text.split_whitespace().map(word).collect::<Vec<_>>().join(SPACE);
    let mut literals: Vec<_> = literals.iter().filter(|it| it.len() <= LONGEST_WRAPPED).collect();
    // Of two that start at one place, the first is taken.
    literals.sort_by_key(|literal| Reverse(literal.len()));
    let all = literals.into_iter().map(phrase).collect::<Vec<_>>().join("|");
    (!all.is_empty()).then(|| RegexBuilder::new(&all).size_limit(usize::MAX).build()).transpose()
}

fn ends_in_word(text: &[u8]) -> bool {
    text.last().is_some_and(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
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
