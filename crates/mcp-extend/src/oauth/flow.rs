//! What the flows have in common.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use oauth2::TokenResponse;
use rmcp::transport::auth::OAuthTokenResponse;
use tracing::{instrument::WithSubscriber, subscriber::NoSubscriber};

use super::resource::ProtectedResource;
use crate::base::BoxError;

/// A token is renewed this long before it expires, or halfway through its life if that is later.
const MARGIN: Duration = Duration::from_secs(30);

/// The scope that asks for a refresh token. `rmcp` adds it where the authorization server knows it.
pub(super) const OFFLINE_ACCESS: &str = "offline_access";

#[async_trait]
pub(super) trait Flow: Send + Sync + 'static {
    /// The token that an earlier run left.
    async fn restore(&self, _: &ProtectedResource) -> Result<Option<Token>, BoxError> {
        Ok(None)
    }

    /// A new token, or `None` if asking for one would not help.
    async fn obtain(
        &mut self,
        server: &ProtectedResource,
        request: &TokenRequest,
    ) -> Result<Option<Token>, BoxError>;
}

/// Why a token is wanted, and with which scopes.
pub(super) struct TokenRequest {
    pub(super) trigger: Trigger,
    /// The server's latest `WWW-Authenticate`.
    pub(super) challenge: Option<String>,
    /// The scopes that the present token was requested with.
    pub(super) held: Vec<String>,
    /// The scopes that the server asks for now.
    pub(super) wanted: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trigger {
    Expiring,
    Refused,
    /// The same request was refused before, so the token is a new one.
    RefusedAgain,
    MoreScopes,
}

impl TokenRequest {
    /// All scopes to request, so that gaining one loses no other.
    pub(super) fn scopes(&self, configured: &[String]) -> Vec<String> {
        let mut scopes = [configured, &self.held, &self.wanted].concat();
        scopes.sort();
        scopes.dedup();
        scopes
    }
}

#[derive(Clone)]
pub(super) struct Token {
    pub(super) secret: String,
    /// What it was requested with, which may be more than was granted.
    pub(super) scopes: Vec<String>,
    /// By the wall clock, which goes on while the machine sleeps.
    pub(super) renew_at: Option<SystemTime>,
}

impl Token {
    pub(super) fn new(
        secret: &str,
        mut scopes: Vec<String>,
        issued: SystemTime,
        life: Option<Duration>,
    ) -> Self {
        scopes.retain(|scope| scope != OFFLINE_ACCESS);
        let renew_at = life.and_then(|life| issued.checked_add(life - MARGIN.min(life / 2)));
        Self { secret: secret.to_owned(), scopes, renew_at }
    }

    pub(super) fn issued(
        response: &OAuthTokenResponse,
        scopes: Vec<String>,
        at: SystemTime,
    ) -> Self {
        Self::new(response.access_token().secret(), scopes, at, response.expires_in())
    }

    pub(super) fn is_expiring(&self) -> bool {
        self.renew_at.is_some_and(|time| time <= SystemTime::now())
    }
}

/// Runs a token exchange with logging off, because `rmcp` would log the authorization code and
/// members of the response such as `id_token`.
pub(super) async fn unlogged<T>(exchange: impl Future<Output = T>) -> T {
    exchange.with_subscriber(NoSubscriber::new()).await
}
