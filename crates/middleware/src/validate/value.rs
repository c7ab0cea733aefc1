//! What the elements of a document mean, as JSON Schema compares them.

use std::{
    borrow::Cow,
    hash::{BuildHasher, RandomState},
};

use jsonschema::json::{JsonNumber, cmp};
use serde_json::{Number, Value};

use super::document::Element;
use crate::common::{escape::Escape, json::unescape};

/// A number as it was written. One past the range of a float reads as the largest float.
pub(super) struct Digits<'a>(&'a str);

impl<'a> Digits<'a> {
    #[inline]
    pub(super) fn of(element: Element<'a>) -> Self {
        let digits = element.json();
        element.document.budget.spend(digits.len() / 4);
        Self(digits)
    }
}

impl JsonNumber for Digits<'_> {
    #[inline]
    fn as_u64(&self) -> Option<u64> {
        self.0.parse().ok()
    }

    fn as_i64(&self) -> Option<i64> {
        self.0.parse().ok()
    }

    fn as_f64(&self) -> Option<f64> {
        self.0.parse().ok().map(|float: f64| float.clamp(f64::MIN, f64::MAX))
    }

    fn as_str(&self) -> Cow<'_, str> {
        self.0.into()
    }

    fn to_number(&self) -> Cow<'_, Number> {
        let integer = self.as_u64().map(Number::from).or_else(|| self.as_i64().map(Number::from));
        let number = integer.or_else(|| Number::from_f64(self.as_f64()?));
        Cow::Owned(number.expect("the JSON is valid, and the float is finite"))
    }

    #[inline]
    fn is_integer(&self) -> bool {
        self.is_written_as_integer() || self.as_f64().is_some_and(|float| float.fract() == 0.0)
    }

    #[inline]
    fn is_written_as_integer(&self) -> bool {
        !self.0.bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E'))
    }
}

/// The element as a tree, unless it is nested more than `depth` levels deep.
pub(super) fn to_tree(element: Element<'_>, depth: usize) -> Option<Value> {
    let inner = |child| to_tree(child, depth.checked_sub(1)?);
    Some(match element.first_byte() {
        b'{' => {
            let member = |(key, value): (Element<'_>, _)| Some((key.text().into(), inner(value)?));
            Value::Object(element.entries().map(member).collect::<Option<_>>()?)
        }
        b'[' => Value::Array(element.items().map(inner).collect::<Option<_>>()?),
        b'"' => element.text().into(),
        b't' => true.into(),
        b'f' => false.into(),
        b'n' => Value::Null,
        _ => Digits::of(element).to_number().into_owned().into(),
    })
}

pub(super) fn equals(element: Element<'_>, expected: &Value) -> bool {
    match (element.first_byte(), expected) {
        (b'{', Value::Object(members)) => {
            let is_member = |(key, value): (Element<'_>, _)| {
                members.get(&*key.text()).is_some_and(|member| equals(value, member))
            };
            element.count() == members.len() && element.entries().all(is_member)
        }
        (b'[', Value::Array(items)) => {
            element.count() == items.len()
                && element.items().zip(items).all(|(child, item)| equals(child, item))
        }
        (b'"', Value::String(text)) => element.text() == *text,
        (b't', Value::Bool(true)) | (b'f', Value::Bool(false)) | (b'n', Value::Null) => true,
        (b'-' | b'0'..=b'9', Value::Number(number)) => {
            cmp::equal_numbers(&Digits::of(element), number)
        }
        _ => false,
    }
}

/// Compares keyed hashes, so it keeps eight bytes for each element, whatever its size.
pub(super) fn are_distinct(array: Element<'_>) -> bool {
    let (key, mut hashes) = (RandomState::new(), Vec::new());
    let has_repeat = |hashes: &mut Vec<u64>| {
        hashes.sort_unstable();
        hashes.windows(2).any(|pair| pair[0] == pair[1])
    };
    for element in array.items() {
        hashes.push(hash(element, &key));
        // Elements much smaller than their hashes cannot stay distinct for long.
        if hashes.len().is_power_of_two() {
            if has_repeat(&mut hashes) {
                return false;
            }
            hashes.reserve_exact(hashes.len().min(array.count() - hashes.len()));
        }
    }
    !has_repeat(&mut hashes)
}

/// A hash of the halves of surrogate pairs that stand alone in a string, and of what is before each.
/// The string's text has U+FFFD for all of them.
fn hash_lone_surrogates(string: &str, key: &RandomState) -> u64 {
    let (mut hash, mut at) = (0, 0);
    for (range, _) in Escape::Backslash.find_all(string.as_bytes()) {
        let digits = string[range.clone()].strip_prefix(r"\u");
        if let Some(Ok(unit @ 0xd800..=0xdfff)) = digits.map(|it| u16::from_str_radix(it, 16)) {
            hash = key.hash_one((hash, unescape(&string[at..range.start]), unit));
            at = range.end;
        }
    }
    hash
}

fn hash(element: Element<'_>, key: &RandomState) -> u64 {
    let kind = element.first_byte();
    match kind {
        b'{' | b'[' if !element.document.budget.may_descend() => 0,
        // A sum does not depend on the order of the members.
        b'{' => {
            let member = |(name, value)| key.hash_one((hash(name, key), hash(value, key)));
            key.hash_one((kind, element.entries().map(member).fold(0, u64::wrapping_add)))
        }
        b'[' => element
            .items()
            .fold(key.hash_one(kind), |before, item| key.hash_one((before, hash(item, key)))),
        b'"' => key.hash_one((kind, element.text(), hash_lone_surrogates(element.json(), key))),
        b't' | b'f' | b'n' => key.hash_one((kind, kind)),
        _ => {
            let digits = Digits::of(element);
            let float = digits.as_f64().unwrap_or_default();
            let is_small_integer = float.fract() == 0.0 && float.abs() < 1e38;
            match digits.0.parse::<i128>().ok().or(is_small_integer.then_some(float as i128)) {
                Some(integer) => key.hash_one((b'0', integer)),
                None if float.abs() == f64::MAX => key.hash_one((b'e', digits.0)),
                None => key.hash_one((b'.', float.to_bits())),
            }
        }
    }
}
