use mcp_extend::{BoxError, Error};

/// Why a database could not be used. No text here holds a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StorageError {
    /// The text names no database that this build can use.
    #[error("not a database location: {0}")]
    Location(String),
    /// The database could not be reached or created.
    #[error("cannot open {location}: {cause}")]
    Open {
        /// The file, or the server and database.
        location: String,
        /// What went wrong.
        cause: BoxError,
    },
    /// A later release has migrated the database. Nothing was changed.
    #[error(
        "the `{component}` schema is at version {found}, and this program knows only \
         up to {known}; upgrade the program"
    )]
    NewerSchema {
        /// Whose tables they are.
        component: &'static str,
        /// The version in the database.
        found: usize,
        /// The last version that this program has.
        known: usize,
    },
    /// The tables could not be created or upgraded. Nothing was changed.
    #[error("cannot take the `{component}` schema from version {found} to {known}: {cause}")]
    Migration {
        /// Whose tables they are.
        component: &'static str,
        /// The version in the database, or 0 if it has none.
        found: usize,
        /// The last version that this program has.
        known: usize,
        /// What the database said.
        cause: sqlx::Error,
    },
    /// A statement failed.
    #[error(transparent)]
    Query(#[from] sqlx::Error),
}

impl From<StorageError> for Error {
    fn from(error: StorageError) -> Self {
        Self::internal(error)
    }
}
