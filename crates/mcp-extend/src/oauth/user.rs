//! The authorization code flow, and its refresh tokens.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, AuthorizationMetadataResolution,
    AuthorizationRequest, AuthorizationSession, CredentialStore, OAuthClientConfig,
};

use super::{
    flow::{Flow, Token, TokenRequest, Trigger, unlogged},
    registration,
    resource::ProtectedResource,
    store,
};
use crate::base::BoxError;

type SignIn = Box<dyn Fn(String) -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync>;

pub(super) struct User {
    request: AuthorizationRequest,
    sign_in: SignIn,
    /// The manager of the last sign-in, which has the client's registration.
    registered: Option<Arc<AuthorizationManager>>,
    /// Whether the present token came from a sign-in. If so, signing in again would not help.
    is_fresh: bool,
}

#[async_trait]
impl Flow for User {
    async fn restore(&self, server: &ProtectedResource) -> Result<Option<Token>, BoxError> {
        let Some(stored) = server.store.load().await? else { return Ok(None) };
        let age = Duration::from_secs(stored.token_received_at.unwrap_or_default());
        let issued = SystemTime::UNIX_EPOCH.checked_add(age).unwrap_or(SystemTime::UNIX_EPOCH);
        Ok(stored
            .token_response
            .map(|response| Token::issued(&response, stored.granted_scopes, issued)))
    }

    async fn obtain(
        &mut self,
        server: &ProtectedResource,
        request: &TokenRequest,
    ) -> Result<Option<Token>, BoxError> {
        server.add_secret(self.request.client_secret.as_deref());
        match request.trigger {
            Trigger::Expiring => return self.refresh(server, request).await,
            Trigger::Refused => {
                if let Ok(Some(token)) = self.refresh(server, request).await {
                    return Ok(Some(token));
                }
            }
            Trigger::RefusedAgain if self.is_fresh => return Ok(None),
            Trigger::RefusedAgain | Trigger::MoreScopes => {}
        }
        self.authorize(server, request).await.map(Some)
    }
}

impl User {
    pub(super) fn new(request: AuthorizationRequest, sign_in: SignIn) -> Self {
        Self { request, sign_in, registered: None, is_fresh: false }
    }

    async fn refresh(
        &mut self,
        server: &ProtectedResource,
        request: &TokenRequest,
    ) -> Result<Option<Token>, BoxError> {
        self.is_fresh = false;
        let manager = match &self.registered {
            Some(manager) => manager.clone(),
            None => match self.stored_client(server, request).await? {
                Some(manager) => Arc::new(manager),
                None => return Ok(None),
            },
        };
        // A refresh token may be good only once, so its successor is saved even if the request that
        // wanted it is cancelled.
        match tokio::spawn(async move { manager.refresh_token().await }).await? {
            Ok(response) => {
                Ok(Some(Token::issued(&response, request.held.clone(), SystemTime::now())))
            }
            Err(AuthError::AuthorizationRequired) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// A manager for the client that an earlier run signed in with.
    async fn stored_client(
        &self,
        server: &ProtectedResource,
        request: &TokenRequest,
    ) -> Result<Option<AuthorizationManager>, BoxError> {
        let Some(stored) = server.store.load().await? else { return Ok(None) };
        let mut client = OAuthClientConfig::new(&stored.client_id, &self.request.redirect_uri);
        client.client_secret.clone_from(&self.request.client_secret);
        if let Some(secret) = store::client_secret(&stored) {
            server.store.keep_client_secret(&stored.client_id, secret);
            client.client_secret = Some(secret.to_owned());
        }
        let (mut manager, _) = discover(server, request).await?;
        manager.configure_client(client)?;
        Ok(Some(manager))
    }

    async fn authorize(
        &mut self,
        server: &ProtectedResource,
        request: &TokenRequest,
    ) -> Result<Token, BoxError> {
        let mut scopes = request.scopes(&self.request.scopes);
        let (manager, url) = match &self.registered {
            Some(manager) if request.trigger == Trigger::MoreScopes => {
                manager.reset_scope_upgrade_attempts().await;
                (manager.clone(), manager.request_scope_upgrade(&scopes.join(" ")).await?)
            }
            _ => {
                let (mut manager, found) = discover(server, request).await?;
                require_pkce(&found)?;
                if scopes.is_empty() {
                    scopes = manager.select_initial_scopes(&[]).await;
                }
                let mut authorization =
                    self.request.clone().with_initial_scope_selection().with_scopes(&scopes);
                if registration::is_needed(&authorization, &found.metadata) {
                    let client =
                        registration::register(&mut manager, &found.metadata, &authorization)
                            .await?;
                    if let Some(secret) = &client.client_secret {
                        server.store.keep_client_secret(&client.client_id, secret);
                        server.add_secret(Some(secret));
                    }
                    authorization.client_id = Some(client.client_id);
                    authorization.client_secret = client.client_secret;
                }
                let session = AuthorizationSession::new(manager, authorization).await;
                let session = session.map_err(|(_, error)| error)?;
                (Arc::new(session.auth_manager), session.auth_url)
            }
        };

        let AuthorizationCallback { code, csrf_token, issuer, .. } =
            read_redirect(&url, &(self.sign_in)(url.clone()).await?)?;
        server.add_secret(Some(&code));
        let exchange =
            manager.exchange_code_for_token_with_issuer(&code, &csrf_token, issuer.as_deref());
        let response = unlogged(exchange).await?;
        self.registered = Some(manager);
        self.is_fresh = true;
        Ok(Token::issued(&response, scopes, SystemTime::now()))
    }
}

async fn discover(
    server: &ProtectedResource,
    request: &TokenRequest,
) -> Result<(AuthorizationManager, AuthorizationMetadataResolution), BoxError> {
    let (mut manager, found) = server.discover(request).await?;
    manager.set_credential_store(server.store.clone());
    Ok((manager, found))
}

/// A server that does not state its support for PKCE may ignore the challenge. The default
/// endpoints of 2025-03-26 come with no metadata in which to state it.
fn require_pkce(found: &AuthorizationMetadataResolution) -> Result<(), BoxError> {
    if found.source.is_discovered() && found.metadata.code_challenge_methods_supported.is_none() {
        return Err("the authorization server does not state that it supports PKCE: its metadata has no `code_challenge_methods_supported`".into());
    }
    Ok(())
}

/// The authorization code in `redirect`, or the error with which the server answered `request`.
fn read_redirect(request: &str, redirect: &str) -> Result<AuthorizationCallback, BoxError> {
    let param = |url: &str, name: &str| {
        let url = Url::parse(url).ok()?;
        url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    };
    let Some(error) = param(redirect, "error") else {
        return Ok(AuthorizationCallback::from_redirect_url(redirect)?);
    };
    if param(redirect, "state").is_some_and(|state| Some(state) != param(request, "state")) {
        return Err("the redirect belongs to another sign-in".into());
    }
    let description = param(redirect, "error_description").map(|text| format!(": {text:?}"));
    let (error, description) = (error.escape_debug(), description.unwrap_or_default());
    Err(format!("the authorization was refused with `{error}`{description}").into())
}
