//! The way of a token: from the header, through the cache or a check, to a caller.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::future::BoxFuture;
use http::{HeaderValue, header::AUTHORIZATION, request::Parts};
use mcp_extend::{Caller, Error, Payload, code, http::Authenticator};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

use crate::{
    cache::{Cache, Lookup, Proof},
    checks::Checks,
    fetch,
    identity::Identity,
    introspection::Introspection,
    issuer::Issuer,
    jwt::Jwt,
    refusal::{Refusal, ensure},
    resource::Resource,
};

const MAX_TOKEN_BYTES: usize = 16 << 10;
/// How long an answer about a token is reused, and so how soon a revocation stops new requests.
const ANSWER_REUSE: Duration = Duration::from_secs(60);
/// How long a stream may stay open on one answer.
const ANSWER_LIFETIME: Duration = Duration::from_secs(900);
/// How many questions about new tokens may be open at once, and as many about known ones.
const MAX_QUESTIONS: usize = 32;

pub(crate) type Verifier =
    Arc<dyn Fn(String) -> BoxFuture<'static, Result<Payload, Error>> + Send + Sync>;
pub(crate) type MapCaller = Arc<dyn Fn(Caller) -> Result<Caller, Error> + Send + Sync>;

/// Who vouches for tokens.
pub(crate) enum Authority {
    Issuer { issuer: Arc<Issuer>, introspection: Option<Introspection> },
    Application(Verifier),
}

pub(crate) struct Bearer {
    pub(crate) authority: Authority,
    pub(crate) checks: Checks,
    pub(crate) identity: Identity,
    pub(crate) map_caller: Option<MapCaller>,
    pub(crate) resource: Resource,
    pub(crate) cache: Cache,
    pub(crate) questions: Questions,
}

/// Two queues, so that a flood of made-up tokens does not hold up those who are signed in.
pub(crate) struct Questions {
    about_new: Semaphore,
    about_known: Semaphore,
}

impl Questions {
    pub(crate) fn new() -> Self {
        let queue = || Semaphore::new(MAX_QUESTIONS);
        Self { about_new: queue(), about_known: queue() }
    }
}

struct Verified {
    claims: Payload,
    expiry: SystemTime,
    proof: Proof,
}

impl Authenticator for Bearer {
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Error> {
        let token = bearer_token(request).map_err(|refusal| self.resource.refuse(refusal))?;
        let queue = match self.cache.get(token) {
            Lookup::Valid(caller) => return self.resource.admit(caller),
            Lookup::Stale => &self.questions.about_known,
            Lookup::Unknown => &self.questions.about_new,
        };
        // Boxed, so that the future stays small for a token that was seen before.
        self.resource.admit(Box::pin(self.identify(token, queue)).await?)
    }

    fn challenge(&self, error: &Error, caller: Option<&Caller>) -> Option<HeaderValue> {
        self.resource.challenge_for(error, caller)
    }
}

impl Bearer {
    async fn identify(&self, token: &[u8], queue: &Semaphore) -> Result<Caller, Error> {
        let refuse = |refusal| {
            if let Refusal::Invalid(reason) = &refusal {
                tracing::debug!(%reason, "a token is refused");
                self.cache.remove(token);
            }
            self.resource.refuse(refusal)
        };
        let Verified { claims, expiry, proof } = self.verify(token, queue).await.map_err(refuse)?;
        let mut caller = self.identity.caller(claims).map_err(refuse)?;
        if let Some(map) = &self.map_caller {
            caller = map(caller)?;
        }
        let expiry = caller.expiry().map_or(expiry, |sooner| sooner.min(expiry));
        let caller = caller.with_expiry(expiry);
        self.cache.insert(token, caller.clone(), proof);
        Ok(caller)
    }

    async fn verify(&self, token: &[u8], queue: &Semaphore) -> Result<Verified, Refusal> {
        let token =
            str::from_utf8(token).ok().filter(|it| it.bytes().all(|b| b.is_ascii_graphic()));
        let token = token.ok_or(Refusal::invalid("the token is malformed"))?;
        let (issuer, introspection) = match &self.authority {
            Authority::Issuer { issuer, introspection } => (issuer, introspection),
            Authority::Application(verifier) => {
                return self.ask(token, queue, ask_application(verifier, token)).await;
            }
        };
        match (Jwt::parse(token), introspection) {
            (Some(jwt), None) => self.verify_signed(issuer, jwt).await,
            (Some(jwt), Some(_)) if issuer.published().await?.has_keys() => {
                self.verify_signed(issuer, jwt).await
            }
            (_, Some(introspection)) => {
                self.ask(token, queue, introspection.ask(issuer, token)).await
            }
            (None, None) => {
                Err(Refusal::invalid("the token is not a JWT signed with a private key"))
            }
        }
    }

    async fn verify_signed(&self, issuer: &Arc<Issuer>, jwt: Jwt<'_>) -> Result<Verified, Refusal> {
        // The cheap checks come first, so that a token that is not for us causes no fetch.
        jwt.check_header()?;
        let claims = jwt.claims()?;
        let expiry = self.checks.signed(&claims)?;
        let key = issuer.signer_of(&jwt).await?;
        Ok(Verified { claims, expiry, proof: Proof::Signature(Arc::downgrade(&key)) })
    }

    async fn ask(
        &self,
        token: &str,
        queue: &Semaphore,
        question: impl Future<Output = Result<Payload, Refusal>>,
    ) -> Result<Verified, Refusal> {
        let answer = timeout(fetch::TIMEOUT, async {
            let _turn = queue.acquire().await;
            question.await
        });
        let mut claims =
            answer.await.map_err(|_| Refusal::unavailable("no answer came in time"))??;
        // Some issuers repeat an opaque token, as `jti` for example, and handlers see the claims.
        for (_, value) in claims.members_mut().filter(|(_, value)| **value == token) {
            *value = Payload::null();
        }
        let latest = SystemTime::now() + ANSWER_LIFETIME;
        let expiry = self.checks.answered(&claims)?.map_or(latest, |it| it.min(latest));
        let proof = Proof::Answer { stale_at: Instant::now() + ANSWER_REUSE };
        Ok(Verified { claims, expiry, proof })
    }
}

async fn ask_application(verifier: &Verifier, token: &str) -> Result<Payload, Refusal> {
    verifier(token.to_owned()).await.map_err(|error| {
        // Its message may quote the token, as the error of an HTTP client quotes a URL.
        let message = error.message().replace(token, "[token]");
        match error.code() {
            code::UNAUTHENTICATED => Refusal::Invalid(message.into()),
            _ => Refusal::unavailable(message),
        }
    })
}

fn bearer_token(request: &Parts) -> Result<&[u8], Refusal> {
    let mut values = request.headers.get_all(AUTHORIZATION).into_iter();
    let value = values.next().ok_or(Refusal::NoToken)?.as_bytes();
    if values.next().is_some() {
        return Err(Refusal::BadRequest("the request has more than one Authorization header"));
    }
    let token = match value.split_at_checked("Bearer ".len()) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"Bearer ") => token.trim_ascii(),
        _ => return Err(Refusal::NoToken),
    };
    // Layers and handlers see the URL, so a token in it would reach them.
    let query = request.uri.query().unwrap_or_default();
    if query.split('&').any(|pair| pair.starts_with("access_token=")) {
        return Err(Refusal::BadRequest("a token must not be in the URL"));
    }
    ensure(!token.is_empty(), "the token is empty")?;
    ensure(token.len() <= MAX_TOKEN_BYTES, "the token is longer than 16 KiB")?;
    Ok(token)
}
