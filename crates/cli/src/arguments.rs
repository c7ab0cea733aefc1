//! A tool's arguments from `key=value`, typed by its schema.

use anyhow::{Context, Result, bail, ensure};
use mcp_extend::Payload;

/// A schema may refer to itself.
const DEEPEST: u8 = 8;

/// A key that is repeated adds to a list.
pub(crate) fn typed(pairs: &[String], schema: &Payload) -> Result<Payload> {
    let mut arguments = Payload::object();
    for pair in pairs {
        let (key, text) = pair.split_once('=').context("write each argument as key=value")?;
        let (known, property) = (&schema["properties"], &schema["properties"][key]);
        if property.is_null() && schema["additionalProperties"].as_bool() == Some(false) {
            let names: Vec<_> = known.members().map(|(name, _)| name).collect();
            bail!("the tool has no argument `{key}`; it takes: {}", names.join(", "));
        }
        let value = read(text, property, schema, 0).with_context(|| {
            let kinds: Vec<_> = types(property, schema, 0).into_iter().map(|it| it.0).collect();
            format!("the argument `{key}` must be of the type {}", kinds.join(" or "))
        })?;
        match arguments.get_mut(key) {
            Some(earlier) => {
                ensure!(earlier.is_array() && value.is_array(), "`{key}` is given twice");
                earlier.items_mut().expect("it is a list").extend_from_slice(value.items());
            }
            None => arguments.set(key, value),
        }
    }
    Ok(arguments)
}

/// Text stays text wherever the schema allows that, so `zip=01234` and `name=true` are safe.
fn read(text: &str, schema: &Payload, root: &Payload, depth: u8) -> Option<Payload> {
    let (types, json) = (types(schema, root, depth), Payload::parse(text).ok());
    let allows = |wanted: &str| types.iter().find(|(name, _)| name == wanted);
    if allows("string").is_some() {
        return Some(text.into());
    }
    if types.is_empty() {
        return Some(json.unwrap_or_else(|| text.into()));
    }
    let fits = |json: &Payload| match type_of(json) {
        "integer" => allows("integer").or(allows("number")).is_some(),
        name => allows(name).is_some(),
    };
    json.filter(fits).or_else(|| {
        let (_, list) = allows("array")?;
        Some(vec![read(text, &list["items"], root, depth + 1)?].into())
    })
}

/// The types that a schema allows, each with the part of it that says so.
fn types<'a>(schema: &'a Payload, root: &'a Payload, depth: u8) -> Vec<(String, &'a Payload)> {
    if depth > DEEPEST {
        return Vec::new();
    }
    let declared = &schema["type"];
    let names = std::iter::once(declared).chain(declared.items()).filter_map(Payload::as_str);
    let values = schema["enum"].items().iter().chain(schema.get("const"));
    let names = names.map(String::from).chain(values.map(|value| type_of(value).to_owned()));

    let referred = schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?));
    let branches = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| schema[key].items());
    let inner = branches.chain(referred).flat_map(|branch| types(branch, root, depth + 1));
    let mut all: Vec<_> = names.map(|name| (name, schema)).chain(inner).collect();
    all.dedup_by(|a, b| a.0 == b.0);
    all
}

fn type_of(value: &Payload) -> &'static str {
    match value {
        _ if value.is_string() => "string",
        _ if value.is_object() => "object",
        _ if value.is_array() => "array",
        _ if value.is_null() => "null",
        _ if value.as_bool().is_some() => "boolean",
        _ if value.as_f64().is_some_and(|number| number.fract() == 0.0) => "integer",
        _ => "number",
    }
}
