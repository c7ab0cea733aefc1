//! The MCP server that tokens are for, and the way to its authorization server.

use std::{
    net::Ipv4Addr,
    sync::{Arc, Mutex},
};

use reqwest::Url;
use rmcp::transport::{
    OAuthAddressPolicy,
    auth::{AuthorizationManager, AuthorizationMetadataResolution, CredentialStore},
};

use super::{flow::TokenRequest, http, store::ScopedStore};
use crate::{
    base::{BoxError, lock},
    transport::http::client::{Secrets, is_local},
};

type Configure = Box<dyn Fn(&mut AuthorizationManager) -> Result<(), BoxError> + Send + Sync>;

pub(super) struct Settings {
    pub(super) issuer: Option<String>,
    pub(super) allows_private_addresses: bool,
    pub(super) store: Arc<dyn CredentialStore>,
    pub(super) configure: Configure,
}

pub(super) struct ProtectedResource {
    url: Url,
    settings: Settings,
    pub(super) store: ScopedStore,
    /// What the flows have sent, and an authorization server may quote in an error.
    secrets: Mutex<Secrets>,
}

impl ProtectedResource {
    pub(super) fn new(url: &str, settings: Settings) -> Result<Self, BoxError> {
        let url = secure("the server's URL", url)?;
        let store = ScopedStore::new(settings.store.clone(), resource(&url));
        Ok(Self { store, secrets: Secrets::of_url(&url).into(), url, settings })
    }

    pub(super) fn add_secret(&self, secret: Option<&str>) {
        lock(&self.secrets).add(secret.unwrap_or_default());
    }

    /// The error itself, or else its text without the secrets in it.
    pub(super) fn redact(&self, error: BoxError) -> BoxError {
        let (secrets, details) = (lock(&self.secrets), format!("{error} {error:?}"));
        if secrets.redact(&details) == details {
            error
        } else {
            secrets.redact(&error.to_string()).into()
        }
    }

    pub(super) fn url(&self) -> &Url {
        &self.url
    }

    pub(super) fn resource(&self) -> String {
        resource(&self.url)
    }

    /// A manager for the authorization server that the MCP server names now, which may have changed.
    pub(super) async fn discover(
        &self,
        request: &TokenRequest,
    ) -> Result<(AuthorizationManager, AuthorizationMetadataResolution), BoxError> {
        let mut manager = self.new_manager().await?;
        (self.settings.configure)(&mut manager)?;
        if let Some(issuer) = &self.settings.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        let found = manager.resolve_metadata_from_challenge(request.challenge.as_deref()).await?;
        let metadata = &found.metadata;
        secure("the authorization endpoint", &metadata.authorization_endpoint)?;
        self.check_endpoint("the token endpoint", &metadata.token_endpoint)?;
        if let Some(endpoint) = &metadata.registration_endpoint {
            self.check_endpoint("the registration endpoint", endpoint)?;
        }
        manager.set_metadata(metadata.clone());
        Ok((manager, found))
    }

    async fn new_manager(&self) -> Result<AuthorizationManager, BoxError> {
        // The constructor decides whether metadata may name a private address.
        let mut manager = if self.settings.allows_private_addresses {
            AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?
        } else {
            AuthorizationManager::new(self.url.clone()).await?
        };
        manager.with_client(http::client(Some(self.address_policy()))?)?;
        Ok(manager)
    }

    fn address_policy(&self) -> OAuthAddressPolicy {
        let policy = OAuthAddressPolicy::new(&self.url);
        if self.settings.allows_private_addresses {
            policy.allowing_private_addresses()
        } else {
            policy
        }
    }

    /// Checks an address that is written out, and a name of this machine. The HTTP client checks where
    /// other names lead, but lets a web proxy's name pass, which is often `localhost`.
    fn check_endpoint(&self, what: &str, url: &str) -> Result<(), BoxError> {
        let (policy, url) = (self.address_policy(), secure(what, url)?);
        let is_allowed = match url.domain() {
            Some(_) if is_local(&url) => policy.allows_resolved_ip(Ipv4Addr::LOCALHOST.into()),
            _ => policy.allows_url(&url),
        };
        if is_allowed {
            return Ok(());
        }
        Err(format!("{what} is at an address that is not allowed for this server").into())
    }
}

/// The server's canonical URI. A query is left out, since it may hold a secret.
fn resource(url: &Url) -> String {
    let path = Some(url.path()).filter(|path| *path != "/").unwrap_or_default();
    url.origin().ascii_serialization() + path
}

/// Refuses a URL at which secrets would cross a network in the clear.
fn secure(what: &str, url: &str) -> Result<Url, BoxError> {
    let url = Url::parse(url).map_err(|cause| format!("{what} is invalid: {cause}"))?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_local(&url) => Ok(url),
        _ => Err(format!("{what} must use HTTPS, unless it is on this machine").into()),
    }
}

/// A flow for a public server cannot be run on loopback, so this tests its check alone.
#[cfg(test)]
mod tests {
    use rmcp::transport::auth::InMemoryCredentialStore;

    use super::*;

    #[test]
    fn only_a_server_on_this_machine_may_have_its_endpoints_here() {
        // Nothing connects to any of these.
        for (server, is_allowed) in [("https://mcp.invalid", false), ("http://localhost", true)] {
            let settings = Settings {
                issuer: None,
                allows_private_addresses: true,
                store: Arc::new(InMemoryCredentialStore::new()),
                configure: Box::new(|_| Ok(())),
            };
            let resource = ProtectedResource::new(server, settings).unwrap();
            for host in ["127.0.0.1", "localhost", "localhost.", "auth.localhost"] {
                let verdict = resource.check_endpoint("it", &format!("http://{host}/token"));
                assert_eq!(verdict.is_ok(), is_allowed, "{host} for {server}");
            }
        }
    }
}
