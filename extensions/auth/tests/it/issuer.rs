//! An authorization server on loopback, whose documents and answers a test can change.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::{SystemTime, UNIX_EPOCH},
};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey, jwk::Jwk};
use mcp_extend_auth::Auth;
use serde_json::{Value, json};

pub(crate) const RESOURCE: &str = "https://mcp.example.com/mcp";
pub(crate) const METADATA: &str = "/.well-known/oauth-authorization-server";

pub(crate) struct Key {
    pub(crate) id: &'static str,
    pub(crate) algorithm: Algorithm,
    pub(crate) private: EncodingKey,
}

impl Key {
    pub(crate) fn new(id: &'static str) -> Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let private = EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref());
        Self { id, algorithm: Algorithm::ES256, private }
    }

    pub(crate) fn jwk(&self) -> Value {
        let jwk = Jwk::from_encoding_key(&self.private, self.algorithm).unwrap();
        changed(json!(jwk), json!({"kid": self.id}))
    }

    pub(crate) fn sign(&self, claims: &Value) -> String {
        self.sign_with(json!({}), claims)
    }

    pub(crate) fn sign_with(&self, header: Value, claims: &Value) -> String {
        let header = changed(json!({"alg": self.algorithm, "kid": self.id, "typ": "JWT"}), header);
        let signed = format!("{}.{}", encode(&header), encode(claims));
        let signature =
            jsonwebtoken::crypto::sign(signed.as_bytes(), &self.private, self.algorithm);
        format!("{signed}.{}", signature.unwrap())
    }
}

pub(crate) fn encode(part: &Value) -> String {
    URL_SAFE_NO_PAD.encode(part.to_string())
}

/// Sets the members of `changes`, and removes those that are null there.
pub(crate) fn changed(mut object: Value, changes: Value) -> Value {
    let members = object.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    object
}

pub(crate) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

#[derive(Default)]
pub(crate) struct Site {
    /// By path.
    pub(crate) documents: HashMap<String, Value>,
    /// What introspection says, by token.
    pub(crate) answers: HashMap<String, Value>,
    pub(crate) is_down: bool,
    /// Closes the connection of the next request, without an answer.
    pub(crate) hangs_up: bool,
    /// The path and `Authorization` header of each request.
    pub(crate) requests: Vec<(String, Option<String>)>,
}

pub(crate) struct Issuer {
    pub(crate) url: String,
    pub(crate) key: Key,
    site: Arc<Mutex<Site>>,
}

impl Issuer {
    pub(crate) async fn start() -> Self {
        let site = Arc::<Mutex<Site>>::default();
        let app = Router::new().fallback(answer).with_state(site.clone());
        let url = mcp_extend_testkit::serve_router(app).await;
        let issuer = Self { url, key: Key::new("first"), site };
        let metadata = json!({
            "issuer": issuer.url,
            "jwks_uri": format!("{}/keys", issuer.url),
            "introspection_endpoint": format!("{}/introspect", issuer.url),
        });
        issuer.site().documents.insert(METADATA.into(), metadata);
        issuer.publish([issuer.key.jwk()]);
        issuer
    }

    pub(crate) fn site(&self) -> MutexGuard<'_, Site> {
        self.site.lock().unwrap()
    }

    pub(crate) fn publish(&self, keys: impl IntoIterator<Item = Value>) {
        self.site().documents.insert("/keys".into(), json!({"keys": Vec::from_iter(keys)}));
    }

    pub(crate) fn requests_to(&self, path: &str) -> usize {
        self.site().requests.iter().filter(|(asked, _)| asked == path).count()
    }

    pub(crate) fn auth(&self) -> Auth {
        Auth::new(&self.url, RESOURCE)
    }

    /// The claims of a good token, with changes.
    pub(crate) fn claims(&self, changes: Value) -> Value {
        let good = json!({"iss": self.url, "aud": RESOURCE, "sub": "alice", "exp": now() + 3600});
        changed(good, changes)
    }

    pub(crate) fn token(&self, changes: Value) -> String {
        self.key.sign(&self.claims(changes))
    }
}

async fn answer(
    State(site): State<Arc<Mutex<Site>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let hangs_up = std::mem::take(&mut site.lock().unwrap().hangs_up);
    if hangs_up {
        std::panic::resume_unwind(Box::new(()));
    }
    let mut site = site.lock().unwrap();
    let credentials = headers.get("authorization").map(|it| it.to_str().unwrap().to_owned());
    site.requests.push((uri.path().to_owned(), credentials));
    let document = if site.is_down {
        return StatusCode::BAD_GATEWAY.into_response();
    } else if uri.path() == "/introspect" {
        let form: HashMap<_, _> = url::form_urlencoded::parse(body.as_bytes()).collect();
        Some(site.answers.get(&*form["token"]).cloned().unwrap_or(json!({"active": false})))
    } else {
        site.documents.get(uri.path()).cloned()
    };
    // No connection is kept, since tests move the clock past the timers of a pool.
    ([("connection", "close")], document.map(Json).ok_or(StatusCode::NOT_FOUND)).into_response()
}
