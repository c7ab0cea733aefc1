//! The rules that apply to one caller, and their verdict.

use mcp_extend::{Caller, Kind, Payload};

use super::{
    path::Links,
    pattern::{Fit, LONGEST_TEXT, Pattern, fold},
    rule::{Effect, Rule},
    uri::{self, Uri},
};

/// Extensions' methods that give nothing but what the rules see, or the outcome of an allowed call.
const UNDERSTOOD: [&str; 10] = [
    "groups/get",
    "groups/list",
    "resources/directory/read",
    "skills/get",
    "skills/list",
    "tasks/cancel",
    "tasks/get",
    "tasks/list",
    "tasks/result",
    "tasks/update",
];

#[derive(Debug, Clone)]
pub(super) struct Policy {
    pub(super) rules: Vec<Rule>,
    pub(super) allows_rest: bool,
    pub(super) links: Links,
}

/// What becomes of a request, with the number of the rule that says so.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Allow,
    Ask(usize),
    /// The rule would let it pass if the caller had its scopes.
    NeedsScopes(usize),
    /// Without a number, no rule matched.
    Deny(Option<usize>),
}

impl Verdict {
    /// Whether the caller may learn that the entry exists.
    pub(super) fn is_listed(self) -> bool {
        !matches!(self, Self::Deny(_))
    }
}

struct Applicable<'a> {
    number: usize,
    rule: &'a Rule,
    has_scopes: bool,
}

pub(super) struct View<'a> {
    pub(super) policy: &'a Policy,
    rules: Vec<Applicable<'a>>,
}

impl Policy {
    pub(super) fn view(&self, caller: Option<&Caller>) -> View<'_> {
        let rules = (1..).zip(&self.rules).filter(|(_, rule)| rule.names(caller));
        let rules = rules.map(|(number, rule)| {
            let has_scope = |scope: &String| caller.is_some_and(|it| it.has_scope(scope));
            Applicable { number, rule, has_scopes: rule.scopes.iter().all(has_scope) }
        });
        View { policy: self, rules: rules.collect() }
    }

    pub(super) fn names_resources(&self) -> bool {
        self.rules.iter().any(|rule| !rule.resources.is_empty())
    }
}

impl View<'_> {
    /// The verdict on an entry, for the arguments that fare best.
    pub(super) fn entry(&self, kind: Kind, id: &str) -> Verdict {
        match kind {
            Kind::Resource => self.resource(id, Links::Ignore),
            Kind::Template => self.resource(&uri::expand(id, |_| None), Links::Ignore),
            Kind::Tool | Kind::Prompt => self.by_name(kind, id, |rule| {
                let may_be_avoided = rule.effect == Effect::Deny && !rule.arguments.is_empty();
                if may_be_avoided { Fit::No } else { Fit::Yes }
            }),
            // No rule can name a kind that is newer than this crate.
            _ => self.decide(self.policy.allows_rest, |_| Fit::No),
        }
    }

    /// The verdict on a call of a tool or prompt.
    pub(super) fn call(&self, kind: Kind, name: &str, params: &Payload) -> Verdict {
        self.by_name(kind, name, |rule| rule.fit_arguments(params, self.policy.links))
    }

    pub(super) fn resource(&self, text: &str, links: Links) -> Verdict {
        if !self.rules.iter().any(|it| !it.rule.resources.is_empty()) {
            return self.decide(self.policy.allows_rest, |_| Fit::No);
        }
        let Some(mut uri) = Uri::read(text) else { return Verdict::Deny(None) };
        if links == Links::Follow {
            uri = uri.follow_links(text);
        }
        self.decide(self.policy.allows_rest, |rule| rule.fit_uri(&uri))
    }

    /// `is_harmless` says that the method needs no rule, even where the default is to deny.
    pub(super) fn method(&self, method: &str, is_harmless: bool) -> Verdict {
        if method.len() > LONGEST_TEXT {
            return Verdict::Deny(None);
        }
        let allows_rest = self.policy.allows_rest || is_harmless || UNDERSTOOD.contains(&method);
        let folded = fold(method);
        self.decide(allows_rest, |rule| fit(&rule.methods, method, &folded))
    }

    /// Whether any entry of this kind could be kept from the caller.
    pub(super) fn restricts(&self, kind: Kind) -> bool {
        !self.policy.allows_rest
            || self.rules.iter().any(|Applicable { rule, .. }| match kind {
                Kind::Tool => !rule.tools.is_empty(),
                Kind::Prompt => !rule.prompts.is_empty(),
                Kind::Resource | Kind::Template => !rule.resources.is_empty(),
                _ => false,
            })
    }

    fn by_name(&self, kind: Kind, name: &str, arguments: impl Fn(&Rule) -> Fit) -> Verdict {
        if name.len() > LONGEST_TEXT {
            return Verdict::Deny(None);
        }
        let folded = fold(name);
        self.decide(self.policy.allows_rest, |rule| {
            let patterns = if kind == Kind::Tool { &rule.tools } else { &rule.prompts };
            match fit(patterns, name, &folded) {
                Fit::No => Fit::No,
                named => named.min(arguments(rule)),
            }
        })
    }

    /// The first rule that surely matches decides. One that only may match can make the verdict
    /// stricter, and never milder.
    fn decide(&self, allows_rest: bool, fit: impl Fn(&Rule) -> Fit) -> Verdict {
        let (mut if_allowed, mut step_up) = (Verdict::Allow, None);
        for &Applicable { number, rule, has_scopes } in &self.rules {
            match (rule.effect, fit(rule), has_scopes) {
                (Effect::Allow | Effect::Ask, Fit::Yes, false) => {
                    step_up.get_or_insert(Verdict::NeedsScopes(number));
                }
                (_, Fit::No, _) | (_, _, false) | (Effect::Allow, Fit::Unsure, _) => {}
                (Effect::Allow, Fit::Yes, _) => return if_allowed,
                (Effect::Ask, Fit::Yes, _) => return Verdict::Ask(number),
                (Effect::Ask, Fit::Unsure, _) => if_allowed = Verdict::Ask(number),
                (Effect::Deny, ..) => return step_up.unwrap_or(Verdict::Deny(Some(number))),
            }
        }
        if allows_rest { if_allowed } else { step_up.unwrap_or(Verdict::Deny(None)) }
    }
}

fn fit(patterns: &[Pattern], name: &str, folded: &str) -> Fit {
    Fit::any(patterns.iter().map(|pattern| pattern.fit(name, folded)))
}
