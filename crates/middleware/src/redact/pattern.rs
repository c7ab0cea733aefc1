//! A regular expression that matches secrets.

use std::{error::Error, ops::Range};

use memchr::memrchr;
use regex_automata::{
    Anchored, Input,
    meta::{Config, Regex},
};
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
    end: usize,
    /// The group `secret`, or else the whole match.
    pub(super) secret: Range<usize>,
}

impl Pattern {
    /// The error does not quote the pattern, which may hold a part of a secret.
    pub(super) fn new(source: &str) -> Result<Self, String> {
        let hir = ParserBuilder::new().utf8(false).build().parse(source).map_err(cause)?;
        let config = Regex::config().utf8_empty(false);
        let regex = compile(&hir, config.clone())?;
        let (prefix, shortest) = (prefix_length(&hir), hir.properties().minimum_len().unwrap_or(0));
        let has_prefix = prefix >= 3;
        let is_token = has_prefix && shortest >= prefix + SHORTEST_TOKEN_BODY;
        // It is a few times as large as a pattern that has just passed the limit.
        let wrapped = || compile(&wrapped::pattern(&hir), config.nfa_size_limit(None));
        Ok(Self { regex, wrapped: is_token.then(wrapped).transpose()?, has_prefix, shortest })
    }

    pub(super) fn find_all(&self, text: &[u8]) -> impl Iterator<Item = Match> {
        // Finding groups is slow, and most texts hold no secret.
        let whole = self.regex.find_iter(text).map(|found| found.range());
        let whole = whole.filter_map(move |range| Match::starting(&self.regex, text, range));
        let wrapped = self.wrapped.iter().filter(|_| text.contains(&b'\n'));
        whole.chain(wrapped.flat_map(move |wrapped| self.find_wrapped(wrapped, text)))
    }

    /// The tokens that only match once their lines are joined.
    fn find_wrapped(&self, wrapped: &Regex, text: &[u8]) -> impl Iterator<Item = Match> {
        let (mut at, mut paragraph_end) = (0, 0);
        std::iter::from_fn(move || {
            loop {
                // The longest match could run on through all the tokens of a list.
                let shortest = wrapped.find(Input::new(text).range(at..).earliest(true))?;
                let start = shortest.start();
                if start >= paragraph_end {
                    paragraph_end = wrapped::paragraph_end(text, start);
                }
                at = shortest.end();
                if ends_in_word(&text[..start]) {
                    continue;
                }
                if let Some(whole) = Match::starting(&self.regex, text, start..paragraph_end) {
                    at = whole.end;
                } else if let Some(mut found) = Match::starting(wrapped, text, start..paragraph_end)
                {
                    let token = text[start..found.end].trim_ascii_end();
                    found.secret.end = found.secret.end.min(start + token.len());
                    // What it took from its last line may be the start of the next token.
                    at = memrchr(b'\n', token).map_or(found.end, |newline| start + newline + 1);
                    return Some(found);
                }
            }
        })
    }
}

impl Match {
    /// The match that starts where `range` does, and ends within it.
    fn starting(regex: &Regex, text: &[u8], range: Range<usize>) -> Option<Self> {
        let mut groups = regex.create_captures();
        regex.captures(Input::new(text).range(range).anchored(Anchored::Yes), &mut groups);
        let whole = groups.get_match()?;
        let secret = groups.get_group_by_name("secret").unwrap_or(whole.span()).range();
        Some(Self { start: whole.start(), end: whole.end(), secret })
    }
}

fn compile(hir: &Hir, config: Config) -> Result<Regex, String> {
    let built = Regex::builder().configure(config).build_from_hir(hir);
    built.map_err(|error| error.source().map_or_else(|| cause(&error), cause))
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
