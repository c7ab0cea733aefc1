//! Dynamic client registration. `rmcp`'s session would run it too, but then keeps the client's
//! secret to itself, and a later run needs that to refresh its token.

use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, OAuthClientConfig,
};

use super::flow::OFFLINE_ACCESS;
use crate::base::BoxError;

/// Whether the client has neither an id, nor a metadata document that this server accepts.
pub(super) fn is_needed(request: &AuthorizationRequest, metadata: &AuthorizationMetadata) -> bool {
    let takes_documents = metadata
        .additional_fields
        .get("client_id_metadata_document_supported")
        .is_some_and(|supported| supported == true);
    request.client_id.is_none()
        && request.client_secret.is_none()
        && !(takes_documents && request.client_metadata_url.is_some())
}

pub(super) async fn register(
    manager: &mut AuthorizationManager,
    metadata: &AuthorizationMetadata,
    request: &AuthorizationRequest,
) -> Result<OAuthClientConfig, BoxError> {
    if let Some(application_type) = &request.application_type {
        // The manager has no other way to be told.
        let client = OAuthClientConfig::new("", &request.redirect_uri);
        manager.configure_client(client.with_application_type(application_type))?;
    }
    let mut scopes: Vec<_> = request.scopes.iter().map(String::as_str).collect();
    let has_offline_access =
        metadata.scopes_supported.iter().flatten().any(|scope| scope == OFFLINE_ACCESS);
    if has_offline_access && !scopes.is_empty() && !scopes.contains(&OFFLINE_ACCESS) {
        scopes.push(OFFLINE_ACCESS);
    }
    let name = request.client_name.as_deref().unwrap_or("MCP Client");
    Ok(manager.register_client(name, &request.redirect_uri, &scopes).await?)
}
