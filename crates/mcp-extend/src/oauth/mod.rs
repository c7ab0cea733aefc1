//! OAuth for the HTTP client. The flows are `rmcp`'s; this module decides when each one runs.
//!
//! ```no_run
//! # async fn show(_: String) -> Result<String, mcp_extend::BoxError> { unreachable!() }
//! # async fn run() -> Result<(), mcp_extend::BoxError> {
//! use mcp_extend::{Client, oauth::{AuthorizationRequest, OAuth}};
//!
//! let request = AuthorizationRequest::new("http://127.0.0.1:8400/callback");
//! let transport = OAuth::user(request, show).transport("https://example.com/mcp")?;
//! let client = Client::builder("host", "1.0").build()?.connect(transport).await?;
//! # Ok(()) }
//! ```

mod authorizer;
mod flow;
mod http;
mod registration;
mod resource;
mod store;
mod unattended;
mod user;

use std::{fmt, sync::Arc};

use futures_util::FutureExt;
pub use oauth2::ClientSecret;
use rmcp::transport::auth::{AuthorizationManager, CredentialStore, InMemoryCredentialStore};
pub use rmcp::transport::auth::{
    AuthorizationRequest, ClientCredentialsConfig, JwtSigningAlgorithm,
    enterprise::{EmaAuthorizationServer, EmaClientAuthentication},
};

use self::{
    authorizer::Authorizer,
    flow::Flow,
    resource::{ProtectedResource, Settings},
    unattended::{ClientCredentials, Enterprise},
    user::User,
};
use crate::{
    base::{BoxError, Error, ErrorKind},
    transport::http::HttpTransport,
};

/// A way to get tokens, which [`transport`](Self::transport) ties to one MCP server.
///
/// A flow runs when the server first asks for a token, when it wants more scopes, and when it
/// refuses the token. Requests that are refused together share one run. A token is renewed shortly
/// before it expires.
#[must_use]
pub struct OAuth {
    flow: Box<dyn Flow>,
    settings: Settings,
    is_preregistered: bool,
}

impl OAuth {
    fn new(flow: impl Flow) -> Self {
        let settings = Settings {
            issuer: None,
            allows_private_addresses: false,
            store: Arc::new(InMemoryCredentialStore::new()),
            configure: Box::new(|_| Ok(())),
        };
        Self { flow: Box::new(flow), settings, is_preregistered: false }
    }

    /// Acts for a person, with the authorization code flow.
    ///
    /// `sign_in` gets a URL to open in the person's browser, and returns the whole URL that the
    /// browser was then redirected to. A pre-registered client needs an [`issuer`](Self::issuer).
    pub fn user<F>(
        request: AuthorizationRequest,
        sign_in: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        let is_preregistered = request.client_id.is_some();
        let user = User::new(request, Box::new(move |url| sign_in(url).boxed()));
        Self { is_preregistered, ..Self::new(user) }
    }

    /// Acts for the client itself, with a secret or a private key that is registered at `issuer`.
    /// A `resource` of `None` stands for the server's URL.
    pub fn client_credentials(issuer: impl Into<String>, config: ClientCredentialsConfig) -> Self {
        Self::new(ClientCredentials(config)).issuer(issuer)
    }

    /// Acts for a person who is signed in at their organization's `identity_provider`, which grants
    /// access to the MCP server's `authorization_server`. `id_token` gives their current ID token.
    ///
    /// Nothing is discovered, so of the methods below only [`transport`](Self::transport) applies.
    pub fn enterprise<F>(
        identity_provider: EmaAuthorizationServer,
        authorization_server: EmaAuthorizationServer,
        id_token: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        let id_token = Box::new(move || id_token().boxed());
        Self::new(Enterprise { identity_provider, authorization_server, id_token })
    }

    /// Accepts only this authorization server, whichever one the MCP server names.
    pub fn issuer(mut self, issuer: impl Into<String>) -> Self {
        self.settings.issuer = Some(issuer.into());
        self
    }

    /// Keeps a [`user`](Self::user)'s tokens in `store`, and so between runs. Give each server a
    /// store of its own: tokens that were not saved for this one are ignored, and replaced.
    pub fn store(mut self, store: impl CredentialStore + 'static) -> Self {
        self.settings.store = Arc::new(store);
        self
    }

    /// Lets discovery lead to private network addresses, as for an authorization server on an
    /// intranet.
    pub fn allow_private_addresses(mut self) -> Self {
        self.settings.allows_private_addresses = true;
        self
    }

    /// Sets up each of `rmcp`'s managers before its discovery, for example with an HTTP client.
    pub fn configure(
        mut self,
        configure: impl Fn(&mut AuthorizationManager) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.settings.configure = Box::new(configure);
        self
    }

    /// The transport to the MCP endpoint at `url`, which must use HTTPS unless it is on this
    /// machine. Its clones share their tokens, and no other transport can get them.
    pub fn transport(self, url: &str) -> Result<HttpTransport, Error> {
        if self.is_preregistered && self.settings.issuer.is_none() {
            return Err(unauthorized(
                "a pre-registered client needs `.issuer(…)`, or the MCP server could choose who gets its credentials",
            ));
        }
        let server = ProtectedResource::new(url, self.settings).map_err(unauthorized)?;
        Ok(HttpTransport::new(url).credentials(Authorizer::new(server, self.flow)))
    }
}

/// The flow is left out: it holds secrets.
impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth").field("issuer", &self.settings.issuer).finish_non_exhaustive()
    }
}

fn unauthorized(cause: impl Into<BoxError>) -> Error {
    Error::local(ErrorKind::Unauthorized, cause)
}
