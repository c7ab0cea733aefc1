//! Opening a SQLite file.

use std::{fs, io, path::Path, time::Duration};

use sqlx::ConnectOptions;
use sqlx_sqlite::{SqliteConnectOptions, SqliteConnection};

const BUSY: &str = "5";

pub(crate) async fn connect(path: &Path) -> sqlx::Result<SqliteConnection> {
    // What is deleted or replaced, such as an expired result, is erased from the file too.
    SqliteConnectOptions::new().filename(path).pragma("secure_delete", "ON").connect().await
}

/// Creates the file if it is missing, and gives it the write-ahead log that lets readers work
/// beside a writer.
pub(crate) async fn create(path: &Path) -> sqlx::Result<SqliteConnection> {
    create_private(path)?;
    let mut connection = connect(path).await?;
    // The switch does not wait for other processes as statements do, so it is retried.
    loop {
        match sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&mut connection).await {
            Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(BUSY) => {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            outcome => return outcome.map(|_| connection),
        }
    }
}

/// Never opens a file that exists: closing it would drop this process's SQLite locks.
fn create_private(path: &Path) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}
