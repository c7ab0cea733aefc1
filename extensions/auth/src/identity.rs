//! From a token's claims to a caller: its id, scopes and groups.

use std::collections::{BTreeMap, BTreeSet};

use mcp_extend::{Caller, Payload};

use crate::{checks::one_or_many, refusal::Refusal};

const SCOPE_CLAIMS: [&str; 2] = ["scope", "scp"];
const GROUP_CLAIMS: [&str; 2] = ["groups", "roles"];

/// Where the issuer writes what. An empty list of claims stands for the usual ones.
#[derive(Debug, Clone, Default)]
pub(crate) struct Identity {
    pub(crate) scope_claims: Vec<String>,
    pub(crate) group_claims: Vec<String>,
    /// For a broad scope, the narrower ones that it includes.
    pub(crate) implied: BTreeMap<String, Vec<String>>,
}

impl Identity {
    pub(crate) fn caller(&self, mut claims: Payload) -> Result<Caller, Refusal> {
        let id = id(&claims).ok_or(Refusal::invalid("the token names no subject"))?;
        let scopes = self.with_implied(words(strings(&claims, &self.scope_claims, SCOPE_CLAIMS)));
        let groups = strings(&claims, &self.group_claims, GROUP_CLAIMS);
        if groups.is_empty() {
            claims.remove("groups");
        } else {
            claims.set("groups", serde_json::json!(groups));
        }
        Ok(Caller::new(id).with_scopes(scopes).with_claims(claims))
    }

    fn with_implied(&self, mut pending: Vec<String>) -> BTreeSet<String> {
        let mut all = BTreeSet::new();
        while let Some(scope) = pending.pop() {
            if !all.contains(&scope) {
                pending.extend(self.implied.get(&scope).into_iter().flatten().cloned());
                all.insert(scope);
            }
        }
        all
    }
}

/// The scopes that the client asked for and got, which it can therefore ask for again.
pub(crate) fn granted_scopes(caller: &Caller) -> Vec<String> {
    words(strings(caller.claims(), &[], SCOPE_CLAIMS))
}

/// A token that a client got for itself may have no subject. The prefix keeps it apart from users.
fn id(claims: &Payload) -> Option<String> {
    let text = |name: &str| claims[name].as_str().filter(|it| !it.is_empty());
    if claims["sub"].is_null() {
        text("client_id").map(|client| format!("client:{client}"))
    } else {
        text("sub").map(String::from)
    }
}

/// The strings in the configured claims, or else in the usual ones.
fn strings(claims: &Payload, configured: &[String], usual: [&str; 2]) -> BTreeSet<String> {
    let mut paths: Vec<_> = configured.iter().map(String::as_str).collect();
    if paths.is_empty() {
        paths.extend(usual);
    }
    let values = paths.into_iter().filter_map(|path| find(claims, path)).flat_map(one_or_many);
    values.filter_map(Payload::as_str).map(String::from).collect()
}

fn words(texts: BTreeSet<String>) -> Vec<String> {
    texts.iter().flat_map(|it| it.split_ascii_whitespace()).map(String::from).collect()
}

/// A name may itself hold dots, as `https://example.com/groups` does, so it is tried whole first.
fn find<'a>(claims: &'a Payload, path: &str) -> Option<&'a Payload> {
    claims.get(path).or_else(|| {
        let mut dots = path.match_indices('.');
        dots.find_map(|(dot, _)| find(claims.get(&path[..dot])?, &path[dot + 1..]))
    })
}
