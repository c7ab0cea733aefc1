//! The one engine behind clients and servers, for every transport and revision.

pub(crate) mod batch;
mod connection;
pub(crate) mod delivery;
mod endpoint;
mod exchange;
pub(crate) mod gate;
pub(crate) mod incoming;
mod lane;
mod launcher;
mod lifecycle;
pub(crate) mod link;
mod outbox;
pub(crate) mod outgoing;
mod patience;
mod pending;
mod route;

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    task::{Context, Waker},
};

use tracing::Instrument;

pub(crate) use self::{
    connection::Connection,
    endpoint::{Endpoint, Table},
    exchange::{Exchange, Origin, PeerInfo},
    lifecycle::{Background, Lifecycle, Start},
    link::Link,
    outbox::{Framing, Outbox},
    pending::Tie,
    route::{Check, Contract, Direction, Route, Routes, Target},
};

/// Runs `future` at once, and gives it a task of its own only if it has to wait.
pub(crate) fn start_now(future: impl Future<Output = ()> + Send + 'static) {
    let mut future = Box::pin(future);
    if future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        tokio::spawn(future.in_current_span());
    }
}

/// No user code runs under our locks, so one that is poisoned still guards sound data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
