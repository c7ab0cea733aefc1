//! The extension and its settings.

use std::{fmt, sync::Arc};

use futures_util::FutureExt;
use mcp_extend::{Caller, Error, Extension, Payload, Server, Setup, SetupError};

use crate::{
    authenticator::{Authority, Bearer, MapCaller, Questions, Verifier},
    cache::Cache,
    checks::Checks,
    fetch::secure_url,
    identity::Identity,
    introspection::Introspection,
    issuer::Issuer,
    resource::{Resource, is_scope},
};

/// Makes a server an OAuth resource server: each HTTP request needs a token that the issuer made
/// for it.
///
/// The checks of signature, algorithm, issuer, audience and time cannot be turned off. A setting
/// that is wrong is reported by `build()`.
#[derive(Clone)]
#[must_use]
pub struct Auth {
    issuer: String,
    resource: String,
    audiences: Vec<String>,
    required_scopes: Vec<String>,
    suggested_scopes: Vec<String>,
    identity: Identity,
    introspection: Option<Introspection>,
    verifier: Option<Verifier>,
    map_caller: Option<MapCaller>,
}

impl Auth {
    /// Accepts the tokens that `issuer` makes for `resource`.
    ///
    /// Write the issuer exactly as its metadata does, with or without a final slash. The resource
    /// is the URL that clients connect to. Both use HTTPS, unless they are on loopback.
    pub fn new(issuer: impl Into<String>, resource: impl Into<String>) -> Self {
        Self {
            issuer: issuer.into(),
            resource: resource.into(),
            audiences: Vec::new(),
            required_scopes: Vec::new(),
            suggested_scopes: Vec::new(),
            identity: Identity::default(),
            introspection: None,
            verifier: None,
            map_caller: None,
        }
    }

    /// Also accepts this in `aud`, for an issuer that has a name of its own for the resource.
    /// It must stand for this server alone.
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.audiences.push(audience.into());
        self
    }

    /// Needs this scope for every request, and tells clients to ask for it.
    pub fn require_scope(mut self, scope: impl Into<String>) -> Self {
        self.required_scopes.push(scope.into());
        self
    }

    /// Tells clients to ask for this scope when they first sign in. A token without it is let in.
    pub fn suggest_scope(mut self, scope: impl Into<String>) -> Self {
        self.suggested_scopes.push(scope.into());
        self
    }

    /// Gives a caller who has the scope `broad` the scope `narrow` too, and all that it implies.
    pub fn imply_scope(mut self, broad: impl Into<String>, narrow: impl Into<String>) -> Self {
        self.identity.implied.entry(broad.into()).or_default().push(narrow.into());
        self
    }

    /// Reads scopes from this claim in place of `scope` and `scp`. Call it once for each claim.
    /// Dots lead into a nested one.
    pub fn scope_claim(mut self, path: impl Into<String>) -> Self {
        self.identity.scope_claims.push(path.into());
        self
    }

    /// Reads groups from this claim in place of `groups` and `roles`. Call it once for each claim.
    /// Dots lead into a nested one, as in `realm_access.roles`.
    ///
    /// Wherever they come from, the caller has them as a list in its claim `groups`.
    pub fn group_claim(mut self, path: impl Into<String>) -> Self {
        self.identity.group_claims.push(path.into());
        self
    }

    /// Asks the issuer about each token that its public keys cannot check, with the credentials
    /// that this server has there. An answer is reused for a minute.
    pub fn introspect(
        mut self,
        client_id: impl Into<String>,
        client_secret: impl Into<String>,
    ) -> Self {
        let (client_id, client_secret) = (client_id.into(), client_secret.into());
        self.introspection = Some(Introspection { client_id, client_secret });
        self
    }

    /// Has `verify` find out the claims of each token, in place of the issuer.
    ///
    /// The claims are then checked like any others, so they need `aud` and `sub`. An answer is
    /// reused for a minute. Refuse a token with [`Error::unauthenticated`]; any other error means
    /// that it cannot be checked at present, and gives a 503.
    pub fn verifier<F>(mut self, verify: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Payload, Error>> + Send + 'static,
    {
        self.verifier = Some(Arc::new(move |token| verify(token).boxed()));
        self
    }

    /// Changes or refuses the caller of a token that has passed, for example by its tenant. It runs
    /// when a token is checked, not with every request, and cannot put off the expiry.
    pub fn map_caller(
        mut self,
        map: impl Fn(Caller) -> Result<Caller, Error> + Send + Sync + 'static,
    ) -> Self {
        self.map_caller = Some(match self.map_caller {
            Some(earlier) => Arc::new(move |caller| map(earlier(caller)?)),
            None => Arc::new(map),
        });
        self
    }

    fn check_settings(&self) -> Result<(), SetupError> {
        let implied = self.identity.implied.iter().flat_map(|(a, b)| b.iter().chain([a]));
        let announced = || self.required_scopes.iter().chain(&self.suggested_scopes);
        if let Some(scope) = announced().chain(implied).find(|it| !is_scope(it)) {
            let rule = "give each by itself, in ASCII without spaces, quotes or backslashes";
            return Err(format!("{scope:?} is not a scope; {rule}").into());
        }
        if announced().any(|scope| scope == "offline_access") {
            return Err("`offline_access` is for clients to ask for, not for servers".into());
        }
        if self.audiences.iter().any(String::is_empty) {
            return Err("an audience is empty".into());
        }
        if self.verifier.is_some() && self.introspection.is_some() {
            return Err(
                "a verifier gets every token, so leave out either it or introspection".into()
            );
        }
        Ok(())
    }
}

impl Extension<Server> for Auth {
    const ID: &'static str = crate::ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        self.check_settings()?;
        let url = secure_url("resource", &self.resource)?;
        let issuer = Arc::new(Issuer::new(&self.issuer)?);
        let authority = if let Some(verifier) = self.verifier {
            Authority::Application(verifier)
        } else {
            let watched = issuer.clone();
            setup.background(|stop| async move {
                tokio::select! {
                    _ = stop.cancelled() => {}
                    () = watched.keep_current() => {}
                }
            });
            Authority::Issuer { issuer, introspection: self.introspection }
        };
        let resource = Resource::new(&url, self.required_scopes, self.suggested_scopes);
        for route in resource.routes(&self.resource, &self.issuer) {
            setup.http_route(route);
        }
        setup.authenticator(Bearer {
            authority,
            checks: Checks { issuer: self.issuer, resource: url, audiences: self.audiences },
            identity: self.identity,
            map_caller: self.map_caller,
            resource,
            cache: Cache::new(),
            questions: Questions::new(),
        });
        Ok(())
    }
}

impl fmt::Debug for Auth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Auth")
            .field("issuer", &self.issuer)
            .field("resource", &self.resource)
            .finish_non_exhaustive()
    }
}
