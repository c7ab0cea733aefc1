//! Finds the tools, prompts and resources that a request names, and refuses the denied.

use std::borrow::Cow;

use mcp_extend::{Error, Kind, Message, Payload, method::CallTool};

use super::{
    path::Links,
    pattern::{Fit, LONGEST_TEXT, fold, is_same_key},
    rule::Rule,
    view::{Verdict, View},
};
use crate::common::{json, observe::clip};

/// The members in which requests name a tool or prompt.
const NAMING_KEYS: [&str; 4] = ["name", "tool", "toolName", "promptName"];

/// Marks `error` as the refusal of a rule, or without a number, of the default.
pub(super) fn refused(error: Error, rule: Option<usize>) -> Error {
    error.refused_by("access", rule.map_or_else(|| "default".to_owned(), |it| format!("rule {it}")))
}

impl View<'_> {
    /// Refuses what the verdict does not allow outright, with `denial` unless scopes would help.
    pub(super) fn enforce(
        &self,
        verdict: Verdict,
        denial: impl FnOnce() -> Error,
    ) -> Result<(), Error> {
        match verdict {
            Verdict::Allow => Ok(()),
            Verdict::NeedsScopes(number) => {
                let scopes = &self.policy.rules[number - 1].scopes;
                Err(refused(Error::insufficient_scope(scopes), Some(number)))
            }
            Verdict::Ask(number) => Err(refused(denial(), Some(number))),
            Verdict::Deny(rule) => Err(refused(denial(), rule)),
        }
    }

    /// Gives the number of the rule that wants the request approved, if one does.
    pub(super) fn check_request(
        &self,
        request: &Message,
        is_core: bool,
    ) -> Result<Option<usize>, Error> {
        let (method, params) = (request.method(), request.params());
        self.enforce(self.method(method, is_core), || Error::method_not_found(method))?;

        let named = match method.split_once('/') {
            Some(("tools", _)) => Some(Kind::Tool),
            Some(("prompts", _)) => Some(Kind::Prompt),
            _ => None,
        };
        let kinds = [named, Some(Kind::Tool), Some(Kind::Tool), Some(Kind::Prompt)];
        let mut asking_rule = None;
        for (key, value) in params.iter_members() {
            let is = |name: &str| is_same_key(&key, name);
            if let Some(kind) = NAMING_KEYS.into_iter().position(is).and_then(|it| kinds[it]) {
                check_strings(&value, |name| match self.call(kind, name, params) {
                    // The person is shown `name`, so no other spelling may stand for it.
                    Verdict::Ask(number) if request.is::<CallTool>() && params["name"] == name => {
                        asking_rule = Some(number);
                        Ok(())
                    }
                    verdict => self.enforce(verdict, || self.denial(kind, name)),
                })?;
            } else if is("uri") || is("uris") {
                check_strings(&value, |uri| self.check_resource(uri))?;
            } else if is("ref") {
                self.check_reference(&value)?;
            }
        }
        Ok(asking_rule)
    }

    fn check_resource(&self, uri: &str) -> Result<(), Error> {
        let shown = &uri[..uri.floor_char_boundary(LONGEST_TEXT)];
        self.enforce(self.resource(uri, self.policy.links), || Error::resource_not_found(shown))
    }

    /// Checks the prompt or template that a completion is for.
    fn check_reference(&self, reference: &Payload) -> Result<(), Error> {
        for (key, kind) in [("name", Kind::Prompt), ("uri", Kind::Template)] {
            let check = |id: &str| self.enforce(self.entry(kind, id), || self.denial(kind, id));
            like(reference, key).try_for_each(|ids| check_strings(&ids, check))?;
        }
        Ok(())
    }

    /// Whether [`check_request`](Self::check_request) may have to wait for the file system.
    pub(super) fn may_block(&self, params: &Payload) -> bool {
        let reads_paths = |rule: &&Rule| rule.arguments.iter().any(|(_, it)| it.reads_paths());
        let is_named = |rule: &Rule| {
            NAMING_KEYS.iter().flat_map(|key| like(params, key)).any(|value| {
                let Some(name) = value.as_str().filter(|it| it.len() <= LONGEST_TEXT) else {
                    return value.is_array();
                };
                let folded = fold(&name);
                rule.tools.iter().chain(&rule.prompts).any(|it| it.fit(&name, &folded) != Fit::No)
            })
        };
        let has_uri = || like(params, "uri").chain(like(params, "uris")).next().is_some();
        self.policy.links == Links::Follow
            && (self.policy.rules.iter().filter(reads_paths).any(is_named)
                || (self.policy.names_resources() && has_uri()))
    }

    pub(super) fn narrow_listen(&self, params: &mut Payload) {
        let uris = params.pointer_mut("/notifications/resourceSubscriptions");
        if let Some(uris) = uris
            && let Some(kept) = json::retain_items(uris, |uri| !self.denies(Kind::Resource, uri))
        {
            *uris = kept;
        }
    }

    /// What the caller cannot see does not exist. For the rest, they are told what was wrong.
    fn denial(&self, kind: Kind, id: &str) -> Error {
        let (verdict, id) = (self.entry(kind, id), clip(id));
        Error::invalid_params(match verdict {
            Verdict::Deny(_) => format!("Unknown {kind}: {id}"),
            _ => format!(
                "The access rules do not allow the {kind} {id} with these arguments. \
                 Any path must be absolute."
            ),
        })
    }
}

/// The members that some JSON decoder takes for `key`, as Go's takes `Name` for `name`.
pub(super) fn like<'a>(
    object: &'a Payload,
    key: &'a str,
) -> impl Iterator<Item = Cow<'a, Payload>> {
    object.iter_members().filter(move |(name, _)| is_same_key(name, key)).map(|(_, value)| value)
}

/// Checks a string, or each one in a list.
fn check_strings(
    value: &Payload,
    mut check: impl FnMut(&str) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut check = |value: &Payload| value.as_str().map_or(Ok(()), |text| check(&text));
    value.iter_items().try_for_each(|item| check(&item))?;
    check(value)
}
