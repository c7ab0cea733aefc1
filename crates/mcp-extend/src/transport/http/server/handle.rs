//! The way of one request: its route, the checks of its head, and authentication.

use std::sync::Arc;

use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{RETRY_AFTER, WWW_AUTHENTICATE},
    request::Parts,
};
use rmcp::model::RequestId;

use super::{
    ResponseBody, SendBody, Shared, auth, body, checks, cors, post,
    routes::{self, Target},
    sender::{Sender, Socket},
};
use crate::{
    base::{Caller, Error, Reason, code},
    protocol::{Revision, frame::Outbound, headers},
    transport::http::EVENTS,
};

pub(super) type Outcome = Result<Response<ResponseBody>, Rejection>;

pub(super) async fn request(
    shared: &Arc<Shared>,
    request: Request<impl SendBody>,
    socket: Option<Socket>,
) -> Response<ResponseBody> {
    let (mut parts, body) = request.into_parts();
    let socket = socket.unwrap_or_else(|| Socket::of(&mut parts));
    let target = routes::find(shared, &parts);
    let revision = stated_revision(&parts);
    let checked = checks::host(shared, &parts).and_then(|()| match target {
        Target::Route(route) if route.is_public => Ok(Some(cors::ANY_ORIGIN)),
        _ => checks::origin(shared, &parts.headers),
    });
    let origin = match checked {
        Ok(origin) => origin,
        Err(rejection) => return rejection.into_response(shared, None, revision),
    };
    // A preflight never has credentials.
    let mut response = if origin.is_some() && cors::preflight_method(&parts).is_some() {
        cors::preflight(&parts.headers)
    } else {
        let session = parts.headers.get(&headers::SESSION).cloned();
        let mut sender = Sender { socket, caller: None, session };
        let outcome = dispatch(shared, target, parts, body, &mut sender).await;
        let outcome = outcome.and_then(|mut response| {
            let counted = response.body_mut().count(shared, &sender);
            // Not 503, on which a client might repeat a call that has been carried out.
            counted.map_err(|error| Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
            Ok(response)
        });
        outcome.unwrap_or_else(|rejection| {
            rejection.into_response(shared, sender.caller.as_ref(), revision)
        })
    };
    if let Some(origin) = origin {
        cors::allow(response.headers_mut(), origin);
    }
    response
}

/// The revision that a request's head shows. The header is newer than sessions are.
fn stated_revision(parts: &Parts) -> Option<Revision> {
    match parts.headers.get(&headers::VERSION) {
        Some(version) => Revision::find(version.to_str().ok()?),
        None => parts.headers.contains_key(&headers::SESSION).then_some(Revision::V2025_03_26),
    }
}

/// Sets the sender's caller as soon as it is known.
async fn dispatch(
    shared: &Arc<Shared>,
    target: Target<'_>,
    mut parts: Parts,
    body: impl SendBody,
    sender: &mut Sender,
) -> Outcome {
    let route = match target {
        Target::Endpoint => None,
        Target::Route(route) => Some(route),
        Target::WrongMethod(allowed) => return Ok(routes::wrong_method(&allowed)),
        Target::Unknown => return Ok(body::empty(StatusCode::NOT_FOUND)),
    };
    let started = shared.server.start().await;
    started.map_err(|error| Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    if route.is_some_and(|route| route.is_public) {
        auth::remove_credentials(shared, &mut parts);
    } else {
        auth::authenticate(shared, &mut parts, &sender.socket).await?;
    }
    sender.caller = parts.extensions.get().cloned();
    if let (Some(caller), Some(usage)) = (&sender.caller, &sender.socket.usage) {
        usage.set_caller(caller);
    }
    if let Some(route) = route {
        return Box::pin(routes::handle(shared, route, parts, body, sender)).await;
    }

    let has_sessions = || shared.keeps_sessions && shared.speaks_handshake();
    let names_session = || has_sessions() && parts.headers.contains_key(&headers::SESSION);
    match parts.method {
        Method::POST => post::handle(shared, parts, body, sender).await,
        Method::GET if names_session() => {
            checks::accepts(&parts.headers, &[EVENTS])?;
            let session = shared.sessions.find(shared, &parts)?;
            Ok(body::standalone(shared, session, sender.caller.as_ref()))
        }
        Method::DELETE if names_session() => {
            shared.sessions.find(shared, &parts)?.end(Reason::Disconnected);
            Ok(body::empty(StatusCode::OK))
        }
        _ => Ok(routes::wrong_method(&["POST"])),
    }
}

/// An error that is answered with a status other than 200.
pub(super) struct Rejection {
    status: StatusCode,
    id: Option<RequestId>,
    error: Error,
}

impl Rejection {
    /// `status` is for an error that has none of its own.
    pub(super) fn new(status: StatusCode, error: Error) -> Self {
        Self { status, id: None, error }
    }

    pub(super) fn invalid(status: StatusCode, message: impl AsRef<str>) -> Self {
        Self::new(status, Error::invalid_request(message))
    }

    pub(super) fn of_message(id: Option<RequestId>, error: Error) -> Self {
        let status = match error.code() {
            code::OVERLOADED => StatusCode::SERVICE_UNAVAILABLE,
            code::INTERNAL_ERROR => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { status, id, error }
    }

    fn into_response(
        self,
        shared: &Shared,
        caller: Option<&Caller>,
        revision: Option<Revision>,
    ) -> Response<ResponseBody> {
        let Self { status, id, error } = self;
        let answer = Err(error.clone().into_wire());
        let mut response =
            body::message(status, Outbound::response(id.as_ref(), &answer, revision));
        apply_status(shared, &error, caller, &mut response);
        response
    }
}

/// Gives the response that carries `error` the status and headers that the error asks for.
pub(super) fn apply_status(
    shared: &Shared,
    error: &Error,
    caller: Option<&Caller>,
    response: &mut Response<ResponseBody>,
) {
    if let Some(status) = error.response_status() {
        *response.status_mut() = status;
    }
    if response.status() == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    if let Some(challenge) = auth::challenge(shared, error, caller) {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
}
