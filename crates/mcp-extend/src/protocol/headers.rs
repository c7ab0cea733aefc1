//! The `Mcp-*` headers that mirror a request's body, for the client to write and the server to check.
#![cfg_attr(not(all(feature = "http-client", feature = "http-server")), allow(dead_code))]

use std::{borrow::Cow, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use memchr::memmem::Finder;

use crate::base::{Error, Payload, code};

pub(crate) static VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub(crate) static METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub(crate) static NAME: HeaderName = HeaderName::from_static("mcp-name");
pub(crate) static SESSION: HeaderName = HeaderName::from_static("mcp-session-id");

const ANNOTATION: &str = "x-mcp-header";

fn base64_part(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

pub(crate) fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim_ascii() == text
        && base64_part(text).is_none();
    let value = match is_plain {
        true => HeaderValue::from_str(text),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).try_into(),
    };
    value.expect("printable ASCII is a header value")
}

pub(crate) fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?.trim_ascii();
    match base64_part(text) {
        Some(encoded) => {
            String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned)
        }
        None => Some(text.into()),
    }
}

/// What a header says for `value`; `None` where there must be no header.
pub(crate) fn text_of(value: &Payload) -> Option<Cow<'_, str>> {
    let is_scalar = !(value.is_null() || value.is_object() || value.is_array());
    value.as_str().or_else(|| is_scalar.then(|| value.to_json()))
}

/// A header must be there once if the body has the value, and not at all if it has not.
fn mirrors(
    given: &HeaderMap,
    name: &HeaderName,
    fits: Option<impl Fn(&HeaderValue) -> bool>,
) -> Result<(), Error> {
    let mut values = given.get_all(name).iter();
    let cause = match (values.next(), values.next(), fits) {
        (None, _, None) => return Ok(()),
        (Some(value), None, Some(fits)) if fits(value) => return Ok(()),
        (None, ..) => "is missing",
        _ => "does not match the body",
    };
    Err(Error::new(code::HEADER_MISMATCH, format!("Header mismatch: {name} {cause}")))
}

pub(crate) fn mirrors_text(given: &HeaderMap, name: &HeaderName, text: &str) -> Result<(), Error> {
    mirrors(
        given,
        name,
        Some(|value: &HeaderValue| value.as_bytes().trim_ascii() == text.as_bytes()),
    )
}

pub(crate) fn mirrors_value(
    given: &HeaderMap,
    name: &HeaderName,
    value: &Payload,
) -> Result<(), Error> {
    let fits = text_of(value).map(|text| {
        move |header: &HeaderValue| {
            // `42` and `42.0` are one integer, as long as a float tells integers apart.
            let is_same_number = |said: &str| {
                let number = value.as_f64().filter(|number| number.abs() < 2_f64.powi(53));
                number.is_some() && Payload::parse(said).is_ok_and(|said| said.as_f64() == number)
            };
            decode(header).is_some_and(|header| header == text || is_same_number(&header))
        }
    });
    mirrors(given, name, fits)
}

/// Checks the `Mcp-Param-*` headers of these arguments.
pub(crate) fn mirrors_arguments(
    given: &HeaderMap,
    mirrored: &[Mirror],
    arguments: &Payload,
) -> Result<(), Error> {
    mirrored
        .iter()
        .try_for_each(|mirror| mirrors_value(given, &mirror.header, mirror.value(arguments)))
}

/// Whether there is an annotation anywhere in `json`. It spares most schemas being indexed.
pub(crate) fn is_annotated(json: &Payload) -> bool {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(ANNOTATION));
    FINDER.find(json.to_json().as_bytes()).is_some()
}

/// An argument that travels in an `Mcp-Param-*` header too.
#[derive(Debug)]
pub(crate) struct Mirror {
    pub(crate) header: HeaderName,
    path: Vec<String>,
}

impl Mirror {
    /// The mirrored arguments of an input schema, or why its annotations are invalid.
    pub(crate) fn all(schema: &Payload) -> Result<Vec<Self>, String> {
        let mut mirrors = Vec::new();
        if is_annotated(schema) {
            collect(schema, Some(&[]), &mut mirrors)?;
        }
        Ok(mirrors)
    }

    pub(crate) fn value<'a>(&self, arguments: &'a Payload) -> &'a Payload {
        self.path.iter().fold(arguments, |value, key| &value[key.as_str()])
    }
}

/// `path` is `None` once the walk has left the chain of `properties`.
fn collect(
    schema: &Payload,
    path: Option<&[String]>,
    mirrors: &mut Vec<Mirror>,
) -> Result<(), String> {
    for item in schema.items() {
        collect(item, None, mirrors)?;
    }
    for (keyword, value) in schema.members() {
        match &*keyword {
            ANNOTATION => mirrors.push(mirror(schema, value, path, mirrors)?),
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                for (name, property) in value.members() {
                    let path = path
                        .filter(|_| keyword == "properties")
                        .map(|path| [path, &[name.into()]].concat());
                    collect(property, path.as_deref(), mirrors)?;
                }
            }
            "const" | "default" | "enum" | "examples" => {}
            _ => collect(value, None, mirrors)?,
        }
    }
    Ok(())
}

fn mirror(
    schema: &Payload,
    name: &Payload,
    path: Option<&[String]>,
    earlier: &[Mirror],
) -> Result<Mirror, String> {
    let fault = |cause: &str| format!("`{ANNOTATION}` {name} {cause}");
    let path =
        path.filter(|path| !path.is_empty()).ok_or_else(|| fault("is not on a plain property"))?;
    let header = name.as_str().filter(|name| !name.is_empty());
    let header = header.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
    let header = header.ok_or_else(|| fault("is not a header name"))?;
    if earlier.iter().any(|mirror| mirror.header == header) {
        return Err(fault("is used twice"));
    }
    let declared = &schema["type"];
    let types = if declared.is_array() { declared.items() } else { std::slice::from_ref(declared) };
    if !types
        .iter()
        .all(|name| ["string", "integer", "boolean", "null"].iter().any(|allowed| name == allowed))
        || *declared == "null"
    {
        return Err(fault("is on a property that is not a string, an integer or a boolean"));
    }
    Ok(Mirror { header, path: path.to_vec() })
}
