//! Conditions on the arguments of a call.

use mcp_extend::Payload;

use super::{
    path::{self, Links, SEPARATORS, fold_path, is_absolute, is_within},
    pattern::{Fit, LONGEST_TEXT, covers, fold, is_regex, is_same_key, matches},
};

/// Up to here, a float holds every integer.
const EXACT_INTEGERS: f64 = (1_u64 << 53) as f64;

/// What an argument must be for a [`Rule`](super::Rule) to match.
///
/// A value that is missing, of another type, open to several readings, or a text of more than 64 KiB
/// never gains from a condition: a rule that allows does not match it, and one that denies does.
///
/// ```
/// use mcp_extend_middleware::access::{Condition, Rule};
///
/// let notes = Condition::under(["/srv/notes"]);
/// let rule = Rule::allow()
///     .tool("copy")
///     .argument("sources", Condition::each(notes.clone()))
///     .argument("target", notes.and(Condition::matches(["*.md"])))
///     .argument("options", Condition::member("overwrite", Condition::one_of([false])));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Condition(Test);

#[derive(Debug, Clone)]
enum Test {
    Under(Vec<String>),
    Matches(Vec<String>),
    OneOf(Vec<Payload>),
    Each(Box<Condition>),
    Member(String, Box<Condition>),
    Both(Box<[Condition; 2]>),
}

impl Condition {
    /// An absolute path that leads to one of these folders, or into it, once `..`, repeated
    /// separators and [links](super::Access::follow_links) are resolved.
    pub fn under(folders: impl IntoIterator<Item: Into<String>>) -> Self {
        Self(Test::Under(folders.into_iter().map(Into::into).collect()))
    }

    /// Text that fits one of these patterns, in which `*` stands for anything. A path is resolved
    /// first, as for [`under`](Self::under).
    pub fn matches(patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self(Test::Matches(patterns.into_iter().map(Into::into).collect()))
    }

    /// One of these strings, numbers or booleans.
    pub fn one_of(values: impl IntoIterator<Item: Into<Payload>>) -> Self {
        Self(Test::OneOf(values.into_iter().map(Into::into).collect()))
    }

    /// A list. A rule that allows needs `condition` of every item, and one that denies of any.
    pub fn each(condition: Self) -> Self {
        Self(Test::Each(Box::new(condition)))
    }

    /// An object whose member `name` meets `condition`.
    pub fn member(name: impl Into<String>, condition: Self) -> Self {
        Self(Test::Member(name.into(), Box::new(condition)))
    }

    /// A value that meets this condition and `other`.
    pub fn and(self, other: Self) -> Self {
        Self(Test::Both(Box::new([self, other])))
    }

    pub(super) fn fit(&self, value: &Payload, links: Links) -> Fit {
        if value.is_string() && value.json_len() > LONGEST_TEXT {
            return Fit::Unsure;
        }
        match &self.0 {
            Test::Under(folders) => {
                value.as_str().map_or(Fit::Unsure, |path| under(folders, &path, links))
            }
            Test::Matches(patterns) => {
                value.as_str().map_or(Fit::Unsure, |text| like(patterns, &text, links))
            }
            Test::OneOf(options) => Fit::any(options.iter().map(|option| equal(option, value))),
            Test::Each(inner) => each(value, |item| inner.fit(item, links)),
            Test::Member(name, inner) => member(value, name, |it| inner.fit(it, links)),
            Test::Both(both) => Fit::all(both.iter().map(|it| it.fit(value, links))),
        }
    }

    /// Whether it is for a list, and no other value can meet it.
    pub(super) fn is_for_list(&self) -> bool {
        match &self.0 {
            Test::Both(both) => both.iter().all(Self::is_for_list),
            test => matches!(test, Test::Each(_)),
        }
    }

    /// Whether it takes a value for a path, whose links may have to be followed.
    pub(super) fn reads_paths(&self) -> bool {
        match &self.0 {
            Test::Under(_) | Test::Matches(_) => true,
            Test::OneOf(_) => false,
            Test::Each(inner) | Test::Member(_, inner) => inner.reads_paths(),
            Test::Both(both) => both.iter().any(Self::reads_paths),
        }
    }

    /// Refuses a condition that nothing could meet as its author meant it.
    pub(super) fn check(&self) -> Result<(), String> {
        let fault = match &self.0 {
            Test::Under(texts) | Test::Matches(texts) if texts.is_empty() => {
                Some("an empty list; name at least one".to_owned())
            }
            Test::Under(folders) => {
                let unfit = folders.iter().find(|it| !is_absolute(it) || it.contains('*'));
                unfit.map(|it| format!("the folder {it:?}; give an absolute path without `*`"))
            }
            Test::Matches(patterns) => patterns.iter().find(|it| is_regex(it)).map(|it| {
                format!("the regular expression {it:?}; in a pattern, `*` stands for any text")
            }),
            Test::OneOf(options) => {
                let is_nested = options.iter().any(|it| it.is_object() || it.is_array());
                (options.is_empty() || is_nested)
                    .then(|| "a set that needs strings, numbers or booleans".to_owned())
            }
            Test::Each(inner) | Test::Member(_, inner) => return inner.check(),
            Test::Both(both) => return both.iter().try_for_each(Self::check),
        };
        fault.map_or(Ok(()), Err)
    }
}

/// The fit of the member `name`, and of any other that a server may take for it.
pub(super) fn member(object: &Payload, name: &str, fit: impl Fn(&Payload) -> Fit) -> Fit {
    if object.get(name).is_none() {
        return Fit::Unsure;
    }
    let alike = object.iter_members().filter(|(key, _)| is_same_key(key, name));
    Fit::unanimous(alike.map(|(_, value)| fit(&value)))
}

/// Takes one item at a time, since an index of a long list is many times its size.
fn each(list: &Payload, fit: impl Fn(&Payload) -> Fit) -> Fit {
    if !list.is_array() {
        return Fit::Unsure;
    }
    Fit::unanimous(list.iter_items().map(|item| fit(&item)))
}

fn under(folders: &[String], path: &str, links: Links) -> Fit {
    if !is_absolute(path) {
        return Fit::Unsure;
    }
    compare(&path::readings(path, links), &spellings(folders, links), is_within)
}

fn like(patterns: &[String], text: &str, links: Links) -> Fit {
    let (readings, resolved) = (path::readings(text, links), spellings(patterns, links));
    let as_path = compare(&readings, &resolved, |path, pattern| covers(pattern, path));
    if is_absolute(text) {
        return as_path;
    }
    let climbs = path::climbs(&percent_encoding::percent_decode_str(text).decode_utf8_lossy());
    Fit::new(!climbs && patterns.iter().any(|pattern| matches(pattern, text)), || {
        let folded = fold(text);
        let may_match = |pattern: &String| {
            // Only the server knows where a relative path starts.
            is_absolute(pattern)
                || (pattern.starts_with("*/") && !text.contains("://"))
                || matches(&fold(pattern), &folded)
        };
        as_path != Fit::No || patterns.iter().any(may_match)
    })
}

/// The folders or patterns of a rule, resolved as the paths are that they are compared with.
fn spellings(texts: &[String], links: Links) -> Vec<String> {
    let mut all: Vec<_> = texts.iter().map(|text| path::resolve(text, &SEPARATORS)).collect();
    if links == Links::Follow {
        let real: Vec<_> = all.iter().filter_map(|text| path::real_pattern(text)).collect();
        all.extend(real);
    }
    all
}

fn compare(readings: &[String], targets: &[String], fits: fn(&str, &str) -> bool) -> Fit {
    let surely = readings.iter().all(|path| targets.iter().any(|target| fits(path, target)));
    Fit::new(surely, || {
        let targets: Vec<_> = targets.iter().map(|target| fold_path(target)).collect();
        let mut readings = readings.iter().map(|path| fold_path(path));
        readings.any(|path| targets.iter().any(|target| fits(&path, target)))
    })
}

fn equal(option: &Payload, value: &Payload) -> Fit {
    if let (Some(option), Some(value)) = (option.as_str(), value.as_str()) {
        let loosely = |text: &str| fold_path(&path::resolve(text.trim(), &SEPARATORS));
        Fit::new(option == value, || {
            loosely(&option) == loosely(&value) || (is_absolute(&option) && !is_absolute(&value))
        })
    } else if let (Some(one), Some(other)) = (option.as_f64(), value.as_f64()) {
        let surely = option == value || (one == other && one.abs() < EXACT_INTEGERS);
        // A server that wants an integer may cut off the fraction.
        Fit::new(surely, || one == other || one == other.trunc())
    } else {
        // Many servers take `"true"` or `1` for `true`.
        Fit::new(option == value, || option.as_bool().is_none() || value.as_bool().is_none())
    }
}
