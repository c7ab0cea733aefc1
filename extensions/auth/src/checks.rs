//! What the claims of every token must say, whoever vouches for them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use mcp_extend::Payload;
use url::Url;

use crate::refusal::{Refusal, ensure};

/// How far the issuer's clock may be ahead of ours. An expiry gets no such allowance.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

pub(crate) struct Checks {
    pub(crate) issuer: String,
    pub(crate) resource: Url,
    /// Other names that the issuer has for the resource.
    pub(crate) audiences: Vec<String>,
}

impl Checks {
    /// Checks the claims of a JWT, and gives its expiry.
    pub(crate) fn signed(&self, claims: &Payload) -> Result<SystemTime, Refusal> {
        ensure(!claims["iss"].is_null(), "the token names no issuer")?;
        self.answered(claims)?.ok_or(Refusal::invalid("the token has no expiry"))
    }

    /// Checks an answer about a token, which may leave out the issuer and the expiry.
    pub(crate) fn answered(&self, claims: &Payload) -> Result<Option<SystemTime>, Refusal> {
        let issuer = &claims["iss"];
        let is_ours = issuer.is_null() || issuer.as_str().is_some_and(|it| it == self.issuer);
        ensure(is_ours, "the token is from another issuer")?;

        let mut audiences = one_or_many(&claims["aud"]).iter().filter_map(Payload::as_str);
        ensure(audiences.any(|it| self.is_us(&it)), "the token's audience is not this server")?;
        ensure(is_access_token(claims), "the token is not an access token")?;
        // To take such a token without the proof of its key would undo the binding.
        ensure(claims["cnf"].is_null(), "the token is bound to a key, which is not supported")?;

        let (now, start, expiry) =
            (SystemTime::now(), time(&claims["nbf"])?, time(&claims["exp"])?);
        ensure(start.is_none_or(|it| it <= now + CLOCK_SKEW), "the token is not valid yet")?;
        ensure(expiry.is_none_or(|it| now < it), "the token has expired")?;
        Ok(expiry)
    }

    /// Clients differ in the case of the host and in a final slash, and issuers repeat what they send.
    fn is_us(&self, audience: &str) -> bool {
        let resource = self.resource.as_str().trim_end_matches('/');
        self.audiences.iter().any(|it| it == audience)
            || Url::parse(audience).is_ok_and(|it| it.as_str().trim_end_matches('/') == resource)
    }
}

/// The items of a list, or the value itself.
pub(crate) fn one_or_many(claim: &Payload) -> &[Payload] {
    if claim.is_array() { claim.items() } else { std::slice::from_ref(claim) }
}

/// Issuers sign ID tokens with the same keys, and introspect refresh tokens too.
fn is_access_token(claims: &Payload) -> bool {
    const OTHERS: [&str; 7] =
        ["id", "id_token", "refresh", "refresh_token", "offline", "logout", "dpop"];
    let mut kinds = ["token_type", "token_use", "typ"].iter().filter_map(|it| claims[*it].as_str());
    claims["at_hash"].is_null()
        && !kinds.any(|kind| OTHERS.iter().any(|other| kind.eq_ignore_ascii_case(other)))
}

fn time(claim: &Payload) -> Result<Option<SystemTime>, Refusal> {
    if claim.is_null() {
        return Ok(None);
    }
    let since_epoch = claim.as_f64().and_then(|it| Duration::try_from_secs_f64(it).ok());
    match since_epoch.and_then(|it| UNIX_EPOCH.checked_add(it)) {
        Some(time) => Ok(Some(time)),
        None => Err(Refusal::invalid("a time in the token is malformed")),
    }
}
