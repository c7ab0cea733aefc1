//! Patterns in which `*` stands for any text, and how surely a value fits one.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use crate::common::case;

/// The longest name, URI or argument that is compared with a rule. Each way to read one is a copy of
/// it, so a longer one would take many times its size.
pub(super) const LONGEST_TEXT: usize = 64 << 10;

/// Whether a value is what a rule describes. A rule that allows needs `Yes`; for one that denies,
/// `Unsure` is enough.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    No,
    /// It depends on how the server reads the value.
    Unsure,
    Yes,
}

impl Fit {
    pub(super) fn new(surely: bool, possibly: impl FnOnce() -> bool) -> Self {
        if surely {
            Self::Yes
        } else if possibly() {
            Self::Unsure
        } else {
            Self::No
        }
    }

    pub(super) fn any(fits: impl IntoIterator<Item = Self>) -> Self {
        fits.into_iter().max().unwrap_or(Self::No)
    }

    pub(super) fn all(fits: impl IntoIterator<Item = Self>) -> Self {
        fits.into_iter().min().unwrap_or(Self::Yes)
    }

    /// The fit of several values that the server may act on: sure only if they agree.
    pub(super) fn unanimous(fits: impl IntoIterator<Item = Self>) -> Self {
        let mut fits = fits.into_iter();
        let first = fits.next().unwrap_or(Self::Unsure);
        if first == Self::Unsure || fits.all(|fit| fit == first) { first } else { Self::Unsure }
    }
}

/// A pattern for the names of tools, prompts or methods.
#[derive(Debug, Clone)]
pub(super) struct Pattern {
    pub(super) text: String,
    folded: String,
}

impl Pattern {
    pub(super) fn new(text: &str) -> Self {
        Self { text: text.to_owned(), folded: fold(text).into_owned() }
    }

    /// `folded` is [`fold`] of `name`, which is made once for all patterns.
    pub(super) fn fit(&self, name: &str, folded: &str) -> Fit {
        Fit::new(matches(&self.text, name), || matches(&self.folded, folded))
    }
}

/// Whether `text` fits a pattern in which `*` stands for anything. It takes linear time.
pub(super) fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    let find = |inner| {
        middle.split('*').try_fold(inner, |text: &str, piece| Some(text.split_once(piece)?.1))
    };
    inner.and_then(find).is_some()
}

/// Like [`matches`], but `dir/*` also covers `dir`.
pub(super) fn covers(pattern: &str, path: &str) -> bool {
    matches(pattern, path) || pattern.strip_suffix("/*").is_some_and(|folder| matches(folder, path))
}

/// One spelling for all that differ only in case, Unicode normalization or surrounding space.
pub(super) fn fold(text: &str) -> Cow<'_, str> {
    let text = text.trim();
    if !text.is_ascii() {
        case::fold(text).nfc().collect()
    } else if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

/// Whether some JSON decoder takes these for one name, as with `dryRun`, `DryRun` and `dry_run`.
pub(super) fn is_same_key(one: &str, other: &str) -> bool {
    fn letters(key: &str) -> impl Iterator<Item = char> {
        case::fold(key).filter(|letter| !matches!(letter, '_' | '-'))
    }
    // Most keys differ in their first letter, which is far cheaper to compare in ASCII.
    let initial =
        |key: &str| key.bytes().find(|byte| !matches!(byte, b'_' | b'-')).filter(u8::is_ascii);
    match (initial(one), initial(other)) {
        (Some(one), Some(other)) if !one.eq_ignore_ascii_case(&other) => false,
        _ => one == other || letters(one).eq(letters(other)),
    }
}

/// Whether the author of `pattern` took it for a regular expression.
pub(super) fn is_regex(pattern: &str) -> bool {
    let before_stars = || pattern.match_indices('*').map(|(index, _)| &pattern[..index]);
    // `admin.*` and `*/.env.*` are plain patterns; `.*` and `write_.*` are not.
    let has_bare_dot_star = before_stars().any(|before| {
        before.strip_suffix('.').is_some_and(|before| !before.ends_with(char::is_alphanumeric))
    });
    let has_plain_star = before_stars().any(|before| !before.ends_with('.'));
    let pieces = [".+", "]+", "]*", ")*", ")?", "(?", "|", "\\w+", "\\d+"];
    (has_bare_dot_star && !has_plain_star)
        || pattern.starts_with('^')
        || pattern.ends_with('$')
        || pieces.iter().any(|piece| pattern.contains(piece))
}
