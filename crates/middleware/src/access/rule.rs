//! Rules, and their verdict for one caller.

use mcp_extend::{Caller, Context, Kind};

use super::{Access, uri::Uri};

/// Extensions' methods that give nothing but what the rules see, or the outcome of an allowed call.
const UNDERSTOOD: [&str; 8] = [
    "groups/get",
    "groups/list",
    "resources/directory/read",
    "skills/get",
    "skills/list",
    "tasks/cancel",
    "tasks/get",
    "tasks/update",
];

/// Allows or denies some tools, prompts, resources or methods, to some callers or to all.
///
/// Each method adds one more name or pattern, and may be called again.
#[derive(Debug, Clone)]
#[must_use]
pub struct Rule {
    denies: bool,
    callers: Vec<String>,
    tools: Vec<String>,
    prompts: Vec<String>,
    methods: Vec<String>,
    resources: Vec<Uri>,
    /// A resource pattern that no URI could match.
    fault: Option<String>,
}

impl Rule {
    /// A rule that allows what it matches.
    pub fn allow() -> Self {
        Self {
            denies: false,
            callers: Vec::new(),
            tools: Vec::new(),
            prompts: Vec::new(),
            methods: Vec::new(),
            resources: Vec::new(),
            fault: None,
        }
    }

    /// A rule that denies what it matches.
    pub fn deny() -> Self {
        Self { denies: true, ..Self::allow() }
    }

    /// Applies to the callers whose [id](Caller::id) matches; `*` is anyone who is authenticated.
    /// Without this, it applies to everyone.
    pub fn caller(mut self, pattern: impl Into<String>) -> Self {
        self.callers.push(pattern.into());
        self
    }

    /// Matches tools by name.
    pub fn tool(mut self, pattern: &str) -> Self {
        self.tools.push(self.fold(pattern));
        self
    }

    /// Matches prompts by name.
    pub fn prompt(mut self, pattern: &str) -> Self {
        self.prompts.push(self.fold(pattern));
        self
    }

    /// Matches resources by URI, and templates by their text.
    pub fn resource(mut self, pattern: &str) -> Self {
        match Uri::read(pattern) {
            Some(uri) if self.denies => self.resources.push(uri.lowercase()),
            Some(uri) => self.resources.push(uri),
            None => self.fault = Some(pattern.to_owned()),
        }
        self
    }

    /// Matches the client's methods by name. A denied one is "not found".
    pub fn method(mut self, pattern: &str) -> Self {
        self.methods.push(self.fold(pattern));
        self
    }

    fn fold(&self, text: &str) -> String {
        if self.denies { text.trim().to_lowercase() } else { text.to_owned() }
    }

    pub(super) fn names_callers(&self) -> bool {
        !self.callers.is_empty()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if let Some(pattern) = &self.fault {
            return Err(format!(
                "has the pattern {pattern:?}; write it without `..` and control codes"
            ));
        }
        let names = [&self.tools, &self.prompts, &self.methods];
        if self.resources.is_empty() && names.iter().all(|patterns| patterns.is_empty()) {
            return Err("names no tool, prompt, resource or method; `*` matches all".to_owned());
        }
        Ok(())
    }

    fn applies_to(&self, caller: Option<&Caller>) -> bool {
        let is_named = |caller: &Caller| self.callers.iter().any(|id| matches(id, caller.id()));
        !self.names_callers() || caller.is_some_and(is_named)
    }
}

/// The rules that apply to one caller.
pub(super) struct View<'a> {
    rules: Vec<&'a Rule>,
    allows_rest: bool,
}

impl<'a> View<'a> {
    pub(super) fn new(access: &'a Access, caller: Option<&Caller>) -> Self {
        let rules = access.rules.iter().filter(|rule| rule.applies_to(caller)).collect();
        Self { rules, allows_rest: access.allows_rest }
    }

    pub(super) fn allows(&self, kind: Kind, id: &str) -> bool {
        let verdict = match kind {
            Kind::Tool => self.by_name(id, |rule| &rule.tools),
            Kind::Prompt => self.by_name(id, |rule| &rule.prompts),
            Kind::Resource => self.by_uri(id),
            Kind::Template => self.by_uri(&super::uri::expand(id, |_| None)),
        };
        verdict.unwrap_or(self.allows_rest)
    }

    pub(super) fn allows_method(&self, call: &Context) -> bool {
        self.by_name(call.method(), |rule| &rule.methods).unwrap_or_else(|| {
            self.allows_rest || call.is_core() || UNDERSTOOD.contains(&call.method())
        })
    }

    fn by_name(&self, name: &str, patterns: fn(&Rule) -> &Vec<String>) -> Option<bool> {
        self.first(|rule| patterns(rule).iter().any(|pattern| matches(pattern, &rule.fold(name))))
    }

    fn by_uri(&self, uri: &str) -> Option<bool> {
        if self.rules.iter().all(|rule| rule.resources.is_empty()) {
            return None;
        }
        let Some(uri) = Uri::read(uri) else { return Some(false) };
        let loose = uri.loosely();
        self.first(|rule| {
            rule.resources.iter().any(|pattern| match rule.denies {
                true => loose.may_match(pattern),
                false => uri.must_match(pattern),
            })
        })
    }

    fn first(&self, is_match: impl Fn(&Rule) -> bool) -> Option<bool> {
        self.rules.iter().find(|rule| is_match(rule)).map(|rule| !rule.denies)
    }
}

/// Whether `text` fits a pattern in which `*` stands for anything. It takes linear time.
pub(super) fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    let find = |inner| {
        middle.split('*').try_fold(inner, |text: &str, piece| Some(text.split_once(piece)?.1))
    };
    inner.and_then(find).is_some()
}
