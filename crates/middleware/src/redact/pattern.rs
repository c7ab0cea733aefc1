//! A regular expression that matches secrets.

use std::ops::Range;

use regex::bytes::{Captures, Regex};
use regex_syntax::{
    ParserBuilder,
    hir::{Hir, literal::Extractor},
};

use super::wrapped;

/// Prose does not follow a fixed prefix with this many of a token's characters by chance.
const SHORTEST_TOKEN_BODY: usize = 12;

#[derive(Clone)]
pub(super) struct Pattern {
    regex: Regex,
    /// The same with line breaks, if the pattern is that of a long token.
    wrapped: Option<Regex>,
    /// It starts with a fixed text, such as `sk-`.
    pub(super) has_prefix: bool,
    /// The length of its shortest match.
    pub(super) shortest: usize,
}

pub(super) struct Match {
    pub(super) start: usize,
    /// The group `secret`, or else the whole match.
    pub(super) secret: Range<usize>,
}

impl Pattern {
    /// The error does not quote the pattern, which may hold a part of a secret.
    pub(super) fn new(source: &str) -> Result<Self, String> {
        let regex = Regex::new(source).map_err(cause)?;
        let hir = ParserBuilder::new().utf8(false).build().parse(source).map_err(cause)?;
        let (prefix, shortest) = (prefix_length(&hir), hir.properties().minimum_len().unwrap_or(0));
        let has_prefix = prefix >= 3;
        let is_token = has_prefix && shortest >= prefix + SHORTEST_TOKEN_BODY;
        let wrapped = is_token.then(|| wrapped::pattern(&hir)).transpose().map_err(cause)?;
        Ok(Self { regex, wrapped, has_prefix, shortest })
    }

    pub(super) fn find_all(&self, text: &[u8]) -> impl Iterator<Item = Match> {
        let wrapped = self.wrapped.as_ref().filter(|_| text.contains(&b'\n'));
        // Finding groups is slow, and most texts hold no secret.
        let has_any = wrapped.unwrap_or(&self.regex).is_match(text);
        has_any.then_some(()).into_iter().flat_map(move |()| {
            let whole = self.regex.captures_iter(text).map(|found| Match::of(&found));
            whole.chain(wrapped.into_iter().flat_map(move |regex| self.find_wrapped(regex, text)))
        })
    }

    /// The tokens that only match once their lines are joined.
    fn find_wrapped(&self, wrapped: &Regex, text: &[u8]) -> impl Iterator<Item = Match> {
        wrapped.find_iter(text).filter_map(move |found| {
            let range = wrapped::within_paragraph(text, found.range());
            if ends_in_word(&text[..range.start]) || self.regex.is_match(&text[range.clone()]) {
                return None;
            }
            let mut found = Match::of(&wrapped.captures_at(&text[..range.end], range.start)?);
            let secret = text[found.secret.clone()].trim_ascii_end();
            found.secret.end = found.secret.start + secret.len();
            Some(found)
        })
    }
}

impl Match {
    fn of(captures: &Captures<'_>) -> Self {
        let whole = captures.get_match();
        Self { start: whole.start(), secret: captures.name("secret").unwrap_or(whole).range() }
    }
}

fn prefix_length(hir: &Hir) -> usize {
    Extractor::new().extract(hir).min_literal_len().unwrap_or(0)
}

/// The last line of an error, which is the one that does not show the pattern.
fn cause(error: impl ToString) -> String {
    error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
}

pub(super) fn ends_in_word(text: &[u8]) -> bool {
    text.last().is_some_and(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
}
