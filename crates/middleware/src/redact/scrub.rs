//! Rewrites the parts of a payload that hold a secret. Each step gives `None` where nothing changes,
//! so that all else goes on byte for byte.

use std::{borrow::Cow, collections::HashSet, ops::Range};

use base64::{Engine, prelude::BASE64_STANDARD};
use mcp_extend::{Error, Payload};
use regex::Regex;

use super::zone::Zone;

/// How much further to go. JSON within strings is not bound by the limit on a message's nesting.
#[derive(Clone, Copy)]
struct Reach {
    /// Levels of JSON within a string.
    quotings: usize,
    /// Levels of objects and arrays, counted from the first such string.
    nesting: Option<usize>,
}

const QUOTED_NESTING: usize = 128;

type Scrubbed<T> = Result<Option<T>, Error>;

pub(super) struct Scrubber {
    pub(super) patterns: Vec<Regex>,
    /// In lower case.
    pub(super) keys: Vec<String>,
    pub(super) replacement: String,
}

impl Scrubber {
    pub(super) fn message(&self, payload: &Payload) -> Scrubbed<Payload> {
        self.value(payload, Zone::Top, Reach { quotings: 4, nesting: None })
    }

    fn value(&self, value: &Payload, zone: Zone, reach: Reach) -> Scrubbed<Payload> {
        let inner = Reach { nesting: reach.nesting.map(|left| left.saturating_sub(1)), ..reach };
        Ok(match value.as_str() {
            _ if zone == Zone::Kept => None,
            Some(text) if zone == Zone::Base64 => self.blob(&text, reach)?.map(Payload::from),
            Some(text) => self.text(&text, reach)?.map(Payload::from),
            None if reach.nesting == Some(0) => Some(self.replacement.as_str().into()),
            None if value.is_object() => self.object(value, zone, inner)?,
            None if value.is_array() => self.array(value.items(), zone, inner)?,
            None if value.as_f64().is_some() => self.replace(&value.to_json()).map(Payload::from),
            None => None,
        })
    }

    fn array(&self, items: &[Payload], zone: Zone, reach: Reach) -> Scrubbed<Payload> {
        let mut scrubbed = None;
        for (index, item) in items.iter().enumerate() {
            if let Some(item) = self.value(item, zone, reach)? {
                scrubbed.get_or_insert_with(|| items.to_vec())[index] = item;
            }
        }
        Ok(scrubbed.map(Payload::from))
    }

    fn object(&self, object: &Payload, zone: Zone, reach: Reach) -> Scrubbed<Payload> {
        let mut values = Vec::new();
        for (index, (key, value)) in object.members().enumerate() {
            let scrubbed = match zone.of_member(object, &key, value) {
                Zone::Data if self.is_secret_key(&key) && !value.is_null() => {
                    Some(self.replacement.as_str().into())
                }
                zone => self.value(value, zone, reach)?,
            };
            values.extend(scrubbed.map(|value| (index, value)));
        }
        let mut scrubbed = (!values.is_empty()).then(|| object.clone());
        let mut values = values.into_iter().peekable();
        for (index, (_, slot)) in scrubbed.iter_mut().flat_map(Payload::members_mut).enumerate() {
            if let Some((_, value)) = values.next_if(|(changed, _)| *changed == index) {
                *slot = value;
            }
        }
        if zone == Zone::Data && object.members().any(|(key, _)| self.replace(&key).is_some()) {
            return self.rename(scrubbed.as_ref().unwrap_or(object)).map(Some);
        }
        Ok(scrubbed)
    }

    fn is_secret_key(&self, key: &str) -> bool {
        !self.keys.is_empty() && self.keys.contains(&key.to_lowercase())
    }

    /// Redacts an object's keys. Those that become equal are numbered, so that no member is lost.
    fn rename(&self, object: &Payload) -> Result<Payload, Error> {
        let (mut taken, mut number) = (HashSet::new(), 1);
        let members = object.members().map(|(key, value)| {
            let redacted = self.replace(&key).unwrap_or_else(|| key.into_owned());
            let mut key = redacted.clone();
            while !taken.insert(key.clone()) {
                number += 1;
                key = format!("{redacted} {number}");
            }
            format!("{}:{value}", Payload::from(key))
        });
        Payload::parse(&format!("{{{}}}", members.collect::<Vec<_>>().join(",")))
    }

    fn blob(&self, encoded: &str, reach: Reach) -> Scrubbed<String> {
        match BASE64_STANDARD.decode(encoded).map(String::from_utf8) {
            Ok(Ok(text)) => Ok(self.text(&text, reach)?.map(|text| BASE64_STANDARD.encode(text))),
            Ok(Err(_)) => Ok(None),
            Err(_) => self.text(encoded, reach),
        }
    }

    fn text(&self, text: &str, reach: Reach) -> Scrubbed<String> {
        let may_be_json = reach.quotings > 0 && text.trim_start().starts_with(['{', '[', '"']);
        let opened = match may_be_json.then(|| Payload::parse(text)) {
            Some(Ok(json)) => {
                let nesting = reach.nesting.or(Some(QUOTED_NESTING));
                self.value(&json, Zone::Data, Reach { quotings: reach.quotings - 1, nesting })?
            }
            _ => None,
        };
        // A pattern may also span members, as `"token": "\w+"` does.
        let opened = opened.as_ref().map(Payload::to_json);
        Ok(self.replace(opened.as_deref().unwrap_or(text)).or(opened.map(Cow::into_owned)))
    }

    /// Matches are all found before any is replaced, so that overlapping ones leave nothing behind.
    fn replace(&self, text: &str) -> Option<String> {
        let mut secrets: Vec<Range<usize>> = (self.patterns.iter())
            .filter(|pattern| pattern.is_match(text))
            .flat_map(|pattern| pattern.captures_iter(text))
            .filter_map(|found| Some(found.name("secret").or(found.get(0))?.range()))
            .filter(|range| !range.is_empty())
            .collect();
        if secrets.is_empty() {
            return None;
        }
        // What an inner step put in is not a secret, whatever it matches.
        let replaced: Vec<_> = match &*self.replacement {
            "" => Vec::new(),
            mark => text.match_indices(mark).map(|(start, _)| start..start + mark.len()).collect(),
        };
        secrets.retain(|secret| {
            let mark = replaced.get(replaced.partition_point(|mark| mark.end < secret.end));
            mark.is_none_or(|mark| secret.start < mark.start)
        });
        secrets.sort_unstable_by_key(|range| range.start);
        let (mut redacted, mut end) = (String::new(), 0);
        for secret in secrets {
            if secret.start >= end {
                redacted += &text[end..secret.start];
                redacted += &self.replacement;
            }
            end = end.max(secret.end);
        }
        Some(redacted + &text[end..])
    }
}
