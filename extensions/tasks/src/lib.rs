#![cfg_attr(feature = "sqlite", doc = include_str!("../README.md"))]
#![cfg_attr(not(feature = "sqlite"), doc = "The MCP Tasks extension, without a database.")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod client;
mod private;
mod server;
pub mod store;
mod wire;

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use mcp_extend::model::TaskStatus;
#[cfg(feature = "sqlite")]
pub use mcp_extend_storage::{Relay, Storage};

pub use self::{
    client::{KeepHandle, Started, TaskHandle, TasksClient, TasksHost},
    private::PrivateTasks,
    server::{Mode, Options, TaskContext, TaskWatch, Tasks},
    wire::{ID, Task, method},
};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
