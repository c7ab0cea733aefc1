//! The peer's requests that we have not answered. Whoever takes one out of the table ends it.

use std::{
    collections::hash_map::Entry,
    sync::{Arc, Mutex},
};

use foldhash::HashMap;
use rmcp::model::RequestId;
use tokio::sync::Notify;

use crate::{
    base::{Error, Payload, Reason, lock},
    call::Exchange,
    engine::Connection,
};

#[derive(Default)]
pub(super) struct Running {
    requests: Mutex<HashMap<RequestId, Arc<Exchange>>>,
    emptied: Notify,
}

impl Running {
    pub(super) fn is_empty(&self) -> bool {
        lock(&self.requests).is_empty()
    }

    pub(super) async fn emptied(&self) {
        loop {
            let emptied = self.emptied.notified();
            if self.is_empty() {
                return;
            }
            emptied.await;
        }
    }

    /// The peer has cancelled a request, and gets no answer to it.
    pub(super) fn withdraw(&self, id: &RequestId, notice: &Payload) {
        let request = lock(&self.requests).remove(id);
        if let Some(request) = request {
            request.cancellation.withdraw(notice);
            self.emptied.notify_waiters();
        }
    }

    /// Cancels every request. One that came by HTTP goes on to answer in its own response. The others
    /// are taken out and returned, to be answered while the connection can still be written to.
    pub(super) fn cancel_all(&self, reason: Reason) -> Vec<Arc<Exchange>> {
        let mut requests = lock(&self.requests);
        for request in requests.values() {
            request.cancellation.cancel(reason);
        }
        let unanswered = requests.extract_if(|_, request| request.origin.http.is_none());
        let unanswered = unanswered.map(|(_, request)| request).collect();
        self.emptied.notify_waiters();
        unanswered
    }
}

/// A request's entry in the table, by which the peer can cancel it. It is removed on drop.
pub(super) struct Registration(Option<(Arc<Connection>, Arc<Exchange>)>);

impl Registration {
    pub(super) fn new(
        connection: &Arc<Connection>,
        id: RequestId,
        request: &Arc<Exchange>,
    ) -> Result<Self, Error> {
        let mut requests = lock(&connection.running.requests);
        if let Some(reason) = connection.state.closed.reason() {
            return Err(reason.into());
        }
        let Entry::Vacant(entry) = requests.entry(id) else {
            return Err(Error::invalid_request("Invalid request: the id is in use"));
        };
        entry.insert(request.clone());
        Ok(Self(Some((connection.clone(), request.clone()))))
    }

    pub(super) fn is_current(&self) -> bool {
        let Some((connection, request)) = &self.0 else { return false };
        holds(&lock(&connection.running.requests), request)
    }

    /// Removes the entry. If it was still there, `respond` runs first, under the table's lock, so
    /// that the connection cannot close in between.
    pub(super) fn finish<T>(mut self, respond: impl FnOnce() -> T) -> Option<T> {
        self.remove(respond)
    }

    fn remove<T>(&mut self, respond: impl FnOnce() -> T) -> Option<T> {
        let (connection, request) = self.0.take()?;
        let (id, mut requests) = (request.id()?, lock(&connection.running.requests));
        if !holds(&requests, &request) {
            return None;
        }
        let responded = respond();
        requests.remove(id);
        if requests.is_empty() {
            connection.running.emptied.notify_waiters();
        }
        Some(responded)
    }
}

/// Whether the table holds this very request. After a cancellation, the peer may reuse its id.
fn holds(requests: &HashMap<RequestId, Arc<Exchange>>, request: &Arc<Exchange>) -> bool {
    request.id().and_then(|id| requests.get(id)).is_some_and(|entry| Arc::ptr_eq(entry, request))
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.remove(|| {});
    }
}
