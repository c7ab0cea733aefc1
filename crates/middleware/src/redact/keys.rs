//! The names of the keys whose values are secret, however they are spelled.

use crate::common::case::{fold, same_name};

/// From this many letters on, a key is not the end of another word by chance, so it needs nothing to
/// mark its start: `password` covers `PGPASSWORD`, but `key` does not cover `monkey`.
const DISTINCT_KEY: usize = 6;

/// How the names end that may look like a secret's, but that a client needs to go on: members of the
/// protocol, and the usual cursors. Only a key that names one itself covers it.
const HARMLESS: [&str; 10] = [
    "continuationtoken",
    "iserror",
    "maxtokens",
    "nexttoken",
    "pagetoken",
    "progresstoken",
    "statusmessage",
    "stopreason",
    "structuredcontent",
    "systemprompt",
];

#[derive(Clone)]
pub(super) struct Key {
    written: String,
    /// How many of its characters are no separators.
    pub(super) letters: usize,
}

impl Key {
    pub(super) fn new(name: &str) -> Self {
        Self {
            written: name.to_owned(),
            letters: name.chars().filter(|it| !is_separator(*it)).count(),
        }
    }

    /// Whether `name` is this key or ends in it, in any case and with any separators.
    pub(super) fn covers(&self, name: &str) -> bool {
        let Some(start) = start_of_suffix(name, &self.written).filter(|_| self.letters > 0) else {
            return same_name(&self.written, name);
        };
        let is_distinct = self.letters >= DISTINCT_KEY || starts_word(name, start);
        let is_spared = |harmless| start_of_suffix(name, harmless).is_some_and(|at| at < start);
        is_distinct && !HARMLESS.into_iter().any(is_spared)
    }

    /// A regular expression for the key, with or without a separator between its words.
    pub(super) fn pattern(&self) -> String {
        let mut pattern = String::new();
        for (at, character) in self.written.char_indices() {
            if !is_separator(character) {
                if !pattern.is_empty() && starts_word(&self.written, at) {
                    pattern += "[_. -]?";
                }
                pattern += &regex::escape(character.encode_utf8(&mut [0; 4]));
            }
        }
        if pattern.is_empty() { regex::escape(&self.written) } else { pattern }
    }
}

fn is_separator(character: char) -> bool {
    matches!(character, '_' | '-' | '.' | ' ')
}

/// Where `suffix` starts in `name`, if that ends in it. Case and separators do not count.
fn start_of_suffix(name: &str, suffix: &str) -> Option<usize> {
    let mut letters = name.char_indices().rev().filter(|(_, it)| !is_separator(*it));
    let mut start = name.len();
    for wanted in suffix.chars().rev().filter(|it| !is_separator(*it)) {
        (start, _) = letters.next().filter(|(_, letter)| is_same_letter(*letter, wanted))?;
    }
    Some(start)
}

fn is_same_letter(one: char, other: char) -> bool {
    if one.is_ascii() && other.is_ascii() {
        return one.eq_ignore_ascii_case(&other);
    }
    fold(one.encode_utf8(&mut [0; 4])).eq(fold(other.encode_utf8(&mut [0; 4])))
}

/// Whether a word starts `at`, as the last one does in `db_key`, `db2key`, `dbKey` and `DBKey`.
fn starts_word(name: &str, at: usize) -> bool {
    let Some(before) = name[..at].chars().next_back() else { return true };
    let mut word = name[at..].chars();
    let is_capital = word.next().is_some_and(char::is_uppercase);
    !before.is_alphabetic()
        || (is_capital && (before.is_lowercase() || word.next().is_some_and(char::is_lowercase)))
}
