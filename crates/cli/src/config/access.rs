//! The layers that decide who may call what.

use anyhow::{Result, ensure};
use mcp_extend::{Builder, Server};
use mcp_extend_middleware::access;
use serde::Deserialize;

use super::{Apply, Place, Section};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Effect {
    Allow,
    Deny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Access {
    default: Effect,
    #[serde(default)]
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    effect: Effect,
    callers: Option<Vec<String>>,
    #[serde(default)]
    tools: Vec<String>,
    #[serde(default)]
    prompts: Vec<String>,
    #[serde(default)]
    resources: Vec<String>,
    #[serde(default)]
    methods: Vec<String>,
}

impl Rule {
    fn build(&self, place: &Place<'_>) -> Result<access::Rule> {
        // An empty list would read as "everybody", and a misspelt caller would slip past a denial.
        let is_empty = self.callers.as_ref().is_some_and(Vec::is_empty);
        ensure!(!is_empty, "a rule's `callers` is empty; name some, or leave it out for everybody");
        for name in self.callers.iter().flatten().filter(|name| !name.contains('*')) {
            let is_known = place.config.http.callers.iter().any(|(caller, _)| caller.id() == name);
            ensure!(is_known, "a rule names the caller `{name}`; add it to [callers]");
        }
        let rule = match self.effect {
            Effect::Allow => access::Rule::allow(),
            Effect::Deny => access::Rule::deny(),
        };
        Ok(rule
            .with(self.callers.iter().flatten(), access::Rule::caller)
            .with(&self.tools, |rule, pattern| rule.tool(pattern))
            .with(&self.prompts, |rule, pattern| rule.prompt(pattern))
            .with(&self.resources, |rule, pattern| rule.resource(pattern))
            .with(&self.methods, |rule, pattern| rule.method(pattern)))
    }
}

impl Section for Access {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        let access = match self.default {
            Effect::Allow => access::Access::allow_by_default(),
            Effect::Deny => access::Access::deny_by_default(),
        };
        let rules = self.rules.iter().map(|rule| rule.build(place)).collect::<Result<Vec<_>>>()?;
        Ok(server.extension(access.with(rules, access::Access::rule)))
    }
}
