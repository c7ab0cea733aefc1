//! Finds the member behind a tool's or prompt's name, without asking any.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use mcp_extend::Kind;

use super::{NameError, source::Source};

#[derive(Default)]
pub(super) struct Names {
    places: HashMap<String, usize>,
    longest_prefix: usize,
    /// The member, and its own name for the tool.
    renamed: HashMap<String, (usize, String)>,
    /// For each member, its own names of renamed tools. They are in lower case, since some servers
    /// ignore case, and a rule about the new name must not be passed by.
    withdrawn: Vec<HashSet<String>>,
}

impl Names {
    pub(super) fn new(sources: &[Arc<Source>]) -> Result<Self, NameError> {
        let mut names = Self::default();
        for (place, source) in sources.iter().enumerate() {
            if names.places.insert(source.name.clone(), place).is_some() {
                return Err(NameError::Repeated(source.name.clone()));
            }
            names.longest_prefix = names.longest_prefix.max(source.name.len());
            names.withdrawn.push(source.renames().map(|(own, _)| own.to_lowercase()).collect());
            for (own, name) in source.renames() {
                if let Some((first, _)) = names.renamed.insert(name.into(), (place, own.into())) {
                    let (first, second) = (sources[first].name.clone(), source.name.clone());
                    return Err(NameError::RenamedAlike { name: name.into(), first, second });
                }
            }
        }
        Ok(names)
    }

    pub(super) fn place(&self, member: &str) -> Option<usize> {
        self.places.get(member).copied()
    }

    /// The place of the member that serves `name`, and its own name for the entry.
    pub(super) fn route<'a>(&'a self, kind: Kind, name: &'a str) -> Option<(usize, &'a str)> {
        if kind == Kind::Tool
            && let Some((place, own)) = self.renamed.get(name)
        {
            return Some((*place, own));
        }
        let mut ends = (1..name.len().min(self.longest_prefix + 1)).rev();
        let (place, own) = ends.find_map(|end| {
            let (prefix, rest) = name.split_at_checked(end)?;
            let own = rest.strip_prefix('_')?;
            Some((self.place(prefix)?, own))
        })?;
        let withdrawn = &self.withdrawn[place];
        let is_withdrawn =
            kind == Kind::Tool && !withdrawn.is_empty() && withdrawn.contains(&own.to_lowercase());
        (!is_withdrawn).then_some((place, own))
    }
}
