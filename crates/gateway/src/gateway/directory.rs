//! What the members' lists say about who has a URI.

use std::{cmp::Reverse, collections::HashMap};

use mcp_extend::Kind;

use super::listing::Listing;

/// What the members list to one audience. Members are given by their places.
pub(super) struct Directory {
    /// By URI, and by the text of a template.
    listed: HashMap<String, usize>,
    /// The one with the longest fixed start comes first.
    templates: Vec<(String, usize)>,
    /// Those that have resources, or did not answer.
    offering: Vec<usize>,
}

impl Directory {
    pub(super) fn new(resources: Listing, templates: Listing) -> Self {
        let ids = |listing: &Listing, kind: Kind| -> Vec<(String, usize)> {
            let entries = listing.entries.iter();
            entries
                .filter_map(|(place, entry)| Some((entry[kind.id_key()].as_str()?.into(), *place)))
                .collect()
        };
        let mut offering = [&resources.offering[..], &templates.offering].concat();
        offering.sort_unstable();
        offering.dedup();
        let mut templates = ids(&templates, Kind::Template);
        templates.sort_by_key(|(template, _)| Reverse(template.find('{')));
        let listed = templates.iter().cloned().chain(ids(&resources, Kind::Resource)).collect();
        Self { listed, templates, offering }
    }

    pub(super) fn lister(&self, uri: &str) -> Option<usize> {
        self.listed.get(uri).copied()
    }

    /// The members with a template that `uri` fits, the best first.
    pub(super) fn with_template(&self, uri: &str) -> Vec<usize> {
        let mut places = Vec::new();
        for (template, place) in &self.templates {
            if !places.contains(place) && fits(template, uri) {
                places.push(*place);
            }
        }
        places
    }

    /// The one member that is likely to have a URI which none has listed: the one whose URIs start
    /// most like it, or else the only one with resources.
    pub(super) fn nearest(&self, uri: &str) -> Option<usize> {
        let scores = || self.listed.iter().map(|(other, place)| (common_start(uri, other), *place));
        let best = scores().map(|(score, _)| score).max().unwrap_or(0);
        let places: Vec<_> = match best {
            0 => self.offering.clone(),
            _ => scores().filter(|(score, _)| *score == best).map(|(_, place)| place).collect(),
        };
        places.first().copied().filter(|first| places.iter().all(|place| place == first))
    }
}

/// How many whole parts two URIs share at their start. The first is the scheme.
fn common_start(uri: &str, other: &str) -> usize {
    let shared = uri.bytes().zip(other.bytes()).take_while(|(a, b)| a == b);
    shared.filter(|(byte, _)| matches!(byte, b':' | b'/')).count()
}

/// Whether `uri` has the template's fixed parts, in order. The member judges the rest.
fn fits(template: &str, uri: &str) -> bool {
    let mut parts = template.split('{').map(|part| part.split_once('}').map_or(part, |it| it.1));
    let Some(mut rest) = parts.next().and_then(|start| uri.strip_prefix(start)) else {
        return false;
    };
    let Some(end) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        match rest.split_once(part) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(end)
}
