//! Counts what `rmcp`'s types will take against the memory budget, before a message is decoded.
//!
//! They hold JSON as [`Value`]s, which can take over a hundred times the size of their text.

use memchr::{memchr, memchr_iter};
use serde_json::{Number, Value};

use crate::{
    base::{Cancellation, Error, Payload, Permit},
    call::Exchange,
};

/// The limit on calls bounds the decoded form of a shorter text well enough.
const SHORT_TEXT: usize = 512;
/// It also bounds a decoded form that takes no more than this beyond its text.
const SMALL_EXCESS: usize = 16 << 10;

/// What the allocator takes for the shortest string.
const STRING: usize = 32;
/// With `arbitrary_precision`, any value may be a number that is kept as a string.
const NUMBER: usize = if size_of::<Number>() == size_of::<String>() { STRING } else { 0 };
/// Lists and maps may be half empty.
const ITEM: usize = 2 * size_of::<Value>() + NUMBER;
const KEY: usize = 2 * size_of::<String>();
/// Neither is allocated with room for fewer.
const LIST: usize = 4 * size_of::<Value>() + NUMBER;
const MAP: usize = 12 * (size_of::<String>() + size_of::<Value>()) + NUMBER;

/// Takes the memory that `object` needs beyond its text from the share of `exchange`'s sender.
/// `holder` is cancelled if that has to give way.
pub(super) fn reserve(
    object: &Payload,
    exchange: &Exchange,
    holder: &Cancellation,
) -> Result<Option<Permit>, Error> {
    let size = object.size_hint();
    if size <= SHORT_TEXT {
        return Ok(None);
    }
    let member = |value: &Payload, measure: fn(&[u8]) -> usize| {
        STRING + KEY + ITEM + measure(value.to_json().as_bytes())
    };
    let sum = |measure| {
        let members = object.iter_members().map(|(_, value)| member(&value, measure));
        members.fold(0, usize::saturating_add)
    };
    // A bound is far quicker to find, and will do while it is a small part of the budget.
    let small_part = exchange.endpoint.limits.memory / 64;
    let bound = (size <= small_part / 16).then(|| sum(structure_bound));
    let needed = bound.filter(|it| *it <= small_part).unwrap_or_else(|| sum(structure_size));
    if needed <= size + SMALL_EXCESS {
        return Ok(None);
    }
    let permit = exchange.endpoint.memory.take(&exchange.tenant(), needed, holder);
    permit.map(Some).map_err(|error| {
        let cause = format!("This message would take {needed} bytes once it is decoded");
        Error::new(error.code(), format!("{cause}. {}", error.message()))
    })
}

/// At least [`structure_size`], since it also counts the punctuation within strings.
fn structure_bound(json: &[u8]) -> usize {
    let sizes = [(b'"', STRING / 2), (b'[', LIST), (b'{', MAP), (b',', ITEM), (b':', KEY)];
    sizes.into_iter().map(|(byte, size)| memchr_iter(byte, json).count() * size).sum()
}

/// About what valid JSON takes as a [`Value`], without the contents of its strings.
fn structure_size(json: &[u8]) -> usize {
    let (mut size, mut rest) = (0_usize, json);
    while let [byte, after @ ..] = rest {
        rest = after;
        size = size.saturating_add(match byte {
            b'"' => {
                rest = after_string(rest);
                STRING
            }
            b'[' if !rest.starts_with(b"]") => LIST,
            b'{' if !rest.starts_with(b"}") => MAP,
            b',' => ITEM,
            b':' => KEY,
            _ => 0,
        });
    }
    size
}

/// What follows the string whose opening quote stood before `rest`.
fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(quote) = memchr(b'"', rest) {
        let backslashes = rest[..quote].iter().rev().take_while(|byte| **byte == b'\\').count();
        rest = &rest[quote + 1..];
        if backslashes % 2 == 0 {
            break;
        }
    }
    rest
}
