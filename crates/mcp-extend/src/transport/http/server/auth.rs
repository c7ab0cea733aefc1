//! Who sent a request, how long their rights last, and what a refused one is told.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::SystemTime,
};

use foldhash::HashSet;
use futures_util::FutureExt;
use http::{HeaderValue, StatusCode, header::AUTHORIZATION, request::Parts};

use super::{Rejection, Shared, sender::Socket};
use crate::{
    base::{Caller, Error, Payload},
    server::FailedAuthentication,
};

/// Puts the caller into the request's extensions, and takes the credentials out of its headers.
pub(super) async fn authenticate(
    shared: &Shared,
    parts: &mut Parts,
    socket: &Socket,
) -> Result<(), Rejection> {
    let identified = identify(shared, parts).await;
    remove_credentials(shared, parts);
    let error = match identified {
        Ok(caller) => {
            if let Some(caller) = caller {
                parts.extensions.insert(caller);
            }
            if !parts.extensions.get().and_then(Caller::expiry).is_some_and(has_passed) {
                return Ok(());
            }
            Error::unauthenticated("Unauthorized: the credentials have expired")
        }
        Err(error) => error,
    };
    let failure = FailedAuthentication { request: parts, address: socket.address, error: &error };
    for observer in &shared.server.http_parts().observers {
        // The panic hook has reported it, and the request is refused either way.
        let _ = catch_unwind(AssertUnwindSafe(|| observer(&failure)));
    }
    Err(Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}

/// `None` if the server itself asks for no credentials.
async fn identify(shared: &Shared, parts: &Parts) -> Result<Option<Caller>, Error> {
    let known = shared.identify.as_ref().map(|identify| identify(parts));
    match (known, &shared.server.http_parts().authenticator) {
        (Some(Some(caller)), _) => Ok(Some(caller)),
        (_, Some(authenticator)) => {
            let outcome = AssertUnwindSafe(authenticator.identify(parts)).catch_unwind().await;
            outcome.unwrap_or_else(|_| Err(Error::internal("the authenticator panicked"))).map(Some)
        }
        (Some(None), None) => Err(Error::unauthenticated("Unauthorized")),
        (None, None) => Ok(None),
    }
}

pub(super) fn remove_credentials(shared: &Shared, parts: &mut Parts) {
    if shared.identify.is_some() {
        parts.headers.remove(AUTHORIZATION);
    }
    for name in &shared.server.http_parts().credential_headers {
        parts.headers.remove(name);
    }
}

/// The `WWW-Authenticate` header of a response that carries `error`.
pub(super) fn challenge(
    shared: &Shared,
    error: &Error,
    caller: Option<&Caller>,
) -> Option<HeaderValue> {
    if let Some(challenge) = error.challenge() {
        return Some(challenge.clone());
    }
    let status = error.response_status()?;
    if !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        return None;
    }
    let authenticator = shared.server.http_parts().authenticator.as_ref();
    let custom = catch_unwind(AssertUnwindSafe(|| authenticator?.challenge_for(error, caller)));
    custom.ok().flatten().or_else(|| match error.required_scopes() {
        Some(scopes) => {
            let scopes: Vec<_> = scopes.into_iter().filter(|scope| is_scope(scope)).collect();
            let scopes = scopes.join(" ");
            format!(r#"Bearer error="insufficient_scope", scope="{scopes}""#).try_into().ok()
        }
        None => (status == StatusCode::UNAUTHORIZED).then(|| HeaderValue::from_static("Bearer")),
    })
}

/// RFC 6749, section 3.3. Anything else could not be granted, and would break out of its quotes.
fn is_scope(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\'))
}

fn has_passed(expiry: SystemTime) -> bool {
    expiry <= SystemTime::now()
}

pub(super) fn sleep_until(expiry: SystemTime) -> tokio::time::Sleep {
    tokio::time::sleep(expiry.duration_since(SystemTime::now()).unwrap_or_default())
}

/// The scopes and groups that a session has been used with. What it has subscribed to may rest on any
/// of them, so it lasts only as long as some token has them all.
#[derive(Default)]
pub(super) struct Rights {
    used: HashSet<Right>,
    /// The latest caller that had exactly those rights.
    holder: Option<Caller>,
    pub(super) expiry: Option<SystemTime>,
}

#[derive(PartialEq, Eq, Hash)]
enum Right {
    Scope(String),
    Group(String),
}

impl Rights {
    /// Takes note of a request's token. Gives `false` if the session has outlived its rights.
    pub(super) fn renew(&mut self, caller: &Caller) -> bool {
        // Nearly every request has the rights of the one before it.
        let has_same_rights = |holder: &Caller| {
            holder.scopes() == caller.scopes()
                && holder.claims()["groups"] == caller.claims()["groups"]
        };
        if self.holder.as_ref().is_some_and(has_same_rights) {
            self.expiry = caller.expiry();
            return true;
        }
        let scopes = caller.scopes().iter().cloned().map(Right::Scope);
        let groups = caller.claims()["groups"].items().iter().filter_map(Payload::as_str);
        let held: HashSet<_> = scopes.chain(groups.map(|it| Right::Group(it.into()))).collect();
        if self.used.is_subset(&held) {
            self.holder = Some(caller.clone());
            self.expiry = caller.expiry();
        } else if self.expiry.is_some_and(has_passed) {
            return false;
        } else if !held.is_subset(&self.used) {
            self.holder = None;
            self.expiry = self.expiry.into_iter().chain(caller.expiry()).min();
        }
        self.used.extend(held);
        true
    }
}
