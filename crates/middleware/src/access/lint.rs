//! Finds the rules that cannot do what their author meant, whatever the server lists.

use super::{
    pattern::{Fit, Pattern, fold, is_regex, matches},
    rule::{Effect, Rule},
    uri::Uri,
    view::Policy,
};

/// The library sends and handles these whatever a layer says.
const ESSENTIAL: [&str; 3] = [
    "notifications/cancelled",
    "notifications/initialized",
    "notifications/subscriptions/acknowledged",
];

/// No server lists these, so only here can a misspelling be found.
const SERVER_REQUESTS: [&str; 3] = ["elicitation/create", "roots/list", "sampling/createMessage"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    Tool,
    Prompt,
    Method,
    Resource,
}

impl Policy {
    pub(super) fn check(&self) -> Result<(), String> {
        for (index, rule) in self.rules.iter().enumerate() {
            let (earlier, later) = (&self.rules[..index], &self.rules[index + 1..]);
            check_alone(rule)
                .and_then(|()| check_reached(rule, earlier))
                .and_then(|()| if self.allows_rest { check_needed(rule, later) } else { Ok(()) })
                .map_err(|cause| format!("access rule {} {cause}", index + 1))?;
        }
        Ok(())
    }
}

fn targets(rule: &Rule) -> Vec<(Target, &str)> {
    let names = [
        (Target::Tool, &rule.tools),
        (Target::Prompt, &rule.prompts),
        (Target::Method, &rule.methods),
    ];
    let names = names.into_iter().flat_map(|(target, patterns)| {
        patterns.iter().map(move |pattern| (target, pattern.text.as_str()))
    });
    names.chain(rule.resources.iter().map(|it| (Target::Resource, it.text.as_str()))).collect()
}

fn check_alone(rule: &Rule) -> Result<(), String> {
    let targets = targets(rule);
    if targets.is_empty() {
        return Err("names no tool, prompt, resource or method; `*` matches all".to_owned());
    }
    for &(target, text) in &targets {
        let is_uri = target == Target::Resource;
        let has_operator = text.contains(['[', '(', '{', '?', '+', '\\']) && !is_uri;
        let has_escape = is_uri && text.contains("\\.") && text.contains('/');
        if is_regex(text) || has_operator || has_escape {
            let dot = if is_uri { ", and `%2E*` for a name that starts with a dot" } else { "" };
            return Err(format!(
                "has {text:?}, which reads as a regular expression; \
                 list each pattern, with `*` for any text{dot}"
            ));
        }
        if text.trim().is_empty() {
            return Err("has an empty pattern; `*` matches all".to_owned());
        }
        if target == Target::Method && rule.effect == Effect::Deny && ESSENTIAL.contains(&text) {
            return Err(format!("denies {text:?}, which the protocol cannot do without"));
        }
        if let Some(meant) = misspelt_request(text).filter(|_| target == Target::Method) {
            return Err(format!("names the method {text:?}; did you mean {meant:?}?"));
        }
        if rule.effect == Effect::Ask && target != Target::Tool {
            return Err(format!("asks about {text:?}, but only tools can be approved"));
        }
        if !rule.arguments.is_empty() && matches!(target, Target::Method | Target::Resource) {
            return Err(format!("has conditions on arguments, which {text:?} does not take"));
        }
    }
    // An id such as `auth0|42` is no regular expression.
    let mut people = rule.callers.iter().chain(rule.claims.values().flatten());
    if let Some(text) = people.find(|text| is_regex(&text.replace('|', ""))) {
        return Err(format!("has {text:?}, which reads as a regular expression; `*` is any text"));
    }
    if let Some(scope) = rule.scopes.iter().find(|it| it.is_empty() || it.contains([' ', '"'])) {
        return Err(format!("has the scope {scope:?}; list each scope by itself"));
    }
    if let Some(resource) = rule.resources.iter().find(|it| it.pattern.is_none()) {
        let text = &resource.text;
        return Err(format!("has the pattern {text:?}; write it without `..` and control codes"));
    }
    rule.arguments.iter().try_for_each(|(name, condition)| {
        condition.check().map_err(|cause| format!("has, for the argument `{name}`, {cause}"))
    })
}

fn misspelt_request(text: &str) -> Option<&'static str> {
    let is_akin = |method: &&str| method.split('/').next() == text.split('/').next();
    SERVER_REQUESTS.into_iter().find(is_akin).filter(|it| !matches(&fold(text), &fold(it)))
}

/// Refuses a rule that earlier ones leave nothing to, or that they contradict for one pattern.
fn check_reached(rule: &Rule, earlier: &[Rule]) -> Result<(), String> {
    let unreached = |text: &str, number: usize| {
        format!("is never reached for {text:?}: rule {number} decides first; move or remove one")
    };
    let callers: Vec<_> = match rule.callers.is_empty() {
        true => vec![None],
        false => rule.callers.iter().map(|caller| Some(caller.as_str())).collect(),
    };
    let (mut is_reached, mut repetition) = (false, None);
    for (target, text) in targets(rule) {
        let decider = |caller: &Option<&str>| {
            let mut earlier = (1..).zip(earlier);
            earlier.find(|(_, it)| applies_wherever(it, rule, *caller) && takes(it, target, text))
        };
        let Some(deciders) = callers.iter().map(decider).collect::<Option<Vec<_>>>() else {
            is_reached = true;
            continue;
        };
        if let Some((number, _)) = deciders.iter().find(|(_, it)| it.effect != rule.effect) {
            return Err(unreached(text, *number));
        }
        repetition = deciders.first().map(|(number, _)| unreached(text, *number));
    }
    repetition.filter(|_| !is_reached).map_or(Ok(()), Err)
}

/// Whether `earlier` applies to every call by `caller` that `rule` applies to.
fn applies_wherever(earlier: &Rule, rule: &Rule, caller: Option<&str>) -> bool {
    // A `*` of the later pattern is matched only by a `*` of the earlier one.
    let takes = |patterns: &[String], text: &str| patterns.iter().any(|it| matches(it, text));
    earlier.arguments.is_empty()
        && (earlier.callers.is_empty() || caller.is_some_and(|it| takes(&earlier.callers, it)))
        && earlier.scopes.iter().all(|scope| rule.scopes.contains(scope))
        && earlier.claims.iter().all(|(name, patterns)| {
            rule.claims.get(name).is_some_and(|own| own.iter().all(|it| takes(patterns, it)))
        })
}

/// Whether `earlier` matches all that the pattern `text` does.
fn takes(earlier: &Rule, target: Target, text: &str) -> bool {
    let any = |patterns: &[Pattern]| patterns.iter().any(|it| matches(&it.text, text));
    match target {
        Target::Tool => any(&earlier.tools),
        Target::Prompt => any(&earlier.prompts),
        Target::Method => any(&earlier.methods),
        Target::Resource => Uri::read(text).is_some_and(|it| earlier.fit_uri(&it) == Fit::Yes),
    }
}

/// Where the default allows, "allow for these callers" reads like a restriction and is none.
fn check_needed(rule: &Rule, later: &[Rule]) -> Result<(), String> {
    let is_conditional = rule.depends_on_caller() || !rule.arguments.is_empty();
    let stricter = later.iter().filter(|it| it.effect != Effect::Allow);
    let is_exception = stricter
        .flat_map(targets)
        .any(|(target, _)| targets(rule).iter().any(|(own, _)| *own == target));
    if rule.effect == Effect::Allow && is_conditional && !is_exception {
        return Err("has no effect, since the default allows all others too; \
                    deny by default, or add a rule after it that denies"
            .to_owned());
    }
    Ok(())
}
