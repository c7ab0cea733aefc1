//! The servers. Every secret in them starts with [`SECRET`].

use std::{
    collections::HashMap,
    future::ready,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
    time::SystemTime,
};

use axum::{
    Form, Json, Router,
    body::{Body, to_bytes},
    extract::{Query, Request, State},
    http::{StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use mcp_extend::{
    BoxError, Caller, Client, Context, Error,
    oauth::{AuthorizationRequest, OAuth},
};
use mcp_extend_testkit::{self as testkit, serve_router};
use serde_json::{Value, json};
use tokio::sync::Notify;

pub(crate) const SECRET: &str = "secret-";

type Params = HashMap<String, String>;

#[derive(Clone, Default)]
pub(crate) struct World(Arc<Shared>);

#[derive(Default)]
struct Shared {
    issuer: OnceLock<String>,
    origin: OnceLock<String>,
    records: Mutex<Records>,
}

#[derive(Default)]
pub(crate) struct Records {
    /// What the authorization server was asked to do, as `register`, `authorize SCOPES` or a grant.
    pub(crate) steps: Vec<String>,
    /// Each request to the authorization server, whole.
    pub(crate) to_issuer: Vec<String>,
    /// Each request to the MCP server's origin, without its `Authorization`.
    pub(crate) to_server: Vec<String>,
    /// How many of those had one.
    pub(crate) tokens: usize,
    /// The scopes of each valid code and token.
    grants: HashMap<String, String>,
    serial: usize,

    pub(crate) expires_in: Option<u64>,
    pub(crate) refuses_all: bool,
    pub(crate) withholds_write: bool,
    pub(crate) omits_pkce: bool,
    /// Registration issues a secret, which the token endpoint then demands.
    pub(crate) is_confidential: bool,
    /// The token endpoint refuses, and quotes the request.
    pub(crate) quotes_requests: bool,
    /// The authorization server that the MCP server names, in place of its own.
    pub(crate) names: Option<World>,
    pub(crate) token_endpoint: Option<String>,
    pub(crate) redirects_to: Option<String>,
    /// The next token response tells the first that it is ready, and then waits for the second.
    pub(crate) pause: Option<Arc<[Notify; 2]>>,
}

impl Records {
    fn grant(&mut self, kind: &str, scopes: &str) -> String {
        self.serial += 1;
        let secret = format!("{SECRET}{kind}-{}", self.serial);
        self.grants.insert(secret.clone(), scopes.to_owned());
        secret
    }

    /// Revokes each `access` or `refresh` token.
    pub(crate) fn revoke(&mut self, kind: &str) {
        self.grants.retain(|secret, _| !secret.contains(kind));
    }
}

impl World {
    pub(crate) async fn new() -> Self {
        Self::at("127.0.0.1").await
    }

    /// The URLs of both servers have `host`, which must lead to this machine.
    pub(crate) async fn at(host: &str) -> Self {
        let serve = async |app| serve_router(app).await.replace("127.0.0.1", host);
        let world = Self::default();
        let issuer = Router::new()
            .route("/.well-known/oauth-authorization-server", get(issuer_metadata))
            .route("/register", post(register))
            .route("/authorize", get(authorize))
            .route("/token", post(token))
            .layer(middleware::from_fn_with_state(world.clone(), record_at_issuer));
        world.0.issuer.set(serve(issuer.with_state(world.clone())).await).unwrap();

        let name = |(), cx: Context| ready(Ok(cx.caller().unwrap().id().to_owned()));
        let server = testkit::server().tool("read", "", name).tool("write", "", name);
        let app = Router::new()
            .route_service("/mcp", server.build().unwrap().http().allow_host(host))
            .route_layer(middleware::from_fn_with_state(world.clone(), guard))
            .route("/.well-known/oauth-protected-resource/mcp", get(resource_metadata))
            .layer(middleware::from_fn_with_state(world.clone(), record_at_server));
        world.0.origin.set(serve(app.with_state(world.clone())).await).unwrap();
        world
    }

    pub(crate) fn issuer(&self) -> &str {
        self.0.issuer.get().unwrap()
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/mcp", self.0.origin.get().unwrap())
    }

    pub(crate) fn records(&self) -> MutexGuard<'_, Records> {
        self.0.records.lock().unwrap()
    }

    /// The steps since this was last called.
    pub(crate) fn steps(&self) -> Vec<String> {
        std::mem::take(&mut self.records().steps)
    }

    pub(crate) async fn connect(&self, oauth: OAuth) -> Result<Client, Error> {
        let transport = oauth.transport(&self.url())?;
        testkit::client().build().unwrap().connect(transport).await
    }
}

pub(crate) fn request() -> AuthorizationRequest {
    AuthorizationRequest::new("http://127.0.0.1/callback")
}

/// A person who agrees to everything.
pub(crate) fn user() -> OAuth {
    OAuth::user(request(), consent)
}

pub(crate) async fn consent(url: String) -> Result<String, BoxError> {
    let mut url = reqwest::Url::parse(&url)?;
    // Like a browser, it does not ask DNS for a name below `localhost`.
    url.set_host(Some("127.0.0.1"))?;
    let browser = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .build()?;
    Ok(browser.get(url).send().await?.headers()[header::LOCATION].to_str()?.to_owned())
}

async fn text_of(request: Request, is_whole: bool) -> (String, Request) {
    let (parts, body) = request.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    let headers =
        parts.headers.iter().filter(|(name, _)| is_whole || *name != header::AUTHORIZATION);
    let headers: Vec<_> = headers.map(|(name, value)| (name, value.to_str().unwrap())).collect();
    let text = format!("{} {headers:?} {}", parts.uri, String::from_utf8_lossy(&body));
    (text, Request::from_parts(parts, Body::from(body)))
}

async fn record_at_issuer(State(world): State<World>, request: Request, next: Next) -> Response {
    let (text, request) = text_of(request, true).await;
    world.records().to_issuer.push(text);
    next.run(request).await
}

async fn record_at_server(State(world): State<World>, request: Request, next: Next) -> Response {
    let (text, request) = text_of(request, false).await;
    world.records().to_server.push(text);
    world.records().tokens += usize::from(request.headers().contains_key(header::AUTHORIZATION));
    next.run(request).await
}

/// The tool `write` needs the scope `write`, and all else `read`.
async fn guard(State(world): State<World>, request: Request, next: Next) -> Response {
    let (text, mut request) = text_of(request, false).await;
    if let Some(url) = &world.records().redirects_to {
        return Redirect::temporary(url).into_response();
    }
    let needed = if text.contains(r#""name":"write""#) { "write" } else { "read" };
    let given = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let scopes = given.and_then(|given| {
        let records = world.records();
        records.grants.get(given.strip_prefix("Bearer ")?).filter(|_| !records.refuses_all).cloned()
    });
    let (status, error) = match scopes {
        Some(scopes) if scopes.contains(needed) => {
            request.extensions_mut().insert(Caller::new("ada"));
            return next.run(request).await;
        }
        Some(_) => (StatusCode::FORBIDDEN, "insufficient_scope"),
        None => (StatusCode::UNAUTHORIZED, "invalid_token"),
    };
    let challenge = format!(r#"Bearer error="{error}", scope="{needed}""#);
    (status, [(header::WWW_AUTHENTICATE, challenge)]).into_response()
}

async fn resource_metadata(State(world): State<World>) -> Json<Value> {
    let named = world.records().names.clone().unwrap_or(world.clone());
    Json(json!({"resource": world.url(), "authorization_servers": [named.issuer()]}))
}

async fn issuer_metadata(State(world): State<World>) -> Json<Value> {
    let (issuer, states_pkce) = (world.issuer(), !world.records().omits_pkce);
    Json(json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": world.records().token_endpoint.clone().unwrap_or(format!("{issuer}/token")),
        "registration_endpoint": format!("{issuer}/register"),
        "code_challenge_methods_supported": states_pkce.then_some(["S256"]),
        "token_endpoint_auth_methods_supported": ["client_secret_post"],
    }))
}

async fn register(State(world): State<World>) -> Json<Value> {
    world.records().steps.push("register".into());
    let secret = world.records().is_confidential.then(|| format!("{SECRET}of-registered"));
    Json(json!({"client_id": "registered", "client_secret": secret, "redirect_uris": []}))
}

async fn authorize(State(world): State<World>, Query(params): Query<Params>) -> Redirect {
    let (mut records, scopes) = (world.records(), &params["scope"]);
    records.steps.push(format!("authorize {scopes}"));
    let scopes = if records.withholds_write { "read" } else { scopes };
    let code = records.grant("code", scopes);
    Redirect::to(&format!("{}?code={code}&state={}", params["redirect_uri"], params["state"]))
}

async fn token(State(world): State<World>, Form(params): Form<Params>) -> Response {
    let lacks_secret = world.records().is_confidential && !params.contains_key("client_secret");
    if lacks_secret || world.records().quotes_requests {
        let error = json!({"error": "invalid_client", "error_description": format!("{params:?}")});
        return (StatusCode::BAD_REQUEST, Json(error)).into_response();
    }
    let answer = issue(&world, &params);
    let pause = world.records().pause.take();
    if let Some([ready, resume]) = pause.as_deref() {
        ready.notify_one();
        resume.notified().await;
    }
    let refusal = (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"})));
    answer.map(Json).ok_or(refusal).into_response()
}

/// Codes and refresh tokens are good once.
fn issue(world: &World, params: &Params) -> Option<Value> {
    let grant = params["grant_type"].rsplit(':').next()?;
    let mut records = world.records();
    records.steps.push(grant.to_owned());
    let scopes = match grant {
        "authorization_code" => records.grants.remove(&params["code"])?,
        "refresh_token" => records.grants.remove(&params["refresh_token"])?,
        "jwt-bearer" => {
            let claims =
                BASE64_URL_SAFE_NO_PAD.decode(params["assertion"].split('.').nth(1)?).ok()?;
            serde_json::from_slice::<Value>(&claims).ok()?["scope"].as_str()?.to_owned()
        }
        "token-exchange" => return Some(identity_assertion(world, params)),
        _ => params["scope"].clone(),
    };
    let mut response = json!({
        "token_type": "Bearer",
        "access_token": records.grant("access", &scopes),
        "id_token": format!("{SECRET}identity"),
        "expires_in": records.expires_in.unwrap_or(3600),
        "scope": scopes,
    });
    if matches!(grant, "authorization_code" | "refresh_token") {
        response["refresh_token"] = records.grant("refresh", &scopes).into();
    }
    Some(response)
}

/// What an organization's identity provider grants.
fn identity_assertion(world: &World, params: &Params) -> Value {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let claims = json!({
        "iss": world.issuer(), "sub": "ada", "aud": params["audience"], "client_id": "at-server",
        "resource": params["resource"], "scope": params["scope"],
        "jti": "1", "iat": now, "exp": now + 300,
    });
    let parts = [json!({"alg": "ES256", "typ": "oauth-id-jag+jwt"}), claims, json!("signature")];
    json!({
        "access_token": parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join("."),
        "issued_token_type": params["requested_token_type"],
        "token_type": "N_A",
    })
}
