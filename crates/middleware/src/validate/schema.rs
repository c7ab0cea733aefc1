//! One JSON Schema, compiled when it is first used.

use std::sync::OnceLock;

use jsonschema::Validator;
use mcp_extend::Payload;
use serde_json::Value;

use crate::common::observe::clip;

const MAX_BYTES: usize = 1 << 20;
const MAX_COMBINED: usize = 10_000;
const MAX_COMBINED_DEPTH: usize = 64;

pub(super) struct Schema {
    source: Payload,
    validator: OnceLock<Result<Validator, String>>,
}

impl Schema {
    pub(super) fn new(source: &Payload) -> Self {
        Self { source: source.clone(), validator: OnceLock::new() }
    }

    fn validator(&self) -> Result<&Validator, String> {
        let validator = self.validator.get_or_init(|| compile(&self.source)).as_ref();
        validator.map_err(|cause| format!("The tool's schema cannot be used: {}", clip(cause)))
    }

    pub(super) fn check_usable(&self) -> Result<(), String> {
        self.validator().map(drop)
    }

    pub(super) fn check(&self, value: &Payload) -> Result<(), String> {
        let validator = self.validator()?;
        let value: Value = value.decode().map_err(|cause| clip(&cause.to_string()))?;
        if validator.is_valid(&value) {
            return Ok(());
        }
        let faults = validator.iter_errors(&value).take(5).map(|fault| {
            clip(&match fault.instance_path().as_str() {
                "" => fault.masked().to_string(),
                place => format!("at {place}, {}", fault.masked()),
            })
        });
        Err(faults.collect::<Vec<_>>().join("; "))
    }
}

fn compile(source: &Payload) -> Result<Validator, String> {
    if source.json_len() > MAX_BYTES {
        return Err(format!("it has more than {MAX_BYTES} bytes"));
    }
    let schema: Value = source.decode().map_err(|cause| cause.to_string())?;
    if !is_tame(&schema, &schema, &mut (MAX_COMBINED * 100)) {
        return Err(format!("it combines more than {MAX_COMBINED} subschemas for one value"));
    }
    jsonschema::options().offline().build(&schema).map_err(|cause| cause.to_string())
}

/// A few lines of `allOf` and `$ref` can stand for billions of checks. `budget` bounds this search.
fn is_tame(root: &Value, part: &Value, budget: &mut usize) -> bool {
    match part {
        Value::Array(items) => items.iter().all(|item| is_tame(root, item, budget)),
        Value::Object(members) => {
            let mut left = MAX_COMBINED.min(*budget);
            *budget -= left;
            let fits = combine(root, part, &mut left, MAX_COMBINED_DEPTH).is_some();
            *budget += left;
            fits && members.values().all(|member| is_tame(root, member, budget))
        }
        _ => true,
    }
}

/// Counts off the subschemas that apply to the same value as `schema`. `None` if they run out.
fn combine(root: &Value, schema: &Value, left: &mut usize, depth: usize) -> Option<()> {
    *left = left.checked_sub(1)?;
    let depth = depth.checked_sub(1)?;
    let lists = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array());
    let single = ["not", "if", "then", "else"].into_iter().filter_map(|key| schema.get(key));
    let target = schema["$ref"].as_str().and_then(|uri| root.pointer(uri.strip_prefix('#')?));
    lists.flatten().chain(single).chain(target).try_for_each(|it| combine(root, it, left, depth))
}
