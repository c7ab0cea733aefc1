//! HTTP requests as a web client makes them: with credentials, cookies and redirects.

use std::{
    error::Error as _,
    sync::{Arc, Mutex},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use cookie_store::CookieStore;
use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{ACCEPT_ENCODING, AUTHORIZATION, COOKIE, LOCATION, SET_COOKIE, USER_AGENT},
};
use percent_encoding::percent_decode_str;
use reqwest::{Response, Url};
use tokio::time;

use super::{
    Challenge, Credentials, HttpTransport, Secrets,
    body::{self, transport_error},
    local::{fixed_addresses, is_local},
};
use crate::{
    base::{Error, ErrorKind, Limits, Reason, lock},
    engine::Connection,
    protocol::frame::{Frame, quote},
};

pub(crate) const OUR_USER_AGENT: &str = concat!("mcp-extend/", env!("CARGO_PKG_VERSION"));
const CHALLENGES: usize = 3;
const REDIRECTS: usize = 10;
const COOKIES: usize = 50;
/// Node takes 16 KiB of headers, which is about this many.
const HEADERS: usize = 500;

/// Makes the requests of one connection. None of them leaves the origin of `url`.
pub(super) struct WebClient {
    client: reqwest::Client,
    pub(super) url: Url,
    headers: HeaderMap,
    credentials: Option<Arc<dyn Credentials>>,
    /// `None` until the server sets a cookie.
    cookies: Mutex<Option<CookieStore>>,
    secrets: Secrets,
}

pub(super) struct HttpRequest<'a> {
    pub(super) method: Method,
    pub(super) url: &'a Url,
    pub(super) headers: HeaderMap,
    pub(super) body: Option<Bytes>,
    /// Whether a 401 or 403 may start a sign-in.
    pub(super) can_sign_in: bool,
}

/// Why a request got no response.
pub(super) enum SendError {
    /// The server took the connection, and then closed it.
    HungUp(Error),
    Other(Error),
}

impl From<reqwest::Error> for SendError {
    fn from(error: reqwest::Error) -> Self {
        let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
        // A head that cannot be read shows that the server has answered.
        let has_answered =
            causes.any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_parse));
        if error.is_request() && !error.is_connect() && !error.is_timeout() && !has_answered {
            Self::HungUp(transport_error(error))
        } else {
            Self::Other(transport_error(error))
        }
    }
}

impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<SendError> for Error {
    fn from((SendError::HungUp(error) | SendError::Other(error)): SendError) -> Self {
        error
    }
}

/// In a response's extensions: the token that its request had.
#[derive(Clone)]
pub(super) struct SentToken(Arc<str>);

pub(super) fn sent_token(response: &Response) -> Option<SentToken> {
    response.extensions().get().cloned()
}

impl WebClient {
    pub(super) fn new(transport: &HttpTransport) -> Result<Self, Error> {
        let mut url = Url::parse(&transport.url)
            .map_err(|cause| Error::transport(format!("the URL is invalid: {cause}")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::transport("the URL must start with http:// or https://"));
        }
        let (mut headers, mut secrets) = (transport.headers.clone(), Secrets::of_url(&url));
        if let Some(basic) = take_userinfo(&mut url) {
            headers.entry(AUTHORIZATION).or_insert(basic);
        }
        let has_credentials = transport.credentials.is_some()
            || headers.contains_key(AUTHORIZATION)
            || headers.values().any(HeaderValue::is_sensitive);
        if has_credentials && url.scheme() == "http" && !is_local(&url) {
            let host = url.host_str();
            tracing::warn!(host, "credentials cross the network unencrypted; use an https:// URL");
        }
        for value in headers.values().filter_map(|value| value.to_str().ok()) {
            secrets.add(value.rsplit(' ').next().unwrap_or(value));
        }
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(OUR_USER_AGENT));
        // Not `deflate`, for which servers send two different formats.
        headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
        let client = match &transport.client {
            Some(client) => client.clone(),
            None => default_client(&url).map_err(transport_error)?,
        };
        let credentials = transport.credentials.clone();
        Ok(Self { client, url, headers, credentials, cookies: Mutex::default(), secrets })
    }

    /// Sends a request with the current token, and answers challenges to it.
    pub(super) async fn send(
        &self,
        connection: &Connection,
        request: &HttpRequest<'_>,
    ) -> Result<Response, SendError> {
        match &self.credentials {
            Some(credentials) => {
                Box::pin(self.authorize(&**credentials, connection, request)).await
            }
            None => self.follow_redirects(request, None).await,
        }
    }

    async fn authorize(
        &self,
        credentials: &dyn Credentials,
        connection: &Connection,
        request: &HttpRequest<'_>,
    ) -> Result<Response, SendError> {
        let mut challenges = 0;
        loop {
            let token = credentials.token().await?;
            let authorization = token.as_deref().map(bearer).transpose()?;
            let mut response = self.follow_redirects(request, authorization).await?;
            let (status, headers) = (response.status(), response.headers());
            if is_challenge(status) && request.can_sign_in && challenges < CHALLENGES {
                let is_repeated = challenges > 0;
                let challenge = Challenge { status, headers, token: token.as_deref(), is_repeated };
                let _signing_in = connection.input_waits.begin();
                let limit = connection.endpoint.limits.input_timeout;
                let again = time::timeout(limit, credentials.challenged(challenge));
                if again.await.map_err(|_| Error::from(Reason::TimedOut))?? {
                    challenges += 1;
                    continue;
                }
            }
            if let Some(token) = token {
                response.extensions_mut().insert(SentToken(token.into()));
            }
            return Ok(response);
        }
    }

    async fn follow_redirects(
        &self,
        request: &HttpRequest<'_>,
        authorization: Option<HeaderValue>,
    ) -> Result<Response, SendError> {
        let mut url = request.url.clone();
        for _ in 0..=REDIRECTS {
            let mut headers = request.headers.clone();
            for (name, value) in &self.headers {
                if !request.headers.contains_key(name) {
                    headers.append(name, value.clone());
                }
            }
            if let Some(authorization) = &authorization {
                headers.insert(AUTHORIZATION, authorization.clone());
            }
            self.write_cookies(&url, &mut headers);
            let mut attempt = reqwest::Request::new(request.method.clone(), url);
            *attempt.headers_mut() = headers;
            *attempt.body_mut() = request.body.clone().map(Into::into);
            let response = self.client.execute(attempt).await?;
            self.store_cookies(&response);

            // After any other redirect a web client would drop the message, and send a GET.
            let keeps_method =
                request.method == Method::GET || matches!(response.status().as_u16(), 307 | 308);
            let is_redirect = response.status().is_redirection() && keeps_method;
            match is_redirect.then(|| location(&response)).flatten() {
                Some(next) if is_same_origin(response.url(), &next) => url = next,
                _ => return Ok(response),
            }
        }
        Err(Error::transport(format!("the server redirected more than {REDIRECTS} times")).into())
    }

    pub(super) fn clear_cookies(&self) {
        *lock(&self.cookies) = None;
    }

    fn write_cookies(&self, url: &Url, headers: &mut HeaderMap) {
        let Some(cookies) = &*lock(&self.cookies) else { return };
        let given = headers.get_all(COOKIE).iter().filter_map(|value| value.to_str().ok());
        let stored = cookies.get_request_values(url).map(|(name, value)| format!("{name}={value}"));
        let all: Vec<_> = given.map(String::from).chain(stored).collect();
        if !all.is_empty()
            && let Ok(mut value) = HeaderValue::try_from(all.join("; "))
        {
            value.set_sensitive(true);
            headers.insert(COOKIE, value);
        }
    }

    fn store_cookies(&self, response: &Response) {
        for cookie in response.headers().get_all(SET_COOKIE) {
            let mut cookies = lock(&self.cookies);
            let cookies = cookies.get_or_insert_default();
            if cookies.iter_any().count() > COOKIES {
                cookies.clear();
            }
            // Like a browser, we ignore a cookie that is malformed or for another host.
            let _ = cookies.parse(&String::from_utf8_lossy(cookie.as_bytes()), response.url());
        }
    }

    /// The error for a response that is of no use: the JSON-RPC error in it, or else its status,
    /// its `Location` and the start of its body.
    pub(super) async fn failure(&self, response: Response, limits: &Limits) -> Error {
        let (status, secrets) = (response.status(), self.secrets_with(sent_token(&response)));
        let mut text = format!("the server answered HTTP {status}");
        if let Some(mut target) = location(&response) {
            take_userinfo(&mut target);
            target.set_query(None);
            target.set_fragment(None);
            text += &format!(" with the Location {}", secrets.redact(target.as_str()));
            if !is_same_origin(response.url(), &target) {
                text += ", which is another origin and is not followed";
            }
        }
        let body = body::read_available(response, limits).await;
        let body = secrets.redact(&String::from_utf8_lossy(&body));
        match Frame::parse(body.as_bytes(), limits.nesting) {
            Frame::Response(_, Err(error)) if error.kind() == ErrorKind::Peer => {
                if !is_challenge(status) {
                    return error.with_status(status);
                }
                text += &format!(": {}", quote(&error.message()));
            }
            _ if body.trim().is_empty() => {}
            _ => text += &format!(": {}", quote(&body)),
        }
        let kind =
            if is_challenge(status) { ErrorKind::Unauthorized } else { ErrorKind::Transport };
        Error::local(kind, text).with_status(status)
    }

    pub(super) fn secrets_with(&self, token: Option<SentToken>) -> Secrets {
        let mut secrets = self.secrets.clone();
        if let Some(SentToken(token)) = token {
            secrets.add(token.trim());
        }
        secrets
    }
}

fn default_client(url: &Url) -> reqwest::Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .http1_allow_obsolete_multiline_headers_in_responses(true)
        .http1_max_headers(HEADERS)
        // Node and uvicorn close an idle connection after 5 s, and a POST that meets that cannot be
        // repeated.
        .pool_idle_timeout(Duration::from_secs(3));
    if is_local(url) {
        // A web proxy would get the credentials in the clear, and cannot reach the server anyway.
        builder = builder.no_proxy();
    }
    if let Some(name) = url.domain()
        && let Some(addresses) = fixed_addresses(name)
    {
        builder = builder.resolve_to_addrs(name, &addresses);
    }
    builder.build()
}

/// Removes the user and password from `url`, and gives them as Basic authorization.
fn take_userinfo(url: &mut Url) -> Option<HeaderValue> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    url.set_username("").and(url.set_password(None)).ok()?;
    let pair = BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>());
    let mut value = HeaderValue::try_from(format!("Basic {pair}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn bearer(token: &str) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim()))
        .map_err(|_| Error::local(ErrorKind::Unauthorized, "the token does not fit in a header"))?;
    value.set_sensitive(true);
    Ok(value)
}

fn location(response: &Response) -> Option<Url> {
    response.url().join(&String::from_utf8_lossy(response.headers().get(LOCATION)?.as_bytes())).ok()
}

/// An upgrade to HTTPS on the default ports counts as the same origin.
pub(super) fn is_same_origin(from: &Url, to: &Url) -> bool {
    let is_upgrade = to.scheme() == "https" && from.port().is_none() && to.port().is_none();
    from.origin() == to.origin() || (is_upgrade && from.host() == to.host())
}

fn is_challenge(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}
