//! The endpoint that servers post webhooks to.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use mcp_extend::{BoxError, Error, Payload};
use tokio::sync::mpsc;
use url::{Url, form_urlencoded};

use crate::{Secret, lock, random_token, wire::MAX_BODY};

/// The query parameter that tells feeds apart.
const FEED: &str = "mcp_feed";
const BUFFER: usize = 64;
/// How long a delivery waits for a feed that is not being read. Servers wait about five seconds.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(3);

/// Takes the webhooks of any number of feeds and servers at one URL.
///
/// Each feed has a secret of its own, and adds a query parameter to the URL. So two feeds are never
/// one subscription, and a feed that resumes always gets its replay.
///
/// ```
/// use axum::{Router, extract::Request, routing::post};
///
/// let receiver = mcp_extend_events::Receiver::new("https://host.example/hooks")?;
/// let hooks = receiver.clone();
/// let app: Router = Router::new().route("/hooks", post(move |it: Request| hooks.handle(it)));
/// # Ok::<(), mcp_extend::Error>(())
/// ```
#[derive(Clone)]
pub struct Receiver(Arc<Shared>);

struct Shared {
    url: Url,
    routes: Mutex<HashMap<String, (Secret, mpsc::Sender<Payload>)>>,
}

/// One feed's verified bodies. Dropping it closes its route.
pub(super) struct Inbox {
    pub(super) url: String,
    pub(super) secret: Secret,
    pub(super) bodies: mpsc::Receiver<Payload>,
    token: String,
    receiver: Receiver,
}

impl Receiver {
    /// A receiver that servers reach at `url`. They insist on `https`.
    pub fn new(url: &str) -> Result<Self, Error> {
        let invalid =
            |cause| Error::invalid_params(format!("The receiver's URL is invalid: {cause}"));
        Ok(Self(Arc::new(Shared { url: url.parse().map_err(invalid)?, routes: Mutex::default() })))
    }

    pub(super) fn open(&self) -> Inbox {
        let (token, secret) = (random_token(), Secret::generate());
        let (sender, bodies) = mpsc::channel(BUFFER);
        lock(&self.0.routes).insert(token.clone(), (secret.clone(), sender));
        let mut url = self.0.url.clone();
        url.query_pairs_mut().append_pair(FEED, &token);
        Inbox { url: url.into(), secret, bodies, token, receiver: self.clone() }
    }

    /// Verifies a request, and answers its challenge or hands it to its feed.
    ///
    /// | Status | For |
    /// | --- | --- |
    /// | 401 | A wrong signature, or a timestamp more than five minutes off |
    /// | 400, 405, 413 | Not JSON, not `POST`, over 256 KiB |
    /// | 503 | A feed that is unknown, or is not being read; the server tries again |
    pub fn handle<B>(&self, request: Request<B>) -> impl Future<Output = Response<String>> + use<B>
    where
        B: Body<Error: Into<BoxError>>,
    {
        let receiver = self.clone();
        async move {
            let (status, body) = match receiver.accept(request).await {
                Ok(answer) => (StatusCode::OK, answer),
                Err(status) => (status, Payload::object()),
            };
            let response =
                Response::builder().status(status).header(CONTENT_TYPE, "application/json");
            response.body(body.to_string()).expect("the status and header are valid")
        }
    }

    async fn accept<B>(&self, request: Request<B>) -> Result<Payload, StatusCode>
    where
        B: Body<Error: Into<BoxError>>,
    {
        let (head, body) = request.into_parts();
        if head.method != Method::POST {
            return Err(StatusCode::METHOD_NOT_ALLOWED);
        }
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let token = query.filter(|(name, _)| name == FEED).last();
        let route = token.and_then(|(_, token)| lock(&self.0.routes).get(&*token).cloned());
        let (secret, feed) = route.ok_or(StatusCode::SERVICE_UNAVAILABLE)?;

        let bytes = match Limited::new(body, MAX_BODY).collect().await {
            Ok(body) => body.to_bytes(),
            Err(cause) if cause.is::<LengthLimitError>() => {
                return Err(StatusCode::PAYLOAD_TOO_LARGE);
            }
            Err(_) => return Err(StatusCode::BAD_REQUEST),
        };
        // The verifier subtracts the timestamp from the time, which a negative one can overflow.
        let is_negative = |value: &http::HeaderValue| value.as_bytes().starts_with(b"-");
        if head.headers.get(standardwebhooks::HEADER_WEBHOOK_TIMESTAMP).is_some_and(is_negative)
            || secret.key().verify(&bytes, &head.headers).is_err()
        {
            return Err(StatusCode::UNAUTHORIZED);
        }
        let body = str::from_utf8(&bytes).ok().and_then(|text| Payload::parse(text).ok());
        let body = body.filter(Payload::is_object).ok_or(StatusCode::BAD_REQUEST)?;

        if body["type"] == "verification" {
            return Ok(Payload::object().with("challenge", body["challenge"].clone()));
        }
        feed.send_timeout(body, QUEUE_TIMEOUT)
            .await
            .map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
        Ok(Payload::object())
    }
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        lock(&self.receiver.0.routes).remove(&self.token);
    }
}
