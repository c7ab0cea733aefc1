use std::{fmt, ops::RangeInclusive, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use mcp_extend::Error;
use serde::{Deserialize, Deserializer, Serialize, de};
use standardwebhooks::Webhook;

const PREFIX: &str = "whsec_";
const BYTES: RangeInclusive<usize> = 24..=64;

/// A Standard Webhooks signing secret: `whsec_`, and 24 to 64 bytes in base64. It does not print.
#[derive(Clone, PartialEq, Eq, Serialize)]
pub struct Secret(String);

impl Secret {
    /// A secret of 32 random bytes.
    pub fn generate() -> Self {
        Self(format!("{PREFIX}{}", BASE64_STANDARD.encode(rand::random::<[u8; 32]>())))
    }

    /// The text, for a receiver that verifies by itself.
    pub fn expose(&self) -> &str {
        &self.0
    }

    pub(crate) fn key(&self) -> Webhook {
        Webhook::new(&self.0).expect("a secret is base64")
    }
}

impl FromStr for Secret {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bytes = text.strip_prefix(PREFIX).and_then(|key| BASE64_STANDARD.decode(key).ok());
        match bytes {
            Some(bytes) if BYTES.contains(&bytes.len()) => Ok(Self(text.to_owned())),
            _ => Err(Error::invalid_params("a secret is `whsec_` and 24 to 64 bytes in base64")),
        }
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(|error: Error| de::Error::custom(error.message()))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
