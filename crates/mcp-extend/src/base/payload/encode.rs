//! Serializes with serde_json, but escapes long strings with vector instructions.
//!
//! serde_json looks at each byte of a string, and has no way to replace that. It does leave bytes to
//! its formatter, so a long string is handed to it as bytes.

use std::{fmt::Display, io};

use serde::{Serialize, Serializer, ser};
use serde_json::ser::Formatter;
use simdutf8::basic::from_utf8;

use super::{LONG_STRING, scan::PRIVATE_PREFIX, write::write_string};

pub(super) fn to_vec(value: &(impl Serialize + ?Sized)) -> serde_json::Result<Vec<u8>> {
    let mut json = Vec::with_capacity(128);
    let mut serializer = serde_json::Serializer::with_formatter(&mut json, BytesAsString);
    value.serialize(Adapted(&mut serializer))?;
    Ok(json)
}

struct BytesAsString;

impl Formatter for BytesAsString {
    fn write_byte_array<W: io::Write + ?Sized>(
        &mut self,
        writer: &mut W,
        bytes: &[u8],
    ) -> io::Result<()> {
        let (text, mut outcome) = (from_utf8(bytes).map_err(io::Error::other)?, Ok(()));
        write_string(text, &mut |piece| {
            if outcome.is_ok() {
                outcome = writer.write_all(piece.as_bytes());
            }
        });
        outcome
    }
}

/// A serializer that turns long strings into bytes, or a value that is serialized with one.
struct Adapted<T>(T);

/// The members of a struct. Those of serde_json's private ones, such as `RawValue`, are not adapted.
struct Fields<S> {
    inner: S,
    is_private: bool,
}

impl<T: Serialize + ?Sized> Serialize for Adapted<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Adapted(serializer))
    }
}

/// Methods that only call the inner serializer's.
macro_rules! unchanged {
    ($($method:ident($($name:ident: $type:ty),*);)*) => {$(
        fn $method(self, $($name: $type),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($name),*)
        }
    )*};
}

/// Methods whose last argument is a value to adapt.
macro_rules! around_a_value {
    ($($method:ident($($name:ident: $type:ty),*);)*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $($name: $type,)* value: &T) -> Result<S::Ok, S::Error> {
            self.0.$method($($name,)* &Adapted(value))
        }
    )*};
}

/// Methods that begin a compound, and that compound's own methods for adding a value.
macro_rules! compounds {
    (begin $($compound:ident = $method:ident($($name:ident: $type:ty),*);)*) => {$(
        type $compound = Adapted<S::$compound>;

        fn $method(self, $($name: $type),*) -> Result<Self::$compound, S::Error> {
            self.0.$method($($name),*).map(Adapted)
        }
    )*};
    ($($compound:ident: $method:ident($($name:ident: $type:ty)?) $(, $key:ident)?;)*) => {$(
        impl<S: ser::$compound> ser::$compound for Adapted<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), S::Error> {
                self.0.$key(key)
            })?

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: $type,)? value: &T) -> Result<(), S::Error> {
                self.0.$method($($name,)? &Adapted(value))
            }

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    )*};
}

impl<S: Serializer> Serializer for Adapted<S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeStruct = Fields<S::SerializeStruct>;

    fn serialize_str(self, text: &str) -> Result<S::Ok, S::Error> {
        match text.len() < LONG_STRING {
            true => self.0.serialize_str(text),
            false => self.0.serialize_bytes(text.as_bytes()),
        }
    }

    /// Real bytes are a list of numbers, as serde_json has them.
    fn serialize_bytes(self, bytes: &[u8]) -> Result<S::Ok, S::Error> {
        self.0.collect_seq(bytes)
    }

    fn serialize_struct(
        self,
        name: &'static str,
        len: usize,
    ) -> Result<Self::SerializeStruct, S::Error> {
        let inner = self.0.serialize_struct(name, len)?;
        Ok(Fields { inner, is_private: name.starts_with(PRIVATE_PREFIX) })
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.0.collect_str(value)
    }

    unchanged! {
        serialize_bool(value: bool);
        serialize_char(value: char);
        serialize_f32(value: f32);
        serialize_f64(value: f64);
        serialize_i8(value: i8);
        serialize_i16(value: i16);
        serialize_i32(value: i32);
        serialize_i64(value: i64);
        serialize_i128(value: i128);
        serialize_u8(value: u8);
        serialize_u16(value: u16);
        serialize_u32(value: u32);
        serialize_u64(value: u64);
        serialize_u128(value: u128);
        serialize_none();
        serialize_unit();
        serialize_unit_struct(name: &'static str);
        serialize_unit_variant(name: &'static str, index: u32, variant: &'static str);
    }

    around_a_value! {
        serialize_some();
        serialize_newtype_struct(name: &'static str);
        serialize_newtype_variant(name: &'static str, index: u32, variant: &'static str);
    }

    compounds! {
        begin
        SerializeSeq = serialize_seq(len: Option<usize>);
        SerializeMap = serialize_map(len: Option<usize>);
        SerializeTuple = serialize_tuple(len: usize);
        SerializeTupleStruct = serialize_tuple_struct(name: &'static str, len: usize);
        SerializeTupleVariant =
            serialize_tuple_variant(name: &'static str, index: u32, variant: &'static str, len: usize);
        SerializeStructVariant =
            serialize_struct_variant(name: &'static str, index: u32, variant: &'static str, len: usize);
    }
}

compounds! {
    SerializeSeq: serialize_element();
    SerializeMap: serialize_value(), serialize_key;
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeStructVariant: serialize_field(key: &'static str);
}

impl<S: ser::SerializeStruct> ser::SerializeStruct for Fields<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        key: &'static str,
        value: &T,
    ) -> Result<(), S::Error> {
        match self.is_private {
            true => self.inner.serialize_field(key, value),
            false => self.inner.serialize_field(key, &Adapted(value)),
        }
    }

    fn end(self) -> Result<S::Ok, S::Error> {
        self.inner.end()
    }
}
