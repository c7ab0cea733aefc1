//! Cursors that name the variant which made them.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use mcp_extend::{Error, Payload};
use serde_json::json;

pub(crate) fn bind(variant: &str, cursor: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(json!([variant, cursor]).to_string())
}

/// The variant that a refusal names comes from the client's cursor, so no hidden one is revealed.
pub(crate) fn unbind(variant: &str, bound: &Payload) -> Result<String, Error> {
    let bytes = bound.as_str().and_then(|bound| BASE64_URL_SAFE_NO_PAD.decode(&*bound).ok());
    match bytes.and_then(|bytes| serde_json::from_slice::<(String, String)>(&bytes).ok()) {
        Some((maker, cursor)) if maker == variant => Ok(cursor),
        Some((maker, _)) => Err(Error::invalid_params("Cursor invalid for requested variant")
            .with_data(json!({"cursorVariant": maker, "requestedVariant": variant}))),
        None => Err(Error::invalid_params("Invalid cursor")),
    }
}
