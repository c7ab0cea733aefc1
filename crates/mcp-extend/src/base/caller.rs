use std::sync::Arc;

/// Who is calling, as the transport's authentication found out.
///
/// A tower layer in front of the HTTP service puts one into the request's extensions. Sessions and
/// sealed request state are bound to it, and each caller has its own share of the server.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Caller(Arc<str>);

impl Caller {
    /// A caller with a stable id, such as an OAuth subject. The id may be logged: never use a token.
    pub fn new(id: impl Into<Arc<str>>) -> Self {
        Self(id.into())
    }

    /// The id.
    pub fn id(&self) -> &str {
        &self.0
    }
}
