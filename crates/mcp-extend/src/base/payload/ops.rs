//! Indexing, comparing and showing payloads.

use std::{borrow::Cow, collections::HashMap, fmt, ops::Index};

use super::{NULL, Payload};

impl Payload {
    pub(super) fn by_name(&self) -> HashMap<Cow<'_, str>, &Self> {
        self.members().collect()
    }
}

/// A missing member reads as `null`.
impl Index<&str> for Payload {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(&NULL)
    }
}

/// A missing item reads as `null`.
impl Index<usize> for Payload {
    type Output = Self;

    fn index(&self, index: usize) -> &Self {
        self.items().get(index).unwrap_or(&NULL)
    }
}

/// Spacing, escapes and the order of members make no difference. Numbers are compared as written.
impl PartialEq for Payload {
    fn eq(&self, other: &Self) -> bool {
        if self.text.is_some() && self.text == other.text {
            return true;
        }
        match (self.first_byte(), other.first_byte()) {
            (b'"', b'"') => self.as_str() == other.as_str(),
            (b'[', b'[') => self.items() == other.items(),
            (b'{', b'{') => self.by_name() == other.by_name(),
            _ => false,
        }
    }
}

impl PartialEq<str> for Payload {
    fn eq(&self, other: &str) -> bool {
        self.as_str().is_some_and(|text| text == other)
    }
}

impl PartialEq<&str> for Payload {
    fn eq(&self, other: &&str) -> bool {
        self == *other
    }
}

/// The empty object, which is what params and results start from.
impl Default for Payload {
    fn default() -> Self {
        Self::object()
    }
}

impl fmt::Display for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.to_json())
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
