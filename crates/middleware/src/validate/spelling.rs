//! Finds a key that differs only in case from one that the schema names. JSON Schema takes it for
//! another property, and a decoder such as Go's for the same, so its value would arrive unchecked.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{document::Element, graph::Graph};
use crate::common::case::{fold, same_name};

/// All names of properties in a schema, wherever they stand. They rule most keys out at a glance.
#[derive(Default)]
pub(super) struct Names {
    folded: HashSet<String>,
    /// The names that the schema spells in only one way.
    exact: HashSet<Vec<u8>>,
    /// A bit for the length of each name that folding changes.
    capital_lengths: u64,
}

impl Names {
    pub(super) fn of(graph: &Graph<'_>) -> Self {
        let mut spellings: HashMap<String, HashSet<&str>> = HashMap::new();
        for name in graph.parts.iter().flat_map(|schema| named_by(schema)) {
            spellings.entry(fold(name).collect()).or_default().insert(name);
        }
        let mut names = Self::default();
        for (folded, spellings) in spellings {
            if spellings.iter().any(|name| *name != folded) {
                names.capital_lengths |= length_bit(folded.as_bytes());
            }
            if spellings.len() == 1 {
                names.exact.extend(spellings.into_iter().map(Vec::from));
            }
            names.folded.insert(folded);
        }
        names
    }

    /// Whether `key` may be another spelling of a name, depending on where it stands.
    #[inline]
    pub(super) fn is_suspect(&self, key: &[u8]) -> bool {
        let is_folded = key.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
        (!is_folded || self.capital_lengths & length_bit(key) != 0) && self.resembles_a_name(key)
    }

    #[inline(never)]
    fn resembles_a_name(&self, key: &[u8]) -> bool {
        !self.exact.contains(key)
            && self.folded.contains(&fold(&String::from_utf8_lossy(key)).collect::<String>())
    }

    /// The first misspelt key within `value`, to which `schemas` apply, and the name that it resembles.
    pub(super) fn find<'s, 'd>(
        &self,
        graph: &Graph<'s>,
        schemas: Vec<&'s Value>,
        value: Element<'d>,
    ) -> Option<(Element<'d>, &'s str)> {
        let (bracket, budget) = (value.first_byte(), &value.document.budget);
        if !matches!(bracket, b'{' | b'[') || schemas.is_empty() || !budget.may_descend() {
            return None;
        }
        let schemas = graph.closure(schemas);
        // Gathering a schema is dearer than a step of the validator.
        budget.spend(schemas.len() * 4);
        let within = |child, inner: Vec<&'s Value>| {
            budget.spend(schemas.len() + inner.len());
            self.find(graph, inner, child)
        };
        if bracket == b'[' {
            return value.items().enumerate().find_map(|(index, item)| {
                within(item, schemas.iter().flat_map(|it| for_item(it, index)).collect())
            });
        }
        value.entries().find_map(|(key, member)| {
            let written = key.text();
            if self.is_suspect(written.as_bytes()) {
                let names = schemas.iter().flat_map(|it| named_by(it)).inspect(|_| budget.spend(1));
                let alike: Vec<_> = names.filter(|name| same_name(name, &written)).collect();
                if !alike.is_empty() && !alike.contains(&&*written) {
                    return Some((key, alike[0]));
                }
            }
            within(member, schemas.iter().flat_map(|it| for_member(it, &written)).collect())
        })
    }
}

fn length_bit(name: &[u8]) -> u64 {
    1 << (name.len() % 64)
}

fn named_by(schema: &Value) -> impl Iterator<Item = &str> {
    let maps = ["properties", "dependentRequired", "dependentSchemas", "dependencies"];
    let keys = maps.into_iter().filter_map(|key| schema[key].as_object()).flat_map(|it| it.keys());
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    keys.map(String::as_str).chain(required)
}

/// The subschemas that may apply to the member `key`. Any pattern is taken to match.
fn for_member<'s>(schema: &'s Value, key: &str) -> impl Iterator<Item = &'s Value> + use<'s> {
    let rest = || schema.get("additionalProperties").or(schema.get("unevaluatedProperties"));
    let patterns = schema["patternProperties"].as_object().into_iter().flat_map(|it| it.values());
    schema["properties"].get(key).or_else(rest).into_iter().chain(patterns)
}

fn for_item(schema: &Value, index: usize) -> impl Iterator<Item = &Value> {
    let by_place = ["prefixItems", "items"].into_iter().find_map(|key| schema[key].get(index));
    let mut rest =
        ["items", "additionalItems", "unevaluatedItems"].into_iter().map(|it| &schema[it]);
    by_place.or_else(|| rest.find(|it| it.is_object())).into_iter().chain(schema.get("contains"))
}
