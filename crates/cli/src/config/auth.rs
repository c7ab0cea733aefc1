//! `[auth]`: the proxy as an OAuth resource server.

use std::collections::{BTreeMap, BTreeSet};

use mcp_extend::{Caller, Error};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::{Apply, source::Source};
use crate::target::secret;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Auth {
    issuer: String,
    resource: String,
    #[serde(default)]
    audiences: Vec<String>,
    #[serde(default)]
    required_scopes: Vec<String>,
    #[serde(default)]
    suggested_scopes: Vec<String>,
    #[serde(default)]
    implied_scopes: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    scope_claims: Vec<String>,
    #[serde(default)]
    group_claims: Vec<String>,
    introspection: Option<Introspection>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Introspection {
    client_id: String,
    #[schemars(with = "String")]
    secret_env: Spanned<String>,
}

impl Auth {
    /// The environment variable that holds its credentials.
    pub(super) fn secret(&self) -> Option<String> {
        self.introspection.as_ref().map(|it| it.secret_env.get_ref().clone())
    }

    pub(super) fn build(
        self,
        callers: &[(Caller, String)],
        source: &Source,
    ) -> anyhow::Result<mcp_extend_auth::Auth> {
        use mcp_extend_auth::Auth;

        let mut auth = Auth::new(self.issuer, self.resource)
            .with(self.audiences, Auth::audience)
            .with(self.required_scopes, Auth::require_scope)
            .with(self.suggested_scopes, Auth::suggest_scope)
            .with(self.scope_claims, Auth::scope_claim)
            .with(self.group_claims, Auth::group_claim);
        for (broad, narrow) in &self.implied_scopes {
            auth = auth.with(narrow, |auth, narrow| auth.imply_scope(broad, narrow));
        }
        if let Some(Introspection { client_id, secret_env }) = self.introspection {
            let value = secret(secret_env.get_ref());
            let value = value.map_err(|error| source.error(secret_env.span().start, error))?;
            auth = auth.introspect(client_id, value.trim());
        }
        // Such a token would get that caller's rules, sessions and tasks.
        let names: BTreeSet<_> = callers.iter().map(|(it, _)| it.id().to_owned()).collect();
        Ok(auth.map_caller(move |caller| {
            if names.contains(caller.id()) {
                return Err(Error::unauthenticated("the token's subject is a name in [callers]"));
            }
            Ok(caller)
        }))
    }
}
