#![doc = include_str!("../README.md")]

mod error;
mod relay;
mod schema;
mod storage;
#[cfg(feature = "postgres")]
pub mod testing;

pub use sqlx;

pub use self::{error::StorageError, relay::Relay, schema::Schema, storage::Storage};
