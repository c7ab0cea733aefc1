//! Finds the patterns and argument names that fit nothing that a server lists.

use mcp_extend::{Kind, Payload};

use super::{
    pattern::{Fit, Pattern, fold, is_same_key},
    rule::{Effect, Rule},
    uri::{self, Uri},
};

/// What the rules name and no list has shown so far.
pub(super) struct Unmatched {
    names: Vec<Name>,
    /// The kinds whose last page has been seen.
    ended: Vec<Kind>,
}

struct Name {
    /// The rule's index.
    rule: usize,
    part: Part,
    /// A listed name that differs only in case or separators.
    similar: Option<String>,
}

/// An index into one of a rule's lists.
#[derive(Clone, Copy)]
enum Part {
    Tool(usize),
    Prompt(usize),
    Resource(usize),
    Argument(usize),
}

impl Part {
    fn kinds(self) -> &'static [Kind] {
        match self {
            Self::Tool(_) | Self::Argument(_) => &[Kind::Tool],
            Self::Prompt(_) => &[Kind::Prompt],
            Self::Resource(_) => &[Kind::Resource, Kind::Template],
        }
    }
}

impl Unmatched {
    pub(super) fn new(rules: &[Rule]) -> Self {
        let mut names = Vec::new();
        for (index, rule) in rules.iter().enumerate() {
            let arguments = if rule.prompts.is_empty() { rule.arguments.len() } else { 0 };
            let parts = (0..rule.tools.len())
                .map(Part::Tool)
                .chain((0..rule.prompts.len()).map(Part::Prompt))
                .chain((0..rule.resources.len()).map(Part::Resource))
                .chain((0..arguments).map(Part::Argument));
            // `*` cannot be misspelt.
            let parts = parts.filter(|part| text(rule, *part) != "*");
            names.extend(parts.map(|part| Name { rule: index, part, similar: None }));
        }
        Self { names, ended: Vec::new() }
    }

    /// Takes in one entry of a list.
    pub(super) fn see(&mut self, rules: &[Rule], kind: Kind, entry: &Payload) {
        self.names.retain_mut(|name| {
            !(name.part.kinds().contains(&kind) && name.is_met(&rules[name.rule], kind, entry))
        });
    }

    /// Notes that a list has ended, and describes what no list can show any more.
    pub(super) fn end(&mut self, rules: &[Rule], kind: Kind) -> Vec<String> {
        if !self.ended.contains(&kind) {
            self.ended.push(kind);
        }
        let is_final = |name: &mut Name| name.part.kinds().iter().all(|it| self.ended.contains(it));
        self.names.extract_if(.., is_final).map(|name| name.describe(&rules[name.rule])).collect()
    }
}

impl Name {
    fn is_met(&mut self, rule: &Rule, kind: Kind, entry: &Payload) -> bool {
        let id = entry[kind.id_key()].as_str().unwrap_or_default();
        let least = if rule.effect == Effect::Deny { Fit::Unsure } else { Fit::Yes };
        let fits = |pattern: &Pattern| pattern.fit(&id, &fold(&id)) >= least;
        if is_same_key(text(rule, self.part), &id) {
            self.similar = Some(id.clone().into_owned());
        }
        match self.part {
            Part::Tool(index) => fits(&rule.tools[index]),
            Part::Prompt(index) => fits(&rule.prompts[index]),
            Part::Resource(index) => {
                let uri = Uri::read(&uri::expand(&id, |_| None));
                uri.zip(rule.resources[index].pattern.as_ref()).is_some_and(|(uri, pattern)| {
                    uri.fit(pattern) >= least || uri.may_expand_to(pattern)
                })
            }
            Part::Argument(index) => {
                let (name, condition) = &rule.arguments[index];
                let takes_it = |properties: &Payload| {
                    properties.get(name).is_some_and(|schema| match schema["type"].as_str() {
                        Some(kind) => (kind == "array") == condition.is_for_list(),
                        None => true,
                    })
                };
                rule.tools.iter().any(fits)
                    && entry["inputSchema"].get("properties").is_none_or(takes_it)
            }
        }
    }

    fn describe(&self, rule: &Rule) -> String {
        let (number, text) = (self.rule + 1, text(rule, self.part));
        if let Part::Argument(_) = self.part {
            return format!(
                "access rule {number} has a condition on {text:?}, but none of its tools takes \
                 such an argument; check the name, and use `each` for a list and only for a list"
            );
        }
        let hint = match &self.similar {
            Some(similar) => format!("; did you mean {similar:?}?"),
            None if text.contains(".*") => "; the dot in `.*` stands only for a dot".to_owned(),
            None => String::new(),
        };
        let kind = self.part.kinds()[0];
        format!("access rule {number} names {text:?}, but the server lists no such {kind}{hint}")
    }
}

fn text(rule: &Rule, part: Part) -> &str {
    match part {
        Part::Tool(index) => &rule.tools[index].text,
        Part::Prompt(index) => &rule.prompts[index].text,
        Part::Resource(index) => &rule.resources[index].text,
        Part::Argument(index) => &rule.arguments[index].0,
    }
}
