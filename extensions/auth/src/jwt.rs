//! The signature of a JSON Web Token, and the public keys that check it.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, Header,
    crypto::aws_lc::DEFAULT_PROVIDER,
    jwk::{Jwk, KeyOperations, PublicKeyUse},
};
use mcp_extend::Payload;

use crate::refusal::{Refusal, ensure};

const MALFORMED: Refusal = Refusal::invalid("the token is malformed");

/// One of the issuer's public keys.
pub(crate) struct Key {
    jwk: Jwk,
    decoding: DecodingKey,
}

impl Key {
    /// `None` for a key that is not for checking signatures, or is of a kind that we do not know.
    pub(crate) fn read(published: &Payload) -> Option<Self> {
        let jwk: Jwk = serde_json::from_str(&repaired(published.clone()).to_json()).ok()?;
        let decoding = DecodingKey::from_jwk(&jwk).ok()?;
        let (purpose, operations) = (&jwk.common.public_key_use, &jwk.common.key_operations);
        let verifies = purpose.as_ref().is_none_or(|it| *it == PublicKeyUse::Signature)
            && operations.as_ref().is_none_or(|it| it.contains(&KeyOperations::Verify));
        verifies.then_some(Self { jwk, decoding })
    }
}

/// Some issuers write a key's numbers in padded or ordinary base64, or an RSA modulus with the zero
/// byte that Java puts before it.
fn repaired(mut key: Payload) -> Payload {
    for name in ["n", "e", "x", "y"] {
        let Some(text) = key[name].as_str() else { continue };
        let text = text.trim_end_matches('=').replace('+', "-").replace('/', "_");
        let Ok(bytes) = URL_SAFE_NO_PAD.decode(text) else { continue };
        // The coordinates of a curve have a fixed length.
        let is_integer = matches!(name, "n" | "e");
        let zeros = bytes.iter().take_while(|byte| is_integer && **byte == 0).count();
        key.set(name, URL_SAFE_NO_PAD.encode(&bytes[zeros..]));
    }
    key
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.jwk == other.jwk
    }
}

/// A token that says it is signed with a private key. Nothing in it is trusted yet.
pub(crate) struct Jwt<'a> {
    header: Header,
    /// The encoded header and claims, with the dot between them.
    signed: &'a str,
    signature: Vec<u8>,
}

impl<'a> Jwt<'a> {
    /// `None` for every other token, also one with the algorithm `none` or with a shared secret.
    pub(crate) fn parse(token: &'a str) -> Option<Self> {
        let header = jsonwebtoken::decode_header(token).ok()?;
        let (signed, signature) = token.rsplit_once('.')?;
        let signature = URL_SAFE_NO_PAD.decode(signature).ok()?;
        (header.alg.family() != AlgorithmFamily::Hmac).then_some(Self { header, signed, signature })
    }

    pub(crate) fn check_header(&self) -> Result<(), Refusal> {
        ensure(
            self.header.crit.is_none(),
            "the token needs a JWT extension that is not supported",
        )?;
        let kind = self.header.typ.as_deref().unwrap_or("jwt").to_ascii_lowercase();
        let kind = kind.trim_start_matches("application/");
        ensure(matches!(kind, "jwt" | "at+jwt"), "the token is not an access token")
    }

    /// Whether the token names this key. One that names none may be signed by any.
    pub(crate) fn names(&self, key: &Key) -> bool {
        self.header.kid.is_none() || self.header.kid == key.jwk.common.key_id
    }

    pub(crate) fn is_signed_by(&self, key: &Key) -> bool {
        let algorithm = self.header.alg;
        let declared = key.jwk.common.key_algorithm;
        // We name the provider, as `jsonwebtoken` panics when it has to choose and another crate
        // of the application has turned on a second one.
        self.names(key)
            && key.decoding.family() == algorithm.family()
            && declared.is_none_or(|it| Algorithm::try_from(it).is_ok_and(|it| it == algorithm))
            && (DEFAULT_PROVIDER.verifier_factory)(&algorithm, &key.decoding)
                .is_ok_and(|it| it.verify(self.signed.as_bytes(), &self.signature).is_ok())
    }

    pub(crate) fn claims(&self) -> Result<Payload, Refusal> {
        let (_, claims) = self.signed.split_once('.').ok_or(MALFORMED)?;
        let claims = URL_SAFE_NO_PAD.decode(claims).map_err(|_| MALFORMED)?;
        serde_json::from_slice(&claims).map_err(|_| MALFORMED)
    }
}
