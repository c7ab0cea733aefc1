//! Finds out, without a value, that a type cannot be a JSON object.

use std::fmt;

use serde::{
    Deserializer,
    de::{self, DeserializeOwned, Visitor},
    forward_to_deserialize_any,
};

/// What `T` is in JSON, if that is certainly not an object: "a string".
pub(super) fn other_than_object<T: DeserializeOwned>() -> Option<&'static str> {
    T::deserialize(Probe).err().and_then(|Asked(shape)| shape)
}

/// A deserializer that has no input, and fails with what it was asked for.
struct Probe;

#[derive(Debug)]
struct Asked(Option<&'static str>);

impl fmt::Display for Asked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.unwrap_or("anything"))
    }
}

impl std::error::Error for Asked {}

impl de::Error for Asked {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self(None)
    }
}

macro_rules! asked_for {
    ($($shape:literal: $($method:ident)*;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Asked> {
            Err(Asked(Some($shape)))
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Probe {
    type Error = Asked;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Asked> {
        Err(Asked(None))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Asked> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Asked> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Asked> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Asked> {
        self.deserialize_seq(visitor)
    }

    asked_for! {
        "a boolean": deserialize_bool;
        "a number": deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128;
        "a number": deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128;
        "a number": deserialize_f32 deserialize_f64;
        "a string": deserialize_char deserialize_str deserialize_string;
        "an array": deserialize_seq deserialize_bytes deserialize_byte_buf;
    }

    forward_to_deserialize_any!(unit unit_struct map struct enum identifier ignored_any);
}
