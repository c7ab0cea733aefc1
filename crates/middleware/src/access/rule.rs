//! One rule: whom it applies to, and what it names.

use std::collections::BTreeMap;

use mcp_extend::{Caller, Payload};

use super::{
    condition::{Condition, member},
    path::Links,
    pattern::{Fit, Pattern, matches},
    uri::Uri,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    Allow,
    Ask,
    Deny,
}

/// Allows or denies some tools, prompts, resources or methods, to some callers or to all.
///
/// Each method adds one more name, pattern or condition, and may be called again.
#[derive(Debug, Clone)]
#[must_use]
pub struct Rule {
    pub(super) effect: Effect,
    pub(super) callers: Vec<String>,
    pub(super) scopes: Vec<String>,
    pub(super) claims: BTreeMap<String, Vec<String>>,
    pub(super) tools: Vec<Pattern>,
    pub(super) prompts: Vec<Pattern>,
    pub(super) methods: Vec<Pattern>,
    pub(super) resources: Vec<Resource>,
    pub(super) arguments: Vec<(String, Condition)>,
}

#[derive(Debug, Clone)]
pub(super) struct Resource {
    pub(super) text: String,
    /// `None` if no URI could match it, which fails the build.
    pub(super) pattern: Option<Uri>,
}

impl Rule {
    /// A rule that allows what it matches.
    pub fn allow() -> Self {
        Self {
            effect: Effect::Allow,
            callers: Vec::new(),
            scopes: Vec::new(),
            claims: BTreeMap::new(),
            tools: Vec::new(),
            prompts: Vec::new(),
            methods: Vec::new(),
            resources: Vec::new(),
            arguments: Vec::new(),
        }
    }

    /// A rule that denies what it matches.
    pub fn deny() -> Self {
        Self { effect: Effect::Deny, ..Self::allow() }
    }

    /// A rule that shows each call of its tools to the person at the client, by elicitation, and
    /// runs it once if they accept. A client that cannot ask is refused.
    pub fn ask() -> Self {
        Self { effect: Effect::Ask, ..Self::allow() }
    }

    /// Applies to the callers whose [id](Caller::id) matches; `*` is anyone who is authenticated.
    /// Without this, it applies to everyone.
    pub fn caller(mut self, pattern: impl Into<String>) -> Self {
        self.callers.push(pattern.into());
        self
    }

    /// Applies only to callers who have this scope, and all others named so.
    ///
    /// A caller who is denied for want of these alone is asked to come back with them: over HTTP,
    /// by 403 `insufficient_scope`. What the rule names stays in that caller's lists.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scopes.push(scope.into());
        self
    }

    /// Applies only to callers whose claim `name` matches, or is a list with an item that does.
    /// `realm_access.roles` names a nested claim. Each claim named must match one of its patterns.
    pub fn claim(mut self, name: impl Into<String>, pattern: impl Into<String>) -> Self {
        self.claims.entry(name.into()).or_default().push(pattern.into());
        self
    }

    /// Matches tools by name.
    pub fn tool(mut self, pattern: &str) -> Self {
        self.tools.push(Pattern::new(pattern));
        self
    }

    /// Matches prompts by name.
    pub fn prompt(mut self, pattern: &str) -> Self {
        self.prompts.push(Pattern::new(pattern));
        self
    }

    /// Matches resources by URI, and templates by their text.
    pub fn resource(mut self, pattern: &str) -> Self {
        self.resources.push(Resource { text: pattern.to_owned(), pattern: Uri::pattern(pattern) });
        self
    }

    /// Matches methods by name, whichever side sends them. A denied one is "not found".
    pub fn method(mut self, pattern: &str) -> Self {
        self.methods.push(Pattern::new(pattern));
        self
    }

    /// Matches only those calls of its tools and prompts whose argument `name` meets `condition`.
    pub fn argument(mut self, name: impl Into<String>, condition: Condition) -> Self {
        self.arguments.push((name.into(), condition));
        self
    }

    pub(super) fn depends_on_caller(&self) -> bool {
        !(self.callers.is_empty() && self.scopes.is_empty() && self.claims.is_empty())
    }

    /// Whether the caller is one that the rule names, whatever their scopes.
    pub(super) fn names(&self, caller: Option<&Caller>) -> bool {
        let Some(caller) = caller else { return !self.depends_on_caller() };
        let has_claim = |(name, patterns): (&String, &Vec<String>)| {
            let claim = find_claim(caller.claims(), name);
            let values = if claim.is_array() { claim.items() } else { std::slice::from_ref(claim) };
            values.iter().filter(|value| !(value.is_null() || value.is_object())).any(|value| {
                let text = value.as_str().unwrap_or_else(|| value.to_json());
                patterns.iter().any(|pattern| matches(pattern, &text))
            })
        };
        (self.callers.is_empty() || self.callers.iter().any(|id| matches(id, caller.id())))
            && self.claims.iter().all(has_claim)
    }

    pub(super) fn fit_uri(&self, uri: &Uri) -> Fit {
        Fit::any(self.resources.iter().flat_map(|it| &it.pattern).map(|pattern| uri.fit(pattern)))
    }

    pub(super) fn fit_arguments(&self, params: &Payload, links: Links) -> Fit {
        Fit::all(self.arguments.iter().map(|(name, condition)| {
            let fit = |arguments: &Payload| member(arguments, name, |it| condition.fit(it, links));
            member(params, "arguments", fit)
        }))
    }
}

/// A claim's own name may have dots in it, as `https://example.com/roles` has.
fn find_claim<'a>(claims: &'a Payload, name: &str) -> &'a Payload {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |inner, step| &inner[step]))
}
