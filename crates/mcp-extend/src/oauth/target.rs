//! The MCP server that tokens are for, and the way to its authorization server.

use std::{net::IpAddr, sync::Arc};

use reqwest::Url;
use rmcp::transport::auth::{AuthorizationManager, CredentialStore};

use super::{flow::Need, store::Store};
use crate::base::BoxError;

type Configure = Box<dyn Fn(&mut AuthorizationManager) -> Result<(), BoxError> + Send + Sync>;

pub(super) struct Settings {
    pub(super) issuer: Option<String>,
    pub(super) allows_private_addresses: bool,
    pub(super) store: Arc<dyn CredentialStore>,
    pub(super) configure: Configure,
}

pub(super) struct Target {
    url: Url,
    settings: Settings,
    pub(super) store: Store,
}

impl Target {
    pub(super) fn new(url: &str, settings: Settings) -> Result<Self, BoxError> {
        let url = secure("the server's URL", url)?;
        Ok(Self { store: Store::new(settings.store.clone(), resource(&url)), url, settings })
    }

    pub(super) fn url(&self) -> &Url {
        &self.url
    }

    pub(super) fn resource(&self) -> String {
        resource(&self.url)
    }

    /// A manager for the authorization server that the MCP server names now, which may have changed.
    pub(super) async fn discover(&self, need: &Need) -> Result<AuthorizationManager, BoxError> {
        let mut manager = match self.settings.allows_private_addresses {
            true => AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?,
            false => AuthorizationManager::new(self.url.clone()).await?,
        };
        (self.settings.configure)(&mut manager)?;
        if let Some(issuer) = &self.settings.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        let metadata =
            manager.resolve_metadata_from_challenge(need.challenge.as_deref()).await?.metadata;
        secure("the authorization endpoint", &metadata.authorization_endpoint)?;
        secure("the token endpoint", &metadata.token_endpoint)?;
        if let Some(endpoint) = &metadata.registration_endpoint {
            secure("the registration endpoint", endpoint)?;
        }
        manager.set_metadata(metadata);
        Ok(manager)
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
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_local => Ok(url),
        _ => Err(format!("{what} must use HTTPS, unless it is on this machine").into()),
    }
}
