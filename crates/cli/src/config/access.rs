//! The layers that decide who may call what.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use mcp_extend::{Builder, Kind, Payload, Server};
use mcp_extend_middleware::{
    access,
    pins::{self, Lock},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Apply, Place, Section, source::Source};

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum DefaultEffect {
    Allow,
    Deny,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Effect {
    Allow,
    Ask,
    Deny,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Access {
    default: DefaultEffect,
    #[serde(default)]
    rules: Vec<Rule>,
    follow_links: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rule {
    effect: Effect,
    callers: Option<Vec<String>>,
    scopes: Option<Vec<String>>,
    claims: Option<BTreeMap<String, Texts>>,
    #[serde(default)]
    tools: Vec<String>,
    #[serde(default)]
    prompts: Vec<String>,
    #[serde(default)]
    resources: Vec<String>,
    #[serde(default)]
    methods: Vec<String>,
    arguments: Option<BTreeMap<String, Condition>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a condition such as { under = \"/srv/notes\" }")]
struct Condition {
    under: Option<Texts>,
    matches: Option<Texts>,
    #[schemars(with = "Option<Vec<serde_json::Value>>")]
    one_of: Option<Vec<toml::Value>>,
    each: Option<Box<Condition>>,
    #[serde(default)]
    members: BTreeMap<String, Condition>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
pub(super) enum Texts {
    One(String),
    Several(Vec<String>),
}

impl Texts {
    pub(super) fn all(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Several(texts) => texts,
        }
    }
}

impl Condition {
    fn build(&self) -> Result<access::Condition> {
        let mut parts = Vec::new();
        if let Some(folders) = &self.under {
            parts.push(access::Condition::under(folders.all()));
        }
        if let Some(patterns) = &self.matches {
            parts.push(access::Condition::matches(patterns.all()));
        }
        if let Some(values) = &self.one_of {
            let values = values.iter().map(Payload::encode).collect::<Result<Vec<_>, _>>()?;
            parts.push(access::Condition::one_of(values));
        }
        if let Some(each) = &self.each {
            parts.push(access::Condition::each(each.build()?));
        }
        for (name, member) in &self.members {
            parts.push(access::Condition::member(name, member.build()?));
        }
        let condition = parts.into_iter().reduce(access::Condition::and);
        condition.context("give it `under`, `matches`, `one_of`, `each` or `members`")
    }
}

impl Rule {
    fn build(&self, place: &Place<'_>) -> Result<access::Rule> {
        self.check(place)?;
        let mut rule = match self.effect {
            Effect::Allow => access::Rule::allow(),
            Effect::Ask => access::Rule::ask(),
            Effect::Deny => access::Rule::deny(),
        };
        for (name, patterns) in self.claims.iter().flatten() {
            rule = rule.with(patterns.all(), |rule, pattern| rule.claim(name, pattern));
        }
        for (name, condition) in self.arguments.iter().flatten() {
            let condition = condition.build().with_context(|| format!("the argument `{name}`"))?;
            rule = rule.argument(name, condition);
        }
        Ok(rule
            .with(self.callers.iter().flatten(), access::Rule::caller)
            .with(self.scopes.iter().flatten(), access::Rule::scope)
            .with(&self.tools, |rule, pattern| rule.tool(pattern))
            .with(&self.prompts, |rule, pattern| rule.prompt(pattern))
            .with(&self.resources, |rule, pattern| rule.resource(pattern))
            .with(&self.methods, |rule, pattern| rule.method(pattern)))
    }

    fn check(&self, place: &Place<'_>) -> Result<()> {
        // An empty list would restrict nothing, and a misspelt caller would slip past a denial.
        let lacks_claim = |claims: &BTreeMap<_, Texts>| {
            claims.is_empty() || claims.values().any(|patterns| patterns.all().is_empty())
        };
        let empty = [
            ("callers", self.callers.as_ref().is_some_and(Vec::is_empty)),
            ("scopes", self.scopes.as_ref().is_some_and(Vec::is_empty)),
            ("claims", self.claims.as_ref().is_some_and(lacks_claim)),
            ("arguments", self.arguments.as_ref().is_some_and(BTreeMap::is_empty)),
        ];
        for (key, is_empty) in empty {
            ensure!(!is_empty, "`{key}` is empty; name some, or leave it out");
        }
        // With an issuer, any subject may call.
        if place.config.http.auth.is_some() {
            return Ok(());
        }
        ensure!(
            self.scopes.is_none() && self.claims.is_none(),
            "scopes and claims come from tokens; add [auth], with `issuer` and `resource`"
        );
        for name in self.callers.iter().flatten().filter(|name| !name.contains('*')) {
            let is_known = place.config.http.callers.iter().any(|(caller, _)| caller.id() == name);
            ensure!(is_known, "it names the caller `{name}`; add it to [callers]");
        }
        Ok(())
    }
}

impl Access {
    fn build(&self, place: &Place<'_>) -> Result<access::Access> {
        let mut access = match self.default {
            DefaultEffect::Allow => access::Access::allow_by_default(),
            DefaultEffect::Deny => access::Access::deny_by_default(),
        };
        for (number, rule) in (1..).zip(&self.rules) {
            access =
                access.rule(rule.build(place).with_context(|| format!("access rule {number}"))?);
        }
        access = access.keep_approvals_in(&place.config.lasting.approvals);
        Ok(access.with(self.follow_links, access::Access::follow_links))
    }
}

impl Section for Access {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        Ok(server.extension(self.build(place)?))
    }

    fn mismatches(&self, listed: &[(Kind, Payload)], place: &Place<'_>) -> Result<Vec<String>> {
        Ok(self.build(place)?.unmatched(listed))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Pins {
    file: Option<PathBuf>,
}

impl Pins {
    fn path(&self, source: &Source) -> PathBuf {
        source.resolve(self.file.as_deref().unwrap_or("mcp-extend.lock".as_ref()))
    }
}

impl Section for Pins {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        Ok(server.extension(pins::Pins::new(self.path(&place.config.source))))
    }

    fn mismatches(&self, listed: &[(Kind, Payload)], place: &Place<'_>) -> Result<Vec<String>> {
        let tools = listed.iter().filter(|(kind, _)| *kind == Kind::Tool);
        let tools = tools.map(|(_, tool)| tool.clone()).collect();
        let changes = Lock::read(self.path(&place.config.source))?.changes(&tools);
        let withheld = changes.iter().filter(|change| !change.is_removal());
        let describe = |name| format!("the tool {name:?} is new or changed; run `mcp-extend pin`");
        Ok(withheld.map(|change| describe(change.name())).collect())
    }

    fn lock_file(&self, source: &Source) -> Option<PathBuf> {
        Some(self.path(source))
    }
}
