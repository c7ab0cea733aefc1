//! The application's store, tied to one MCP server.

use std::sync::Arc;

use async_trait::async_trait;
use rmcp::transport::auth::{
    AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use tokio::sync::Mutex;

/// The member of a stored token response that names its server. `rmcp` records only the issuer,
/// which many servers may share.
const RESOURCE: &str = "mcp-extend/resource/1";

#[derive(Clone)]
pub(super) struct Store {
    inner: Arc<dyn CredentialStore>,
    resource: String,
    refreshing: Arc<Mutex<()>>,
}

impl Store {
    pub(super) fn new(inner: Arc<dyn CredentialStore>, resource: String) -> Self {
        Self { inner, resource, refreshing: Arc::default() }
    }
}

#[async_trait]
impl CredentialStore for Store {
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
