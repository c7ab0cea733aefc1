//! The groups of a server, checked and linked.

use std::collections::{HashMap, HashSet};

use mcp_extend::{Config, Kind};

use crate::{Group, wire::KINDS};

/// Groups are referred to by index.
pub(crate) struct Graph {
    pub(crate) groups: Vec<Group>,
    pub(crate) by_name: HashMap<String, usize>,
    pub(crate) children: Vec<Vec<usize>>,
    pub(crate) parents: Vec<Vec<usize>>,
    /// The names and URIs that are in some group.
    pub(crate) scoped: HashMap<Kind, HashSet<String>>,
}

impl Graph {
    pub(crate) fn new(mut groups: Vec<Group>) -> Result<Self, String> {
        let (mut faults, mut by_name) = (Vec::new(), HashMap::new());
        let mut scoped: HashMap<_, HashSet<_>> = HashMap::new();
        for (place, group) in groups.iter_mut().enumerate() {
            let (mut members, mut children) = (HashSet::new(), HashSet::new());
            group.members.retain(|member| members.insert(member.clone()));
            group.children.retain(|child| children.insert(child.clone()));
            for (kind, id) in members {
                scoped.entry(kind).or_default().insert(id);
            }
            let name = &group.summary.name;
            faults.extend(fault_of(group).map(|fault| format!("the group `{name}` {fault}")));
            if by_name.insert(name.clone(), place).is_some() {
                faults.push(format!("two groups are called `{name}`; rename one"));
            }
        }

        let (mut children, mut parents) = (Vec::new(), vec![Vec::new(); groups.len()]);
        for (place, group) in groups.iter().enumerate() {
            let mut own = Vec::new();
            for child in &group.children {
                let Some(&child) = by_name.get(child) else {
                    let name = &group.summary.name;
                    faults
                        .push(format!("the group `{name}` nests `{child}`, which is not a group"));
                    continue;
                };
                own.push(child);
                parents[child].push(place);
            }
            children.push(own);
        }
        let reached = spread(parents.iter().map(Vec::is_empty).collect(), &children);
        for (group, _) in groups.iter().zip(reached).filter(|(_, reached)| !reached) {
            faults.push(format!(
                "no top-level group leads to `{}`; nest it in a group that nothing nests",
                group.summary.name
            ));
        }
        report(faults).map(|()| Self { groups, by_name, children, parents, scoped })
    }

    pub(crate) fn check_members(&self, config: &Config) -> Result<(), String> {
        let ids = |kind: Kind| {
            config.entries(kind).filter_map(move |it| Some((kind, it[kind.id_key()].as_str()?)))
        };
        let known: HashSet<_> = KINDS.into_iter().flat_map(ids).collect();
        let mut faults = Vec::new();
        for Group { summary, members, .. } in &self.groups {
            for (kind, id) in
                members.iter().filter(|(kind, id)| !known.contains(&(*kind, id.into())))
            {
                faults.push(format!(
                    "the group `{}` has the {kind} `{id}`, which is not registered; if a mount lists it or it comes later, call `Groups::dynamic`",
                    summary.name
                ));
            }
        }
        report(faults)
    }
}

fn report(faults: Vec<String>) -> Result<(), String> {
    if faults.is_empty() { Ok(()) } else { Err(faults.join(", and ")) }
}

fn fault_of(group: &Group) -> Option<String> {
    let Group { summary, instructions, members, children, fault } = group;
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
    };
    if summary.name.len() > 64 || !summary.name.split('-').all(is_word) {
        Some("needs a name of 1 to 64 lower-case letters, digits and single inner hyphens".into())
    } else if summary.description.trim().is_empty() {
        Some("has no description; say when to choose it".into())
    } else if instructions.is_none() && members.is_empty() && children.is_empty() {
        Some("is empty; give it instructions, entries or groups".into())
    } else {
        fault.as_ref().map(|cause| format!("is invalid: {cause}"))
    }
}

/// Marks all that `edges` lead to from what is marked.
pub(crate) fn spread(mut marked: Vec<bool>, edges: &[Vec<usize>]) -> Vec<bool> {
    let mut waiting: Vec<_> = (0..marked.len()).filter(|&place| marked[place]).collect();
    while let Some(place) = waiting.pop() {
        for &next in &edges[place] {
            if !std::mem::replace(&mut marked[next], true) {
                waiting.push(next);
            }
        }
    }
    marked
}
