//! The authorization scenarios.

use anyhow::Context;
use mcp_extend::{
    BoxError,
    oauth::{
        AuthorizationRequest, ClientCredentialsConfig, ClientSecret, EmaAuthorizationServer,
        EmaClientAuthentication, JwtSigningAlgorithm, OAuth,
    },
    rmcp::transport::auth::AuthorizationManager,
};
use reqwest::{header::LOCATION, redirect::Policy};

use super::{Scenario, protocol::use_everything};

pub(super) async fn play(scenario: &Scenario) -> anyhow::Result<()> {
    let given = |key: &str| {
        let value = scenario.context[key].as_str().map(String::from);
        value.with_context(|| format!("the scenario gave no `{key}`"))
    };
    let request = AuthorizationRequest::new("http://localhost:3000/callback")
        .with_client_name("everything")
        .with_client_metadata_url("https://conformance-test.local/client-metadata.json");

    let oauth = match scenario.name.as_str() {
        "auth/pre-registration" => {
            let request = request
                .with_preregistered_client(given("client_id")?)
                .with_client_secret(given("client_secret")?);
            OAuth::user(request, consent).issuer(given("issuer")?)
        }
        "auth/client-credentials-basic" => {
            let config = ClientCredentialsConfig::ClientSecret {
                client_id: given("client_id")?,
                client_secret: given("client_secret")?,
                scopes: Vec::new(),
                resource: None,
            };
            OAuth::client_credentials(look_up(scenario).await?.0, config)
        }
        "auth/client-credentials-jwt" => {
            let config = ClientCredentialsConfig::PrivateKeyJwt {
                client_id: given("client_id")?,
                signing_key: given("private_key_pem")?.into(),
                signing_algorithm: JwtSigningAlgorithm::ES256,
                token_endpoint_audience: None,
                scopes: Vec::new(),
                resource: None,
            };
            OAuth::client_credentials(look_up(scenario).await?.0, config)
        }
        "auth/enterprise-managed-authorization" => {
            let provider = EmaAuthorizationServer::new(
                given("idp_issuer")?,
                given("idp_token_endpoint")?,
                given("idp_client_id")?,
            );
            let (issuer, token_endpoint) = look_up(scenario).await?;
            let secret = ClientSecret::new(given("client_secret")?);
            let server = EmaAuthorizationServer::new(issuer, token_endpoint, given("client_id")?)
                .with_client_authentication(EmaClientAuthentication::ClientSecretBasic(secret));
            let id_token = given("idp_id_token")?;
            OAuth::enterprise(provider, server, move || std::future::ready(Ok(id_token.clone())))
        }
        _ => OAuth::user(request, consent),
    };
    use_everything(scenario, oauth.transport(&scenario.url)?).await
}

/// The issuer and its token endpoint. A real client is told them with its credentials, and must not
/// take an MCP server's word for them; these scenarios give only the credentials.
async fn look_up(scenario: &Scenario) -> anyhow::Result<(String, String)> {
    let manager = AuthorizationManager::new(&scenario.url).await?;
    let metadata = manager.resolve_metadata().await?.metadata;
    Ok((metadata.issuer.context("the metadata has no issuer")?, metadata.token_endpoint))
}

/// Stands for the browser: the suite's authorization server redirects at once.
async fn consent(url: String) -> Result<String, BoxError> {
    let response =
        reqwest::Client::builder().redirect(Policy::none()).build()?.get(url).send().await?;
    Ok(response.headers().get(LOCATION).ok_or("there was no redirect")?.to_str()?.to_owned())
}
