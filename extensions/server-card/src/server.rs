//! Serving a card, and the catalog that leads to it.

use std::{
    future::ready,
    sync::{Arc, OnceLock},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use bytes::Bytes;
use headers::{ETag, HeaderMapExt, IfNoneMatch};
use http::{
    Request, Response, StatusCode,
    header::{
        ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_EXPOSE_HEADERS,
        CACHE_CONTROL, CONTENT_TYPE, ETAG,
    },
};
use mcp_extend::{Error, Extension, Payload, Server, Setup, SetupError, http::Route};
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use crate::{
    CARD_PATH, CATALOG_MEDIA_TYPE, CATALOG_PATH, MEDIA_TYPE,
    card::{Card, Header, Input, Remote, Repository, SCHEMA, fit_name, fit_text, is_namespaced},
};

/// Serves the server's card at `<endpoint>/server-card`, to anybody.
///
/// The name, version, title, description, website and icons are those of the server's
/// [`info`](mcp_extend::Builder::info), and the protocol versions are those that it is built for.
#[derive(Debug, Clone)]
#[must_use]
pub struct ServerCard {
    url: String,
    namespace: Option<String>,
    repository: Option<Repository>,
    headers: Vec<Header>,
    meta: Vec<(String, Payload)>,
    has_catalog: bool,
}

impl ServerCard {
    /// `url` is where clients reach the MCP endpoint.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            namespace: None,
            repository: None,
            headers: Vec::new(),
            meta: Vec::new(),
            has_catalog: true,
        }
    }

    /// The reversed domain to put before the server's name, unless that has one. By default it is
    /// the URL's host: `notes` at `mcp.example.com` is `com.example.mcp/notes`.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Says where the server's source is.
    pub fn repository(mut self, repository: Repository) -> Self {
        self.repository = Some(repository);
        self
    }

    /// Describes a header that clients are to send. OAuth needs none.
    pub fn header(mut self, header: Header) -> Self {
        self.headers.push(header);
        self
    }

    /// Adds data of your own under a namespaced key of `_meta`.
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<Payload>) -> Self {
        self.meta.push((key.into(), value.into()));
        self
    }

    /// Does not serve `/.well-known/ai-catalog.json`, for a domain that has a catalog of its own.
    pub fn without_catalog(mut self) -> Self {
        self.has_catalog = false;
        self
    }

    /// Checks the settings, and gives the part of the card that does not come from the server.
    fn into_draft(self) -> Result<Draft, SetupError> {
        let url =
            Url::parse(&self.url).map_err(|error| format!("the URL is not valid: {error}"))?;
        let (Some(host), "http" | "https") = (url.host_str(), url.scheme()) else {
            return Err("the URL must begin with https:// or http://".into());
        };
        let has_credentials = !url.username().is_empty() || url.password().is_some();
        if has_credentials || url.query().is_some() || url.fragment().is_some() {
            return Err("the URL is public; leave out its credentials, query and fragment".into());
        }
        if let Some(header) = self.headers.iter().find(|it| gives_a_secret_away(it)) {
            let name = &header.name;
            return Err(
                format!("a card is public; take the secret out of the header `{name}`").into()
            );
        }
        let namespace = self.namespace.unwrap_or_else(|| reversed(host).replace('_', "-"));
        if !is_namespaced(&format!("{namespace}/x")) {
            return Err(format!("{namespace:?} is not a reversed domain like com.example").into());
        }
        let mut holder = Payload::object();
        for (key, value) in self.meta {
            holder.meta_mut().insert(&key, value)?;
        }
        let (repository, headers, meta) = (self.repository, self.headers, holder.remove("_meta"));
        Ok(Draft { url, namespace, repository, headers, meta })
    }
}

impl Extension<Server> for ServerCard {
    const ID: &'static str = crate::ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        let has_catalog = self.has_catalog;
        let draft = Arc::new(self.into_draft()?);
        if has_catalog {
            let draft = draft.clone();
            let catalog = move |server: &Server| draft.catalog(server);
            setup.http_route(route(CATALOG_PATH, CATALOG_MEDIA_TYPE, catalog));
        }
        let card = move |server: &Server| Payload::encode(&draft.card(server));
        setup.http_route(route(CARD_PATH, MEDIA_TYPE, card));
        Ok(())
    }
}

struct Draft {
    url: Url,
    namespace: String,
    repository: Option<Repository>,
    headers: Vec<Header>,
    meta: Option<Payload>,
}

impl Draft {
    fn card(&self, server: &Server) -> Card {
        let info = server.info();
        let text =
            |member: &str| info[member].as_str().filter(|it| !it.is_empty()).map(String::from);
        let mut name = text("name").unwrap_or_default();
        if !is_namespaced(&name) {
            name = format!("{}/{}", self.namespace, fit_name(&name)).chars().take(200).collect();
        }
        // A card must have a description.
        let description = text("description").or_else(|| text("title")).or_else(|| text("name"));
        let revisions = server.config().revisions();
        let remote = Remote {
            transport: "streamable-http".to_owned(),
            url: self.url.to_string(),
            headers: self.headers.clone(),
            variables: Default::default(),
            supported_protocol_versions: revisions.map(|it| it.as_str().to_owned()).collect(),
        };
        Card {
            schema: SCHEMA.to_owned(),
            description: fit_text(description.as_ref().unwrap_or(&name)),
            name,
            version: text("version").unwrap_or_default(),
            title: text("title").as_deref().map(fit_text),
            website_url: text("websiteUrl"),
            repository: self.repository.clone(),
            icons: info["icons"].decode().unwrap_or_default(),
            remotes: vec![remote],
            meta: self.meta.clone(),
        }
    }

    fn catalog(&self, server: &Server) -> Result<Payload, Error> {
        let card = self.card(server);
        let (namespace, name) = card.name.split_once('/').unwrap_or_default();
        let entry = json!({
            "identifier": format!("urn:air:{}:mcp:{name}", reversed(namespace)),
            "type": MEDIA_TYPE,
            "url": format!("{}/{CARD_PATH}", self.url.as_str().trim_end_matches('/')),
        });
        Ok(json!({"specVersion": "1.0", "entries": [entry]}).into())
    }
}

fn reversed(domain: &str) -> String {
    fit_name(&domain.rsplit('.').collect::<Vec<_>>().join("."))
}

/// A secret may only be described, or be a template like `Bearer {token}`.
fn gives_a_secret_away(header: &Header) -> bool {
    let is_given = |input: &Input| {
        let is_template = |value: &String| {
            header.variables.keys().any(|name| value.contains(&format!("{{{name}}}")))
        };
        input.default.is_some() || input.value.as_ref().is_some_and(|it| !is_template(it))
    };
    let is_credential = header.name.eq_ignore_ascii_case("authorization");
    let inputs = header.variables.values().chain([&header.input]);
    inputs.filter(|input| input.is_secret || is_credential).any(is_given)
}

/// A public route to a document that never changes, and so is made once.
fn route(
    path: &str,
    media_type: &'static str,
    make: impl Fn(&Server) -> Result<Payload, Error> + Send + Sync + 'static,
) -> Route {
    let made = OnceLock::new();
    let handler = move |request, server: Server| {
        let document = made.get_or_init(|| make(&server).map(|it| Document::new(&it, media_type)));
        ready(document.as_ref().map_err(Error::clone).and_then(|it| it.answer(&request)))
    };
    Route::get(path, handler).public()
}

struct Document {
    body: Bytes,
    media_type: &'static str,
    tag: String,
}

impl Document {
    fn new(json: &Payload, media_type: &'static str) -> Self {
        let body = Bytes::from(json.to_json().into_owned());
        let tag = format!("\"{}\"", URL_SAFE_NO_PAD.encode(Sha256::digest(&body)));
        Self { body, media_type, tag }
    }

    fn answer(&self, request: &Request<Bytes>) -> Result<Response<Bytes>, Error> {
        let tag: ETag = self.tag.parse().map_err(Error::internal)?;
        let condition = request.headers().typed_get::<IfNoneMatch>();
        let response = (Response::builder().header(ETAG, &self.tag))
            .header(CACHE_CONTROL, "public, max-age=3600")
            .header(ACCESS_CONTROL_ALLOW_METHODS, "GET")
            .header(ACCESS_CONTROL_ALLOW_HEADERS, "Content-Type, If-None-Match")
            .header(ACCESS_CONTROL_EXPOSE_HEADERS, "ETag");
        let response = if condition.is_none_or(|it| it.precondition_passes(&tag)) {
            response.header(CONTENT_TYPE, self.media_type).body(self.body.clone())
        } else {
            response.status(StatusCode::NOT_MODIFIED).body(Bytes::new())
        };
        response.map_err(Error::internal)
    }
}
