//! The application's store, tied to one MCP server.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use rmcp::transport::auth::{
    AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use tokio::sync::Mutex;

use crate::base::lock;

/// The member of a stored token response that names its server. `rmcp` records only the issuer,
/// which many servers may share.
const RESOURCE: &str = "mcp-extend/resource/1";
/// The member that holds the secret of a dynamically registered client, for which `rmcp` has no field.
const CLIENT_SECRET: &str = "mcp-extend/client-secret/1";

#[derive(Clone)]
pub(super) struct ScopedStore {
    inner: Arc<dyn CredentialStore>,
    resource: String,
    refreshing: Arc<Mutex<()>>,
    /// Secrets by client id.
    client_secrets: Arc<std::sync::Mutex<HashMap<String, String>>>,
}

impl ScopedStore {
    pub(super) fn new(inner: Arc<dyn CredentialStore>, resource: String) -> Self {
        Self { inner, resource, refreshing: Arc::default(), client_secrets: Arc::default() }
    }

    /// Saves `secret` with this client's tokens from now on.
    pub(super) fn keep_client_secret(&self, client_id: &str, secret: &str) {
        lock(&self.client_secrets).insert(client_id.to_owned(), secret.to_owned());
    }
}

pub(super) fn client_secret(stored: &StoredCredentials) -> Option<&str> {
    stored.token_response.as_ref()?.extra_fields().0.get(CLIENT_SECRET)?.as_str()
}

#[async_trait]
impl CredentialStore for ScopedStore {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.inner.load().await?.filter(|stored| {
            let response = stored.token_response.as_ref();
            let resource = response.and_then(|response| response.extra_fields().0.get(RESOURCE));
            resource.is_some_and(|resource| *resource == self.resource)
        }))
    }

    async fn save(&self, mut credentials: StoredCredentials) -> Result<(), AuthError> {
        if let Some(response) = &mut credentials.token_response {
            let mut members = response.extra_fields().clone();
            members.0.insert(RESOURCE.to_owned(), self.resource.clone().into());
            if let Some(secret) = lock(&self.client_secrets).get(&credentials.client_id) {
                members.0.insert(CLIENT_SECRET.to_owned(), secret.clone().into());
            }
            response.set_extra_fields(members);
        }
        self.inner.save(credentials).await
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.inner.clear().await
    }

    async fn on_refresh_token_rejected(&self, stored: &StoredCredentials) -> Result<(), AuthError> {
        self.inner.on_refresh_token_rejected(stored).await
    }

    /// A refresh can outlive its request, and the next one must wait for the token that it saves.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let ours = self.refreshing.clone().lock_owned().await;
        Ok(Some(CredentialRefreshGuard::new((ours, self.inner.acquire_refresh_guard().await?))))
    }
}
