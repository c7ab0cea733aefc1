//! Which parts of a schema apply to the same value.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::common::{escape::Escape, json::into_string};

pub(super) const MAX_COMBINED: usize = 10_000;
const MAX_COMBINED_DEPTH: usize = 64;

pub(super) struct Graph<'a> {
    root: &'a Value,
    /// Every object in the schema.
    pub(super) parts: Vec<&'a Value>,
    /// The parts that have an anchor or an `$id`.
    named: HashMap<&'a str, &'a Value>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        let (mut parts, mut named, mut pending) = (Vec::new(), HashMap::new(), vec![root]);
        while let Some(value) = pending.pop() {
            pending.extend(value.as_array().into_iter().flatten());
            if let Some(members) = value.as_object() {
                pending.extend(members.values());
                parts.push(value);
                let names = ["$anchor", "$dynamicAnchor", "$id"].map(|key| value[key].as_str());
                named.extend(names.into_iter().flatten().map(|it| (it.trim_matches('#'), value)));
            }
        }
        Self { root, parts, named }
    }

    fn resolve(&self, reference: &str) -> Option<&'a Value> {
        let (id, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let base = self.named.get(id).copied().unwrap_or(self.root);
        let decoded = Escape::Percent.decode(fragment.as_bytes()).map(into_string);
        match decoded.as_deref().unwrap_or(fragment) {
            "" if !id.is_empty() => self.named.get(id).copied(),
            pointer if pointer.is_empty() || pointer.starts_with('/') => base.pointer(pointer),
            anchor => self.named.get(anchor).copied(),
        }
    }

    /// The subschemas that `schema` applies to its own value.
    fn beside(&self, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
        let lists =
            ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array());
        let maps = ["dependentSchemas", "dependencies"].map(|key| schema[key].as_object());
        let single = ["not", "if", "then", "else"].into_iter().filter_map(|key| schema.get(key));
        let references = ["$ref", "$dynamicRef"].map(|key| self.resolve(schema[key].as_str()?));
        (lists.flatten())
            .chain(maps.into_iter().flatten().flat_map(|map| map.values()))
            .chain(single)
            .chain(references.into_iter().flatten())
    }

    /// `schemas`, and all that may apply along with them.
    pub(super) fn closure(&self, mut pending: Vec<&'a Value>) -> Vec<&'a Value> {
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        while let Some(schema) = pending.pop() {
            if schema.is_object() && seen.insert(std::ptr::from_ref(schema)) {
                pending.extend(self.beside(schema));
                all.push(schema);
            }
        }
        all
    }

    /// A few lines of `allOf` and `$ref` can stand for billions of checks of one value.
    pub(super) fn is_bounded(&self) -> bool {
        // This bounds the search itself.
        let mut total = MAX_COMBINED * 100;
        self.parts.iter().all(|part| {
            let mut left = MAX_COMBINED.min(total);
            total -= left;
            let fits = self.count_off(part, &mut left, MAX_COMBINED_DEPTH).is_some();
            total += left;
            fits
        })
    }

    /// Counts off the subschemas that apply to the same value as `schema`. `None` if they run out.
    fn count_off(&self, schema: &'a Value, left: &mut usize, depth: usize) -> Option<()> {
        *left = left.checked_sub(1)?;
        let depth = depth.checked_sub(1)?;
        self.beside(schema).try_for_each(|part| self.count_off(part, left, depth))
    }
}
