//! Typed edits that keep what the type does not know.
//!
//! The typed value is serialized before and after the edit, and only the difference between the two
//! is applied to the payload as it was sent.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeMap, HashMap, VecDeque},
};

use serde::{Serialize, de::DeserializeOwned};

use super::{Member, Parts, Payload};
use crate::base::Error;

impl Payload {
    /// Edits the payload as a `T`. Members that `T` does not know stay as they are, at any depth.
    ///
    /// A list's items keep their unknown members when they are filtered, reordered or changed. An
    /// item is recognised by its value, else by the members that only it had, else by its place. An
    /// edit that both shortens a list and rewrites all that told an item apart makes it a new item;
    /// do that in two edits, or through [`items_mut`](Self::items_mut). `T` must write a member under
    /// the name that it reads it by, so it can have no `alias`.
    ///
    /// ```
    /// # use mcp_extend::Payload;
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Hit { name: String }
    ///
    /// let mut hits = Payload::parse(r#"[{"name":"a","rank":1},{"name":"b","rank":2}]"#)?;
    /// hits.edit(|hits: &mut Vec<Hit>| hits.retain(|hit| hit.name == "b"))?;
    /// assert_eq!(hits.to_json(), r#"[{"name":"b","rank":2}]"#);
    /// # Ok::<(), mcp_extend::Error>(())
    /// ```
    pub fn edit<T, R>(&mut self, edit: impl FnOnce(&mut T) -> R) -> Result<R, Error>
    where
        T: Serialize + DeserializeOwned + 'static,
    {
        let mut value: T = self.to_body()?;
        let before = Self::encode(&value)?;
        let output = edit(&mut value);
        *self = merge(self, &before, &Self::encode(&value)?);
        Ok(output)
    }
}

fn merge(sent: &Payload, before: &Payload, after: &Payload) -> Payload {
    let all = |is: fn(&Payload) -> bool| is(sent) && is(before) && is(after);
    if before.text == after.text {
        sent.clone()
    } else if all(Payload::is_object) {
        merge_objects(sent, before, after)
    } else if all(Payload::is_array) && sent.items().len() == before.items().len() {
        let (sent, before, after) = (sent.items(), before.items(), after.items());
        let merged = |(item, origin): (&Payload, Option<usize>)| match origin {
            Some(index) => merge(&sent[index], &before[index], item),
            None => item.clone(),
        };
        after.iter().zip(origins(before, after)).map(merged).collect()
    } else {
        after.clone()
    }
}

fn merge_objects(sent: &Payload, before: &Payload, after: &Payload) -> Payload {
    let (was_sent, old, new) = (sent.by_name(), before.by_name(), after.by_name());
    let kept = sent.member_list().iter().filter_map(|Member { key, value }| {
        let name = key.name();
        let value = match (old.get(&name), new.get(&name)) {
            (Some(old), Some(new)) => merge(value, old, new),
            (None, Some(new)) => (*new).clone(),
            (None, None) => value.clone(),
            (Some(_), None) => return None,
        };
        Some(Member { key: key.clone(), value })
    });
    // A default that the type filled in is not an addition.
    let added = after.member_list().iter().filter(|Member { key, value }| {
        let name = key.name();
        !was_sent.contains_key(&name) && old.get(&name).is_none_or(|old| old.text != value.text)
    });
    Payload { text: None, parts: Parts::Object(kept.chain(added.cloned()).collect()) }
}

/// For each item of `after`, the item of `before` that it came from.
fn origins(before: &[Payload], after: &[Payload]) -> Vec<Option<usize>> {
    let mut matching =
        Matching { origins: vec![None; after.len()], taken: vec![false; before.len()] };
    if before.len() == after.len() {
        // First, so that changing one of two equal items does not swap them.
        for index in (0..after.len()).filter(|&index| before[index].text == after[index].text) {
            matching.pair(index, index);
        }
    }
    matching.by_value(before, after);
    matching.by_distinct_members(before, after);
    matching.by_place();
    matching.origins
}

struct Matching {
    origins: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl Matching {
    fn pair(&mut self, new: usize, old: usize) {
        self.origins[new] = Some(old);
        self.taken[old] = true;
    }

    fn open_old(&self) -> Vec<usize> {
        (0..self.taken.len()).filter(|&old| !self.taken[old]).collect()
    }

    fn open_new(&self) -> Vec<usize> {
        (0..self.origins.len()).filter(|&new| self.origins[new].is_none()).collect()
    }

    fn by_value(&mut self, before: &[Payload], after: &[Payload]) {
        let mut equal: HashMap<_, VecDeque<_>> = HashMap::new();
        for old in self.open_old() {
            equal.entry(before[old].to_json()).or_default().push_back(old);
        }
        for new in self.open_new() {
            if let Some(old) = equal.get_mut(&after[new].to_json()).and_then(VecDeque::pop_front) {
                self.pair(new, old);
            }
        }
    }

    fn by_distinct_members(&mut self, before: &[Payload], after: &[Payload]) {
        let owners = sole_owners(before);
        let mut votes: BTreeMap<(usize, usize), usize> = BTreeMap::new();
        for (member, new) in sole_owners(after) {
            if let (Some(new), Some(&Some(old))) = (new, owners.get(&member)) {
                *votes.entry((new, old)).or_default() += 1;
            }
        }
        let mut candidates: Vec<_> = votes.into_iter().collect();
        candidates.sort_by_key(|&((new, old), votes)| (Reverse(votes), new.abs_diff(old)));
        for ((new, old), _) in candidates {
            if self.origins[new].is_none() && !self.taken[old] {
                self.pair(new, old);
            }
        }
    }

    fn by_place(&mut self) {
        let (new, old) = (self.open_new(), self.open_old());
        // With more new items than old ones, the extra ones count as appended.
        if new.len() >= old.len() {
            new.into_iter().zip(old).for_each(|(new, old)| self.pair(new, old));
        }
    }
}

/// For each key and value among `items`, the one item that has it, or `None` if several do.
fn sole_owners(items: &[Payload]) -> HashMap<(Cow<'_, str>, Cow<'_, str>), Option<usize>> {
    let mut owners = HashMap::new();
    for (index, item) in items.iter().enumerate() {
        for (key, value) in item.members() {
            owners
                .entry((key, value.to_json()))
                .and_modify(|owner| *owner = None)
                .or_insert(Some(index));
        }
    }
    owners
}
