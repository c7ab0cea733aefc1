//! Finds secrets that an editor, a terminal or a YAML writer has wrapped over lines.

use std::cmp::Reverse;

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::{Capture, Hir, HirKind, Repetition};

/// A longer literal is not looked for where it is wrapped.
const LONGEST_LITERAL: usize = 4096;

/// A shorter line was ended on purpose.
const NARROWEST_PAGE: usize = 40;

/// What may stand between any two characters of a word.
const BREAK: &str = r"(?:\r?\n[ \t]*)?";

/// What may stand in place of a space.
const SPACE: &str = r"(?:[ \t]*\r?\n[ \t>#]*|[ \t]+)";

/// Matches any of the literals, with line breaks at any places.
pub(super) fn literals(literals: &[&str]) -> Result<Option<Regex>, regex::Error> {
    let word = |word: &str| {
        let characters = word.chars().map(|it| regex::escape(it.encode_utf8(&mut [0; 4])));
        characters.collect::<Vec<_>>().join(BREAK)
    };
    let phrase = |text: &&str| text.split_whitespace().map(word).collect::<Vec<_>>().join(SPACE);
    let mut literals: Vec<_> = literals.iter().filter(|it| it.len() <= LONGEST_LITERAL).collect();
    // Of two that start at one place, the first is taken.
    literals.sort_by_key(|literal| Reverse(literal.len()));
    let all = literals.into_iter().map(phrase).collect::<Vec<_>>().join("|");
    (!all.is_empty()).then(|| RegexBuilder::new(&all).size_limit(usize::MAX).build()).transpose()
}

/// Matches what the pattern does, with line breaks at any places.
pub(super) fn pattern(pattern: &Hir) -> Hir {
    let line_break = regex_syntax::parse(BREAK).expect("a constant pattern is valid");
    with_break_after_each(pattern, &line_break)
}

fn with_break_after_each(hir: &Hir, line_break: &Hir) -> Hir {
    let inner = |hir: &Hir| with_break_after_each(hir, line_break);
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => hir.clone(),
        HirKind::Class(_) => Hir::concat(vec![hir.clone(), line_break.clone()]),
        HirKind::Literal(text) => Hir::concat(
            text.0.iter().flat_map(|&byte| [Hir::literal([byte]), line_break.clone()]).collect(),
        ),
        HirKind::Repetition(it) => {
            Hir::repetition(Repetition { sub: inner(&it.sub).into(), ..*it })
        }
        HirKind::Capture(it) => Hir::capture(Capture { sub: inner(&it.sub).into(), ..it.clone() }),
        HirKind::Concat(parts) => Hir::concat(parts.iter().map(inner).collect()),
        HirKind::Alternation(choices) => Hir::alternation(choices.iter().map(inner).collect()),
    }
}

/// Where the first line from `start` on ends that is too short to have been wrapped.
pub(super) fn paragraph_end(text: &[u8], start: usize) -> usize {
    let is_short = |end: &usize| {
        end.checked_sub(NARROWEST_PAGE).is_none_or(|start| text[start..*end].contains(&b'\n'))
    };
    let mut ends = memchr::memchr_iter(b'\n', &text[start..]).map(|end| start + end);
    ends.find(is_short).unwrap_or(text.len())
}
