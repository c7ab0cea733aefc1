//! What the targets share: serde_json's reading of a text, to hold ours against.

use std::{collections::HashSet, fmt, sync::LazyLock};

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use tokio::runtime::{Builder, Runtime};

/// Stands between the fields of an input. No UTF-8 text contains it.
pub const SEPARATOR: u8 = 0xff;

/// Runs `future` on one thread and without a budget, so that an input always takes the same path.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.block_on(tokio::task::coop::unconstrained(future))
}

/// JSON as serde_json reads it, with what its `Value` loses: order, repeated keys and digits.
#[derive(Debug, Clone, PartialEq)]
pub enum Json {
    /// A number, `true`, `false` or `null`, as written.
    Word(String),
    String(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
}

#[derive(Debug, PartialEq)]
pub enum Unread {
    NotJson,
    /// Valid JSON with half of a surrogate pair, of which serde_json makes no `String`.
    Surrogate,
}

impl Json {
    pub fn read(text: &str) -> Result<Self, Unread> {
        let raw = serde_json::from_str(text).map_err(|_| Unread::NotJson)?;
        Self::of(raw).map_err(|_| Unread::Surrogate)
    }

    fn of(raw: &RawValue) -> serde_json::Result<Self> {
        let text = raw.get();
        Ok(match text.as_bytes()[0] {
            b'"' => Self::String(serde_json::from_str(text)?),
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text)?;
                Self::Array(items.into_iter().map(Self::of).collect::<Result<_, _>>()?)
            }
            b'{' => serde_json::Deserializer::from_str(text).deserialize_map(Members)?,
            _ => Self::Word(text.into()),
        })
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Object(members) = self else { return None };
        members.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Word(word) if word == "null")
    }

    /// Whether it has one reading, and no more than `depth` levels.
    pub fn is_acceptable(&self, depth: usize) -> bool {
        let mut seen = HashSet::new();
        match self {
            Self::Word(_) | Self::String(_) => true,
            _ if depth == 0 => false,
            Self::Array(items) => items.iter().all(|item| item.is_acceptable(depth - 1)),
            Self::Object(members) => members.iter().all(|(key, value)| {
                seen.insert(key)
                    && !key.starts_with("$serde_json::private::")
                    && value.is_acceptable(depth - 1)
            }),
        }
    }
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let mut members = Vec::new();
        while let Some((key, raw)) = map.next_entry()? {
            members.push((key, Json::of(raw).map_err(serde::de::Error::custom)?));
        }
        Ok(Json::Object(members))
    }
}
