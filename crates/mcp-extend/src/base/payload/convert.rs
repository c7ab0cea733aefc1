//! Between payloads and Rust values.

use std::{any::Any, sync::Arc};

use arcstr::{Substr, literal_substr};
use rmcp::model::RequestId;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::{LONG_STRING, Member, Parts, Payload, encode, key};
use crate::base::Error;

impl Payload {
    /// Serializes a value.
    pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Self, Error> {
        let json = encode::to_vec(value)?;
        Self::parse(simdutf8::basic::from_utf8(&json).map_err(Error::internal)?)
    }

    /// Deserializes the payload. The error names the member that does not fit.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let json = self.to_json();
        serde_json::from_str(&json).or_else(|_| {
            // Tracking the path is slow, so only a failure pays for it.
            let mut deserializer = serde_json::Deserializer::from_str(&json);
            serde_path_to_error::deserialize(&mut deserializer).map_err(Error::invalid)
        })
    }

    /// Encodes params or a result, for which `()` stands for the empty object.
    pub(crate) fn from_body<T: Serialize + 'static>(value: T) -> Result<Self, Error> {
        let mut slot = Some(value);
        match (&mut slot as &mut dyn Any).downcast_mut::<Option<Self>>().and_then(Option::take) {
            Some(payload) => payload.into_body(),
            None => Self::encode(&slot)?.into_body(),
        }
    }

    pub(crate) fn into_body(self) -> Result<Self, Error> {
        match self.first_byte() {
            b'{' => Ok(self),
            b'n' => Ok(Self::object()),
            _ => Err(Error::invalid("params and results must be JSON objects")),
        }
    }

    /// Decodes an object, of which `()` takes any and `Payload` needs no decoding.
    pub(crate) fn to_arguments<T: DeserializeOwned + 'static>(&self) -> Result<T, Error> {
        let mut slot: Option<T> = None;
        let any = &mut slot as &mut dyn Any;
        if let Some(payload) = any.downcast_mut::<Option<Self>>() {
            *payload = Some(self.clone());
        } else if let Some(unit) = any.downcast_mut::<Option<()>>() {
            *unit = Some(());
        }
        slot.map_or_else(|| self.decode(), Ok)
    }

    /// Decodes params or a result into a type that need not expect the protocol's own members.
    pub(crate) fn to_body<T: DeserializeOwned + 'static>(&self) -> Result<T, Error> {
        self.to_arguments().or_else(|error| {
            let mut bare = self.clone();
            let removed = [bare.remove(&key::META), bare.remove(&key::RESULT_TYPE)];
            let outcome =
                if removed.iter().any(Option::is_some) { bare.decode() } else { Err(error) };
            // A unit struct is sent as the empty object, and serde reads one from `null`.
            outcome.or_else(|error| match bare.is_object() && bare.members().len() == 0 {
                true => serde_json::from_str("null").map_err(|_| error),
                false => Err(error),
            })
        })
    }

    /// The request id or progress token, if this is a string or an integer.
    pub(crate) fn to_id(&self) -> Option<RequestId> {
        let number = self.as_i64().map(RequestId::Number);
        number.or_else(|| Some(RequestId::String(self.as_str()?.into())))
    }
}

pub(super) fn quote(text: &str) -> Substr {
    serde_json::to_string(text).expect("a string serializes").into()
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = self.to_json();
        let raw: &RawValue = serde_json::from_str(&json).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

/// As with serde_json's `RawValue`, this does not work under `flatten` or `untagged`.
impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Self::parse(raw.get()).map_err(serde::de::Error::custom)
    }
}

impl From<Value> for Payload {
    fn from(value: Value) -> Self {
        match value {
            Value::Array(items) => items.into_iter().map(Self::from).collect(),
            Value::Object(members) => {
                let member = |(key, value): (String, Value)| Member {
                    key: key.as_str().into(),
                    value: value.into(),
                };
                Self { text: None, parts: Parts::Object(members.into_iter().map(member).collect()) }
            }
            Value::String(string) => string.into(),
            scalar => Self::from_text(scalar.to_string().into()),
        }
    }
}

impl From<&str> for Payload {
    fn from(text: &str) -> Self {
        match text.len() < LONG_STRING {
            true => Self::from_text(quote(text)),
            false => text.to_owned().into(),
        }
    }
}

impl From<String> for Payload {
    fn from(text: String) -> Self {
        match text.len() < LONG_STRING {
            true => text.as_str().into(),
            false => Self { text: None, parts: Parts::String(Arc::new(text)) },
        }
    }
}

impl From<bool> for Payload {
    fn from(value: bool) -> Self {
        Self::from_text(if value { literal_substr!("true") } else { literal_substr!("false") })
    }
}

macro_rules! from_number {
    ($($number:ty),*) => {$(
        impl From<$number> for Payload {
            fn from(number: $number) -> Self {
                Value::from(number).into()
            }
        }
    )*};
}
from_number!(i32, i64, u32, u64, usize, f64);

impl From<&RequestId> for Payload {
    fn from(id: &RequestId) -> Self {
        match id {
            RequestId::Number(number) => (*number).into(),
            RequestId::String(text) => text.as_ref().into(),
        }
    }
}

impl From<Vec<Payload>> for Payload {
    fn from(items: Vec<Payload>) -> Self {
        Self { text: None, parts: Parts::Array(items) }
    }
}

impl<T: Into<Payload>> FromIterator<T> for Payload {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        items.into_iter().map(Into::into).collect::<Vec<_>>().into()
    }
}
