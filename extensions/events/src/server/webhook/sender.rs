//! All requests to webhooks: signed `POST`s to addresses that the policy permits.

use std::{
    collections::HashMap,
    error::Error as StdError,
    io,
    sync::{Arc, Mutex, Weak},
    time::{Duration, SystemTime},
};

use chrono::Utc;
use http_body_util::{BodyExt, Limited};
use mcp_extend::{BoxError, Caller, Error, Payload};
use reqwest::{
    Certificate, Response, StatusCode,
    dns::{Addrs, Name, Resolve, Resolving},
    header::{CONTENT_TYPE, RETRY_AFTER},
    redirect,
};
use standardwebhooks::{HEADER_WEBHOOK_ID, HEADER_WEBHOOK_SIGNATURE, HEADER_WEBHOOK_TIMESTAMP};
use subtle::ConstantTimeEq;
use tokio::{sync::Semaphore, time::Instant};
use url::Url;

use super::Webhooks;
use crate::{
    Secret, errors, lock, random_token,
    wire::{Failure, SUBSCRIPTION_ID_HEADER},
};

/// Deliveries under way at once in this process.
const CONNECTIONS: usize = 512;
/// Of those, the ones of one caller, whose endpoints may all be slow.
const CONNECTIONS_PER_CALLER: usize = 64;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
const MAX_ANSWER: usize = 64 << 10;
const CHALLENGE_WINDOW: Duration = Duration::from_secs(60);
/// How many callers' worth of challenges one host may get.
const CHALLENGERS_PER_HOST: usize = 10;

/// A message, the same in each of its attempts.
pub(super) struct WebhookMessage {
    pub(super) id: String,
    pub(super) body: String,
}

impl WebhookMessage {
    pub(super) fn control(kind: &str, key: &str, value: impl Into<Payload>) -> Self {
        let body = Payload::object().with("type", kind).with(key, value);
        Self { id: format!("msg_{kind}_{}", random_token()), body: body.to_string() }
    }
}

/// Where a message goes, and what signs it.
pub(super) struct Recipient {
    pub(super) subscription: String,
    pub(super) url: String,
    pub(super) secrets: Vec<Secret>,
}

/// What an endpoint said to one attempt.
pub(super) struct Answer {
    pub(super) status: StatusCode,
    pub(super) retry_after: Option<Duration>,
}

/// A host, and the caller whose challenges to it are counted. `None` counts those of all callers.
type Challenged = (String, Option<String>);

pub(super) struct Sender {
    pub(super) policy: Arc<Webhooks>,
    client: reqwest::Client,
    connections: Semaphore,
    shares: Mutex<HashMap<String, Weak<Semaphore>>>,
    /// Since when challenges were counted, and those without an echo.
    challenges: Mutex<(Instant, HashMap<Challenged, usize>)>,
}

impl Sender {
    pub(super) fn new(policy: Webhooks) -> Result<Self, BoxError> {
        let roots = Certificate::from_pem_bundle(&policy.root_certificates)?;
        if roots.is_empty() && !policy.root_certificates.is_empty() {
            return Err("`webhooks.root_certificates` holds no PEM certificate".into());
        }
        let policy = Arc::new(policy);
        // With a proxy or a redirect, the request could reach an address that was never checked.
        let client = reqwest::Client::builder()
            .dns_resolver(Vetted(policy.clone()))
            .no_proxy()
            .redirect(redirect::Policy::none())
            .https_only(true)
            .tls_certs_merge(roots)
            .timeout(policy.timeout)
            .pool_max_idle_per_host(4)
            .pool_idle_timeout(Duration::from_secs(15))
            .build()?;
        let challenges = Mutex::new((Instant::now(), HashMap::new()));
        let (connections, shares) = (Semaphore::new(CONNECTIONS), Mutex::default());
        Ok(Self { policy, client, connections, shares, challenges })
    }

    /// A caller's share of the connections, which all its subscriptions draw on.
    pub(super) fn share(&self, caller: &str) -> Arc<Semaphore> {
        let mut shares = lock(&self.shares);
        shares.get(caller).and_then(Weak::upgrade).unwrap_or_else(|| {
            shares.retain(|_, share| share.strong_count() > 0);
            let share = Arc::new(Semaphore::new(CONNECTIONS_PER_CALLER));
            shares.insert(caller.to_owned(), Arc::downgrade(&share));
            share
        })
    }

    /// Makes one attempt.
    pub(super) async fn deliver(
        &self,
        to: &Recipient,
        message: &WebhookMessage,
    ) -> Result<Answer, Failure> {
        let _connection = self.connections.acquire().await;
        let response = self.post(to, message).await?;
        Ok(Answer { status: response.status(), retry_after: retry_after(&response) })
    }

    /// Asks the endpoint at `url` whether it wants these deliveries.
    pub(super) async fn challenge(
        &self,
        caller: &Caller,
        url: &Url,
        to: &Recipient,
    ) -> Result<(), Error> {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let counted = [Some(caller.id().to_owned()), None].map(|caller| (host.to_owned(), caller));
        self.count_challenge(&counted)?;
        let nonce = random_token();
        let message = WebhookMessage::control("verification", "challenge", nonce.as_str());
        let response = self.post(to, &message).await.map_err(errors::endpoint_failed)?;
        let echo = read_echo(response).await.unwrap_or_default();
        if !bool::from(echo.as_bytes().ct_eq(nonce.as_bytes())) {
            return Err(errors::endpoint_failed(Failure::ChallengeFailed));
        }
        for key in counted {
            lock(&self.challenges)
                .1
                .entry(key)
                .and_modify(|count| *count = count.saturating_sub(1));
        }
        Ok(())
    }

    fn count_challenge(&self, counted: &[Challenged; 2]) -> Result<(), Error> {
        let (since, counts) = &mut *lock(&self.challenges);
        if since.elapsed() >= CHALLENGE_WINDOW {
            (*since, *counts) = (Instant::now(), HashMap::new());
        }
        let own = self.policy.failed_challenges;
        for (key, limit) in counted.iter().zip([own, own.saturating_mul(CHALLENGERS_PER_HOST)]) {
            if counts.get(key).is_some_and(|count| *count >= limit) {
                return Err(errors::exhausted(errors::VERIFICATION_LIMIT, limit));
            }
        }
        for key in counted {
            *counts.entry(key.clone()).or_default() += 1;
        }
        Ok(())
    }

    async fn post(&self, to: &Recipient, message: &WebhookMessage) -> Result<Response, Failure> {
        // An address in the URL never reaches the resolver, and the policy may be newer than the URL.
        let url = self.policy.check_url(&to.url).map_err(|_| Failure::ConnectionRefused)?;
        let now = Utc::now().timestamp();
        let sign = |secret: &Secret| {
            secret.key().sign(&message.id, now, message.body.as_bytes()).expect("the body is UTF-8")
        };
        let request = self
            .client
            .post(url)
            .header(CONTENT_TYPE, "application/json")
            .header(HEADER_WEBHOOK_ID, &message.id)
            .header(HEADER_WEBHOOK_TIMESTAMP, now)
            .header(
                HEADER_WEBHOOK_SIGNATURE,
                to.secrets.iter().map(sign).collect::<Vec<_>>().join(" "),
            )
            .header(SUBSCRIPTION_ID_HEADER, &to.subscription);
        request.body(message.body.clone()).send().await.map_err(|error| {
            let error = error.without_url();
            tracing::debug!(subscription = to.subscription, ?error, "a webhook was not delivered");
            match error.is_timeout() {
                true => Failure::Timeout,
                false if error.is_connect() && is_tls(&error) => Failure::TlsError,
                false => Failure::ConnectionRefused,
            }
        })
    }
}

/// The wait that a refusal asks for, in seconds or as a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let header = response.headers().get(RETRY_AFTER).filter(|_| !response.status().is_success());
    let text = header?.to_str().ok()?;
    let wait = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok()?,
    };
    Some(wait.min(MAX_RETRY_AFTER))
}

async fn read_echo(response: Response) -> Option<String> {
    let response = Some(response).filter(|response| response.status().is_success())?;
    let bytes =
        Limited::new(reqwest::Body::from(response), MAX_ANSWER).collect().await.ok()?.to_bytes();
    let answer = Payload::parse(str::from_utf8(&bytes).ok()?).ok()?;
    answer["challenge"].as_str().map(String::from)
}

/// rustls reports as invalid data, inside I/O errors whose `source` skips a level.
fn is_tls(error: &(dyn StdError + 'static)) -> bool {
    match error.downcast_ref::<io::Error>() {
        Some(error) => {
            error.kind() == io::ErrorKind::InvalidData
                || error.get_ref().is_some_and(|it| is_tls(it))
        }
        None => error.source().is_some_and(is_tls),
    }
}

/// Gives the connector only permitted addresses, so what was judged is what is dialled.
struct Vetted(Arc<Webhooks>);

impl Resolve for Vetted {
    fn resolve(&self, name: Name) -> Resolving {
        let policy = self.0.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let permitted: Vec<_> = found.filter(|address| policy.permits(address.ip())).collect();
            if permitted.is_empty() {
                return Err("the host has no address that may be dialled".into());
            }
            Ok(Box::new(permitted.into_iter()) as Addrs)
        })
    }
}
