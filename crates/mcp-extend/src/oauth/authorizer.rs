//! Holds the token, and runs the flow for one request at a time.

use std::{sync::Mutex, time::Instant};

use futures_util::future::BoxFuture;
use http::{StatusCode, header::WWW_AUTHENTICATE};
use rmcp::transport::auth::WWWAuthenticateParams;

use super::{
    flow::{Flow, Token, TokenRequest, Trigger},
    resource::ProtectedResource,
    unauthorized,
};
use crate::{
    base::{Error, lock},
    transport::http::{Challenge, Credentials},
};

pub(super) struct Authorizer {
    server: ProtectedResource,
    /// Outside the lock on the state, so that requests go on while a person signs in for more scopes.
    token: Mutex<Option<Token>>,
    state: tokio::sync::Mutex<FlowState>,
    restored: tokio::sync::OnceCell<()>,
}

struct FlowState {
    flow: Box<dyn Flow>,
    challenge: Option<String>,
    failure: Option<(Instant, Error)>,
}

impl Authorizer {
    pub(super) fn new(server: ProtectedResource, flow: Box<dyn Flow>) -> Self {
        let state = FlowState { flow, challenge: None, failure: None }.into();
        Self { server, token: Mutex::default(), state, restored: Default::default() }
    }

    async fn restore(&self) -> Result<(), Error> {
        let token = self.state.lock().await.flow.restore(&self.server).await;
        *lock(&self.token) = token.map_err(unauthorized)?;
        Ok(())
    }

    /// If this fails the old token stays in use, and the server's refusal of it starts the flow.
    async fn renew_if_expiring(&self) {
        let expiring = || lock(&self.token).clone().filter(Token::is_expiring);
        let Some(Ok(mut state)) = expiring().map(|_| self.state.try_lock()) else { return };
        let Some(old) = expiring() else { return };
        let request = TokenRequest {
            trigger: Trigger::Expiring,
            challenge: state.challenge.clone(),
            held: old.scopes.clone(),
            wanted: Vec::new(),
        };
        let new = state.flow.obtain(&self.server, &request).await.unwrap_or_else(|_| {
            // Without the cause, in which an authorization server may quote what it was sent.
            tracing::warn!("an expiring access token could not be renewed");
            None
        });
        *lock(&self.token) = Some(new.unwrap_or(Token { renew_at: None, ..old }));
    }

    async fn answer(&self, challenge: Challenge<'_>) -> Result<bool, Error> {
        let values = challenge.headers.get_all(WWW_AUTHENTICATE).iter();
        let values: Vec<_> =
            values.map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
        let header = values.join(", ");
        let params = WWWAuthenticateParams::parse(&header, self.server.url());
        let trigger = match (challenge.status, challenge.is_repeated) {
            (StatusCode::UNAUTHORIZED, false) => Trigger::Refused,
            (StatusCode::UNAUTHORIZED, true) => Trigger::RefusedAgain,
            _ if params.is_insufficient_scope() => Trigger::MoreScopes,
            _ => return Ok(false),
        };

        let arrived = Instant::now();
        let mut state = self.state.lock().await;
        let (secret, held) = lock(&self.token).clone().map(|it| (it.secret, it.scopes)).unzip();
        if secret.as_deref() != challenge.token {
            return Ok(true);
        }
        // Another process that shares the store may have signed in, or refreshed the token.
        if let Ok(Some(stored)) = state.flow.restore(&self.server).await
            && Some(&stored.secret) != secret.as_ref()
        {
            *lock(&self.token) = Some(stored);
            return Ok(true);
        }
        // A person who has just declined is not asked again for each request that waited.
        if let Some((_, error)) = state.failure.as_ref().filter(|(time, _)| *time > arrived) {
            return Err(error.clone());
        }
        let wanted = params.scope.iter().flat_map(|scope| scope.split_whitespace());
        let request = TokenRequest {
            trigger,
            challenge: Some(header).filter(|header| !header.is_empty()),
            held: held.unwrap_or_default(),
            wanted: wanted.map(String::from).collect(),
        };
        if trigger == Trigger::MoreScopes
            && request.wanted.iter().all(|scope| request.held.contains(scope))
        {
            return Ok(false);
        }

        state.challenge.clone_from(&request.challenge);
        match state.flow.obtain(&self.server, &request).await {
            Ok(token) => Ok(token.map(|token| *lock(&self.token) = Some(token)).is_some()),
            Err(cause) => {
                let error = unauthorized(self.server.redact(cause)).with_status(challenge.status);
                state.failure = Some((Instant::now(), error.clone()));
                Err(error)
            }
        }
    }
}

impl Credentials for Authorizer {
    fn token(&self) -> BoxFuture<'_, Result<Option<String>, Error>> {
        Box::pin(async {
            self.restored.get_or_try_init(|| self.restore()).await?;
            self.renew_if_expiring().await;
            Ok(lock(&self.token).as_ref().map(|token| token.secret.clone()))
        })
    }

    fn challenged<'a>(&'a self, challenge: Challenge<'a>) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(self.answer(challenge))
    }
}
