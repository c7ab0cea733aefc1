//! The way to a server over HTTP, with the tokens of `mcp-extend login` if there are any.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use etcetera::BaseStrategy;
use http::{HeaderMap, header::AUTHORIZATION};
use mcp_extend::http::HttpTransport;
use mcp_extend_gateway::login::Login;
use schemars::JsonSchema;
use serde::Deserialize;

/// How to sign in to an upstream. Most servers need none of this.
#[derive(Default, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct OAuth {
    /// The scopes to ask for. By default the server says which.
    scopes: Vec<String>,
    /// The only authorization server to accept.
    issuer: Option<String>,
    /// A client that is already registered at `issuer`.
    client_id: Option<String>,
    /// The environment variable that holds that client's secret.
    pub(crate) client_secret_env: Option<String>,
    /// The port of the client's redirect URI, `http://127.0.0.1:PORT/callback`.
    callback_port: u16,
    /// Whether the authorization server may have a private network address.
    allow_private_addresses: bool,
}

#[derive(Clone)]
pub(crate) struct Remote {
    pub(crate) url: String,
    pub(crate) headers: HeaderMap,
    pub(crate) oauth: Option<OAuth>,
    pub(crate) client_secret: Option<String>,
}

impl Remote {
    pub(crate) fn new(url: String, headers: HeaderMap) -> Self {
        Self { url, headers, oauth: None, client_secret: None }
    }

    pub(crate) fn login(&self) -> anyhow::Result<Login> {
        let oauth = self.oauth.clone().unwrap_or_default();
        let mut login = Login::new(&self.url, tokens_folder()?)
            .headers(self.headers.clone())
            .callback_port(oauth.callback_port);
        login = oauth.scopes.iter().fold(login, Login::scope);
        if let Some(id) = oauth.client_id {
            ensure!(oauth.issuer.is_some(), "`oauth.client_id` needs the `issuer` that knows it");
            login = login.client(id, self.client_secret.clone());
        }
        if let Some(issuer) = oauth.issuer {
            login = login.issuer(issuer);
        }
        Ok(if oauth.allow_private_addresses { login.allow_private_addresses() } else { login })
    }

    /// For a program that runs for long: it also takes up a sign-in that has yet to be made, unless
    /// the server has been given credentials of another kind.
    pub(crate) fn lasting_transport(&self) -> anyhow::Result<HttpTransport> {
        let may_sign_in = self.headers.is_empty() && !self.url.contains(['@', '?']);
        let signed_in = may_sign_in.then(|| self.login().ok()?.transport().ok()).flatten();
        signed_in.map_or_else(|| self.transport(), Ok)
    }

    pub(crate) fn transport(&self) -> anyhow::Result<HttpTransport> {
        let is_signed_in = || self.login().is_ok_and(|login| login.is_signed_in());
        if !self.headers.contains_key(AUTHORIZATION) && (self.oauth.is_some() || is_signed_in()) {
            return Ok(self.login()?.transport()?);
        }
        Ok(HttpTransport::new(&self.url).headers(self.headers.clone()))
    }
}

fn tokens_folder() -> anyhow::Result<PathBuf> {
    Ok(state_folder().context("there is no home folder for tokens")?.join("tokens"))
}

/// Where the command keeps what must outlast it.
pub(crate) fn state_folder() -> Option<PathBuf> {
    let folders = etcetera::choose_base_strategy().ok()?;
    Some(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("mcp-extend"))
}
