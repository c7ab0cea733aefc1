//! One server's tokens, in a file that only the user can read.

use std::{
    fmt::Display,
    fs::{self, DirBuilder, File},
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use async_trait::async_trait;
use mcp_extend::rmcp::transport::auth::{
    AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    credentials: StoredCredentials,
}

#[derive(Clone)]
pub(super) struct TokenFile {
    folder: PathBuf,
    path: PathBuf,
    ignores_earlier: bool,
    has_saved: Arc<AtomicBool>,
}

impl TokenFile {
    pub(super) fn new(folder: &Path, url: &str) -> Self {
        let url = url::Url::parse(url).map_or_else(|_| url.to_owned(), String::from);
        let name = hex::encode(Sha256::digest(url));
        let path = folder.join(name).with_extension("json");
        Self { folder: folder.to_owned(), path, ignores_earlier: false, has_saved: Arc::default() }
    }

    /// Reads as empty until it has been written.
    pub(super) fn ignoring_earlier(self) -> Self {
        Self { ignores_earlier: true, ..self }
    }

    pub(super) fn exists(&self) -> bool {
        self.path.exists()
    }

    pub(super) fn has_saved(&self) -> bool {
        self.has_saved.load(Ordering::Relaxed)
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }

    fn is_hidden(&self) -> bool {
        self.ignores_earlier && !self.has_saved()
    }

    fn create_folder(&self) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.folder)
    }

    /// A temporary file is private from its first byte, and takes the old one's place at once.
    fn write(&self, credentials: StoredCredentials) -> io::Result<()> {
        self.create_folder()?;
        let file = tempfile::NamedTempFile::new_in(&self.folder)?;
        serde_json::to_writer(&file, &Stored { version: VERSION, credentials })?;
        file.as_file().sync_all()?;
        file.persist(&self.path)?;
        self.has_saved.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn lock(&self) -> io::Result<File> {
        self.create_folder()?;
        let file = File::create(self.path.with_extension("lock"))?;
        file.lock()?;
        Ok(file)
    }

    fn failure(&self, cause: impl Display) -> AuthError {
        AuthError::InternalError(format!("{}: {cause}", self.path.display()))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T, AuthError> {
        let file = self.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&file)).await;
        outcome.map_err(|error| self.failure(error))?.map_err(|error| self.failure(error))
    }
}

#[async_trait]
impl CredentialStore for TokenFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        if self.is_hidden() || !self.exists() {
            return Ok(None);
        }
        match serde_json::from_slice(&self.blocking(|file| fs::read(&file.path)).await?) {
            Ok(Stored { version: VERSION, credentials }) => Ok(Some(credentials)),
            _ => Err(self.failure("it is damaged, or from a newer version; sign in again")),
        }
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        if credentials.token_response.is_none() {
            return Ok(());
        }
        self.blocking(|file| file.write(credentials)).await
    }

    async fn clear(&self) -> Result<(), AuthError> {
        if self.is_hidden() { Ok(()) } else { self.blocking(Self::remove).await }
    }

    async fn on_refresh_token_rejected(&self, _: &StoredCredentials) -> Result<(), AuthError> {
        self.clear().await
    }

    /// A refresh token may be good only once, and several processes may share the file.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        Ok(Some(CredentialRefreshGuard::new(self.blocking(Self::lock).await?)))
    }
}
