//! JSON Schemas: checking values against them, and telling how they changed.

use jsonschema::Validator;
use mcp_extend::{Error, Payload};
use serde_json::Value;

pub(super) struct Schema(Validator);

impl Schema {
    pub(super) fn compile(schema: &Payload) -> Result<Self, String> {
        if schema["type"] != "object" {
            return Err("it must have `\"type\": \"object\"`".to_owned());
        }
        let schema: Value = schema.decode().map_err(|cause| cause.to_string())?;
        jsonschema::validator_for(&schema).map(Self).map_err(|cause| cause.to_string())
    }

    /// The error names `what`, the place and the rule, but does not repeat the value.
    pub(super) fn check(&self, what: &str, value: &Payload) -> Result<(), Error> {
        let invalid = |cause| Error::invalid_params(format!("Invalid {what}{cause}"));
        let value: Value = value.decode().map_err(|cause| invalid(format!(": {cause}")))?;
        let checked = self.0.validate(&value);
        checked.map_err(|fault| invalid(format!("{}: {}", fault.instance_path(), fault.masked())))
    }
}

/// Whether `new` keeps every field of `old` with its type, and every value of its enums.
pub(super) fn is_additive(old: &Payload, new: &Payload) -> bool {
    old.members().all(|(keyword, before)| {
        let after = &new[&*keyword];
        match &*keyword {
            "type" => {
                let (before, after) = (types(before), types(after));
                before.len() == after.len() && before.iter().all(|name| after.contains(name))
            }
            "$ref" | "const" => before == after,
            "enum" => after.is_null() || before.items().iter().all(|it| after.items().contains(it)),
            "items" | "additionalProperties" => is_additive(before, after),
            "properties" | "$defs" | "definitions" => before.members().all(|(name, before)| {
                after.get(&name).is_some_and(|after| is_additive(before, after))
            }),
            "oneOf" | "anyOf" | "allOf" | "prefixItems" => before
                .items()
                .iter()
                .all(|before| after.items().iter().any(|after| is_additive(before, after))),
            _ => true,
        }
    })
}

fn types(keyword: &Payload) -> &[Payload] {
    if keyword.is_array() { keyword.items() } else { std::slice::from_ref(keyword) }
}
