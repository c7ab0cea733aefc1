//! Signs in to a server once, with a browser, for programs that later run with nobody there.
//!
//! ```no_run
//! use mcp_extend_gateway::login::Login;
//!
//! # async fn run() -> Result<(), mcp_extend::BoxError> {
//! let login = Login::new("https://example.com/mcp", "tokens");
//! login.sign_in(|url| println!("Open {url}")).await?;
//!
//! // In any later run. It renews the tokens, and never opens a browser.
//! let transport = login.transport()?;
//! # Ok(()) }
//! ```

mod callback;
mod store;

use std::{
    future::ready,
    path::{Path, PathBuf},
    sync::Arc,
};

use http::HeaderMap;
use mcp_extend::{
    BoxError, Client, Error, ErrorKind,
    http::HttpTransport,
    oauth::{AuthorizationRequest, OAuth},
};

use self::{callback::Callback, store::TokenFile};

const NOT_SIGNED_IN: &str = "nobody is signed in to this server; run `mcp-extend login`";

/// The sign-in to one server. Its tokens are in a file that only the user can read.
#[derive(Clone)]
#[must_use]
pub struct Login {
    url: String,
    folder: PathBuf,
    headers: HeaderMap,
    scopes: Vec<String>,
    client: Option<(String, Option<String>)>,
    issuer: Option<String>,
    port: u16,
    allows_private_addresses: bool,
}

impl Login {
    /// For the MCP endpoint at `url`, with the tokens in `folder`, which servers may share.
    pub fn new(url: impl Into<String>, folder: impl AsRef<Path>) -> Self {
        Self {
            url: url.into(),
            folder: folder.as_ref().to_owned(),
            headers: HeaderMap::new(),
            scopes: Vec::new(),
            client: None,
            issuer: None,
            port: 0,
            allows_private_addresses: false,
        }
    }

    /// Sends these headers to the MCP server too.
    pub fn headers(mut self, headers: HeaderMap) -> Self {
        self.headers = headers;
        self
    }

    /// Asks for this scope. By default the server says which it needs.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scopes.push(scope.into());
        self
    }

    /// Signs in as a client that is already registered at the [`issuer`](Self::issuer).
    pub fn client(mut self, id: impl Into<String>, secret: Option<String>) -> Self {
        self.client = Some((id.into(), secret));
        self
    }

    /// See [`OAuth::issuer`].
    pub fn issuer(mut self, issuer: impl Into<String>) -> Self {
        self.issuer = Some(issuer.into());
        self
    }

    /// Has the browser come back to `http://127.0.0.1:PORT/callback`. By default any free port is used.
    pub fn callback_port(mut self, port: u16) -> Self {
        self.port = port;
        self
    }

    /// See [`OAuth::allow_private_addresses`].
    pub fn allow_private_addresses(mut self) -> Self {
        self.allows_private_addresses = true;
        self
    }

    /// Whether there are tokens for this server.
    pub fn is_signed_in(&self) -> bool {
        self.file().exists()
    }

    /// Deletes the tokens.
    pub fn sign_out(&self) -> std::io::Result<()> {
        self.file().remove()
    }

    /// Signs in anew. `open` shows the person a URL. Earlier tokens stay until new ones have come.
    ///
    /// Gives `false` if the server lets a client connect and list its tools without a token.
    pub async fn sign_in(
        &self,
        open: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<bool, Error> {
        let callback = Arc::new(Callback::listen(self.port).await?);
        let request = self.request(&callback.url);
        let oauth = OAuth::user(request, move |url| {
            let redirect = callback.expect(&url);
            open(&url);
            redirect
        });
        let file = self.file().ignoring_earlier();
        let transport = self.finish(oauth.store(file.clone()))?;
        let client = Client::builder("mcp-extend", env!("CARGO_PKG_VERSION")).limits(|limits| {
            (limits.probe_timeout, limits.request_timeout) = (callback::WAIT, callback::WAIT);
        });
        let client = client.build().map_err(Error::internal)?.connect(transport).await?;
        // Some servers ask for a token only after the opening.
        let listed = if file.has_saved() { Ok(()) } else { client.list_tools().await.map(drop) };
        client.close().await;
        match listed {
            Err(error) if error.kind() != ErrorKind::Peer => Err(error),
            _ => Ok(file.has_saved()),
        }
    }

    /// A transport that uses and renews the stored tokens. Without any, its requests fail.
    pub fn transport(&self) -> Result<HttpTransport, Error> {
        let request = self.request(&callback::url(self.port));
        let file = self.file();
        let oauth = OAuth::user(request, |_| ready(Err(BoxError::from(NOT_SIGNED_IN))));
        // This comes before discovery, so no client is registered for a sign-in that cannot happen.
        self.finish(
            oauth
                .store(file.clone())
                .configure(move |_| if file.exists() { Ok(()) } else { Err(NOT_SIGNED_IN.into()) }),
        )
    }

    fn file(&self) -> TokenFile {
        TokenFile::new(&self.folder, &self.url)
    }

    fn request(&self, redirect: &str) -> AuthorizationRequest {
        let mut request = AuthorizationRequest::new(redirect).with_client_name("mcp-extend");
        request.scopes.clone_from(&self.scopes);
        if let Some((id, secret)) = &self.client {
            (request.client_id, request.client_secret) = (Some(id.clone()), secret.clone());
        }
        request
    }

    fn finish(&self, mut oauth: OAuth) -> Result<HttpTransport, Error> {
        if let Some(issuer) = &self.issuer {
            oauth = oauth.issuer(issuer);
        }
        if self.allows_private_addresses {
            oauth = oauth.allow_private_addresses();
        }
        Ok(oauth.transport(&self.url)?.headers(self.headers.clone()))
    }
}

/// The URL and the client are left out: they may hold secrets.
impl std::fmt::Debug for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Login").field("folder", &self.folder).finish_non_exhaustive()
    }
}
