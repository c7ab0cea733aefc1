#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod connections;
mod database;
mod error;
mod expiring;
mod pool;
#[cfg(feature = "postgres")]
mod postgres;
mod relay;
mod schema;
mod sqlite;
mod storage;
#[cfg(feature = "postgres")]
pub mod testing;
mod transaction;

pub use sqlx;

pub use self::{
    error::StorageError,
    expiring::{ExpiringMap, MapTable},
    pool::Pool,
    relay::Relay,
    schema::Schema,
    storage::Storage,
    transaction::Transaction,
};

/// Nothing here panics while it holds a lock, so a poisoned one is still sound.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Fails `work` if the database leaves it waiting for longer than `limit`.
async fn within<T>(
    limit: std::time::Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
        let cause = format!("no answer within {} s", limit.as_secs());
        Err(std::io::Error::new(std::io::ErrorKind::TimedOut, cause).into())
    })
}
