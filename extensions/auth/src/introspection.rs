//! Asking the issuer about a token (RFC 7662).

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use mcp_extend::Payload;
use url::form_urlencoded::{Serializer, byte_serialize};

use crate::{
    fetch,
    issuer::Issuer,
    refusal::{Refusal, ensure},
};

/// The credentials that this server has at the issuer.
#[derive(Clone)]
pub(crate) struct Introspection {
    pub(crate) client_id: String,
    pub(crate) client_secret: String,
}

impl Introspection {
    /// The claims of an active token.
    pub(crate) async fn ask(&self, issuer: &Arc<Issuer>, token: &str) -> Result<Payload, Refusal> {
        let Some(endpoint) = issuer.published().await?.introspection_endpoint.clone() else {
            return Err(Refusal::unavailable(
                "the issuer's metadata has no introspection_endpoint",
            ));
        };
        let form = Serializer::new(String::new())
            .extend_pairs([("token", token), ("token_type_hint", "access_token")])
            .finish();
        // OAuth has both halves of Basic credentials form-encoded first.
        let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
        let request = (issuer.http.post(endpoint))
            .basic_auth(encode(&self.client_id), Some(encode(&self.client_secret)))
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form);
        let answer = fetch::json::<Payload>(request).await;
        let answer = answer
            .map_err(|error| Refusal::unavailable(format!("introspection failed: {error}")))?;
        ensure(answer["active"].as_bool() == Some(true), "the token is not active")?;
        Ok(answer)
    }
}
