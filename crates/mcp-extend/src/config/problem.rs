use std::fmt;

use crate::{
    base::{BoxError, Payload},
    protocol::Kind,
};

/// Who made a contribution.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Owner {
    /// The application.
    Application,
    /// The extension with this identifier.
    Extension(String),
    /// The mounted provider with this name.
    Mount(String),
}

impl Owner {
    pub(crate) fn id(&self) -> Option<&str> {
        match self {
            Self::Extension(id) => Some(id),
            _ => None,
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Application => f.write_str("the application"),
            Self::Extension(id) => write!(f, "the extension `{id}`"),
            Self::Mount(name) => write!(f, "the mounted `{name}`"),
        }
    }
}

/// One fault in a configuration. Its text names the culprits and the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text describes it and its fields")]
pub enum Problem {
    #[error(
        "`{id}` is not an extension identifier; use a reversed domain, a slash and a name, as in `com.example/search`"
    )]
    #[non_exhaustive]
    InvalidIdentifier { id: String },

    #[error("the extension `{id}` is added twice; remove one")]
    #[non_exhaustive]
    DuplicateExtension { id: String },

    #[error(
        "the extension `{id}` is added, but {mount} advertises it already; keep one of the two"
    )]
    #[non_exhaustive]
    AlreadyMounted { id: String, mount: Owner },

    #[error("the capability `{path}` is {} for {} and {} for {}; make them agree", first.1, first.0, second.1, second.0)]
    #[non_exhaustive]
    ConflictingSettings { path: String, first: (Owner, Payload), second: (Owner, Payload) },

    #[error("the method `{method}` is claimed by {first} and by {second}; rename or remove one")]
    #[non_exhaustive]
    DuplicateMethod { method: String, first: Owner, second: Owner },

    #[error(
        "{owner} claims `{method}`, which is a core method; choose a name of your own, or use a layer to change what it does"
    )]
    #[non_exhaustive]
    CoreMethod { method: String, owner: Owner },

    #[error("the {kind} `{id}` is added by {first} and by {second}; rename or remove one")]
    #[non_exhaustive]
    DuplicateEntry { kind: Kind, id: String, first: Owner, second: Owner },

    #[error("the {kind} `{id}` of {owner} is invalid: {cause}")]
    #[non_exhaustive]
    InvalidEntry { kind: Kind, id: String, owner: Owner, cause: String },

    #[error("the extension `{extension}` requires {requirement}, which is missing{}; {fix}", revisions.as_ref().map(|list| format!(" on {list}")).unwrap_or_default())]
    #[non_exhaustive]
    UnmetRequirement {
        extension: String,
        requirement: String,
        revisions: Option<String>,
        fix: String,
    },

    #[error("{addition} is declared by {first} and by {second}; remove one")]
    #[non_exhaustive]
    DuplicateAddition { addition: String, first: String, second: Owner },

    #[error("in the {chain} chain, {cause}")]
    #[non_exhaustive]
    Order { chain: &'static str, cause: String },

    #[error("{owner} could not be set up: {cause}")]
    #[non_exhaustive]
    Setup { owner: Owner, cause: BoxError },
}

/// All that is wrong with a configuration. No client or server comes of it.
#[derive(thiserror::Error)]
pub struct BuildError(pub(crate) Vec<Problem>);

impl BuildError {
    /// The problems, of which there is at least one.
    pub fn problems(&self) -> &[Problem] {
        &self.0
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [problem] = &self.0[..] {
            return problem.fmt(f);
        }
        write!(f, "the configuration has {} problems:", self.0.len())?;
        self.0.iter().try_for_each(|problem| write!(f, "\n  - {problem}"))
    }
}

/// The same as `Display`, since this is what `?` in `main` and `unwrap` show.
impl fmt::Debug for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
