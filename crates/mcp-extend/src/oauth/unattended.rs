//! The flows that need no person, and so renew a token by running again.

use std::time::SystemTime;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use rmcp::transport::auth::{
    ClientCredentialsConfig::{self, ClientSecret, PrivateKeyJwt},
    enterprise::{EmaAuthorizationServer, EmaExchangeRequest},
};
use tokio::{runtime::Handle, task::spawn_blocking};

use super::{
    flow::{Flow, OFFLINE_ACCESS, Token, TokenRequest, Trigger, unlogged},
    http::{self, ExchangeClient},
    resource::ProtectedResource,
};
use crate::base::BoxError;

pub(super) struct ClientCredentials(pub(super) ClientCredentialsConfig);

#[async_trait]
impl Flow for ClientCredentials {
    async fn obtain(
        &mut self,
        server: &ProtectedResource,
        request: &TokenRequest,
    ) -> Result<Option<Token>, BoxError> {
        if request.trigger == Trigger::RefusedAgain {
            return Ok(None);
        }
        let (mut manager, mut config) = (server.discover(request).await?.0, self.0.clone());
        if let ClientSecret { client_secret, .. } = &config {
            server.add_secret(Some(client_secret));
        }
        let (ClientSecret { scopes, resource, .. } | PrivateKeyJwt { scopes, resource, .. }) =
            &mut config
        else {
            return Err("this kind of client credentials is not supported".into());
        };
        resource.get_or_insert_with(|| server.resource());
        *scopes = request.scopes(scopes);
        if scopes.is_empty() {
            *scopes = manager.select_initial_scopes(&[]).await;
            scopes.retain(|scope| scope != OFFLINE_ACCESS);
        }
        let scopes = scopes.clone();

        manager.validate_client_credentials_metadata(&config)?;
        manager.configure_client_credentials(&config)?;
        // This future of `rmcp`'s is not `Send`, so it runs on a thread of its own.
        let exchange = move || {
            Handle::current().block_on(unlogged(manager.exchange_client_credentials(&config)))
        };
        let response = spawn_blocking(exchange).await??;
        Ok(Some(Token::issued(&response, scopes, SystemTime::now())))
    }
}

type IdToken = Box<dyn Fn() -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync>;

pub(super) struct Enterprise {
    pub(super) identity_provider: EmaAuthorizationServer,
    pub(super) authorization_server: EmaAuthorizationServer,
    pub(super) id_token: IdToken,
}

#[async_trait]
impl Flow for Enterprise {
    async fn obtain(
        &mut self,
        server: &ProtectedResource,
        request: &TokenRequest,
    ) -> Result<Option<Token>, BoxError> {
        if request.trigger == Trigger::RefusedAgain {
            return Ok(None);
        }
        let (id_token, resource) = ((self.id_token)().await?, server.resource());
        server.add_secret(Some(&id_token));
        let (http, scopes) = (ExchangeClient(http::client(None)?), request.scopes(&[]));
        let exchange = EmaExchangeRequest::new_with_id_token(
            self.identity_provider.clone(),
            self.authorization_server.clone(),
            &resource,
            &id_token,
        );
        let token = exchange.with_scopes(&scopes).exchange(&http, &http).await?;
        Ok(Some(Token::new(
            token.access_token.secret(),
            scopes,
            SystemTime::now(),
            token.expires_in,
        )))
    }
}
