use std::{
    borrow::Borrow,
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
    time::SystemTime,
};

use crate::base::Payload;

/// Who is calling, and with which rights, as the transport's authentication found out.
///
/// An [`Authenticator`](crate::http::Authenticator) returns one, or a tower layer in front of the
/// HTTP service puts one into the request's extensions. Sessions and sealed request state are bound
/// to it, and each caller has its own share of the server.
///
/// Callers with the same id are equal, whatever their rights, so one who comes back with a new token
/// keeps what is theirs. Cloning is cheap.
#[derive(Clone)]
pub struct Caller(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    id: Arc<str>,
    scopes: Vec<String>,
    /// A trait object, or Clippy would take a payload's lazy index for a way to change the hash, and
    /// warn of every map that has callers for keys.
    claims: Option<Arc<dyn Borrow<Payload> + Send + Sync>>,
    expiry: Option<SystemTime>,
}

impl Caller {
    /// A caller with a stable id, such as an OAuth subject. The id may be logged: never use a token.
    pub fn new(id: impl Into<Arc<str>>) -> Self {
        Self(Arc::new(Inner { id: id.into(), scopes: Vec::new(), claims: None, expiry: None }))
    }

    /// Sets the scopes that the caller was granted.
    #[must_use]
    pub fn with_scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        Arc::make_mut(&mut self.0).scopes = scopes.into_iter().map(Into::into).collect();
        self
    }

    /// Sets what else is known about the caller, such as the claims of a token.
    #[must_use]
    pub fn with_claims(mut self, claims: impl Into<Payload>) -> Self {
        Arc::make_mut(&mut self.0).claims = Some(Arc::new(claims.into()));
        self
    }

    /// Sets when these rights end. The caller's long-lived HTTP streams end then, and an ordinary
    /// call that has begun may finish. A session goes on if a new token has the same scopes, and the
    /// same names in its `groups` claim.
    #[must_use]
    pub fn with_expiry(mut self, expiry: SystemTime) -> Self {
        Arc::make_mut(&mut self.0).expiry = Some(expiry);
        self
    }

    /// The id.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The scopes that the caller was granted.
    pub fn scopes(&self) -> &[String] {
        &self.0.scopes
    }

    /// Whether the caller was granted exactly this scope.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.0.scopes.iter().any(|granted| granted == scope)
    }

    /// What else is known about the caller, or `null`.
    pub fn claims(&self) -> &Payload {
        static NONE: Payload = Payload::null();
        self.0.claims.as_deref().map_or(&NONE, Borrow::borrow)
    }

    /// When these rights end, if they do.
    pub fn expiry(&self) -> Option<SystemTime> {
        self.0.expiry
    }
}

impl PartialEq for Caller {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Caller {}

impl Hash for Caller {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

/// Leaves out the claims, which may be personal.
impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Caller").field(&self.id()).finish()
    }
}
