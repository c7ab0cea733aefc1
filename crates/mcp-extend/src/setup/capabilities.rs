//! Derives capabilities from all who declare some.

use crate::{
    base::Payload,
    config::{Owner, Problem},
};

#[derive(Default)]
pub(super) struct Capabilities {
    merged: Payload,
    declared: Vec<(Owner, Payload)>,
}

impl Capabilities {
    pub(super) fn add(&mut self, owner: &Owner, declared: &Payload, problems: &mut Vec<Problem>) {
        let mut conflicts = Vec::new();
        merge(&mut self.merged, declared, &mut Vec::new(), &mut conflicts);
        for path in conflicts {
            let value =
                |root: &Payload| path.iter().try_fold(root, |value, key| value.get(key)).cloned();
            let first = self
                .declared
                .iter()
                .find_map(|(owner, earlier)| Some((owner.clone(), value(earlier)?)));
            if let (Some(first), Some(second)) = (first, value(declared)) {
                problems.push(Problem::ConflictingSettings {
                    path: path.join("."),
                    first,
                    second: (owner.clone(), second),
                });
            }
        }
        self.declared.push((owner.clone(), declared.clone()));
    }

    pub(super) fn get(&self) -> Payload {
        self.merged.flattened()
    }
}

/// Objects merge, and a feature that anyone has is on. An extension's settings stand as a whole.
fn merge(
    into: &mut Payload,
    from: &Payload,
    path: &mut Vec<String>,
    conflicts: &mut Vec<Vec<String>>,
) {
    let is_settings = matches!(&path[..], [map, _] if map == "extensions");
    if into.is_object() && from.is_object() && !is_settings {
        for (key, value) in from.members() {
            let Some(present) = into.get_mut(&key) else {
                into.set(&key, value.clone());
                continue;
            };
            path.push(key.into_owned());
            merge(present, value, path, conflicts);
            path.pop();
        }
    } else if let (Some(first), Some(second)) = (into.as_bool(), from.as_bool()) {
        *into = (first || second).into();
    } else if into != from {
        conflicts.push(path.clone());
    }
}

impl Payload {
    /// Adds the members that `other` has and this lacks, at any depth, the way capabilities merge: of
    /// two booleans `true` wins, any other value stays, and an extension's settings stand as a whole.
    pub fn supplement(&mut self, other: &Self) {
        merge(self, other, &mut Vec::new(), &mut Vec::new());
    }
}
