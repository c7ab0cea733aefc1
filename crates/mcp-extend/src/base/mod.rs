//! What every other module builds on: payloads, errors, cancellation and limits.

mod caller;
mod cancellation;
mod error;
mod error_from;
pub(crate) mod heap;
mod lifecycle;
mod limits;
pub(crate) mod payload;
mod shares;
pub(crate) mod task;
mod tenant;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::{
    caller::Caller,
    cancellation::{Cancellation, Reason},
    error::{BoxError, Error, ErrorKind, Refusal, code},
    lifecycle::ShutdownDelay,
    limits::Limits,
    payload::{MetaMut, Payload},
    tenant::{Party, Tenant},
};
pub(crate) use self::{
    cancellation::CancelOnDrop,
    lifecycle::{Background, Lifecycle, Start},
    payload::key,
    shares::{Permit, Shares},
    tenant::Machine,
};

/// No user code runs under our locks, so one that is poisoned still guards sound data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
