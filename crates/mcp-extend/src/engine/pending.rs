//! Our requests that wait for the peer's answer.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use foldhash::HashMap;
use rmcp::model::RequestId;
use tokio::sync::oneshot;

use super::{Exchange, lane::Lane, lock, outgoing};
use crate::{
    Error, Message, Notification, Payload, Reason, method::Progress, middleware::Hook, payload::key,
};

type Outcome = Result<Payload, Error>;

/// One attempt at a request: what its streamed messages and its answer are tied to.
pub(crate) struct Tie {
    pub(crate) id: RequestId,
    pub(crate) exchange: Arc<Exchange>,
    pub(crate) hooks: Option<Arc<Hook>>,
    pub(crate) token: Option<RequestId>,
    /// A request made while a notification handler ran may be that handler's own. Its messages get
    /// a lane of their own, or they would queue behind the handler that waits for them.
    pub(crate) own_lane: Option<Arc<Lane>>,
    /// It has had messages, which its answer must not overtake.
    pub(crate) streamed: AtomicBool,
    pub(crate) waiter: Mutex<Option<oneshot::Sender<Outcome>>>,
}

impl Tie {
    /// Ends the wait. The first outcome counts.
    pub(crate) fn settle(&self, outcome: Outcome) {
        if let Some(waiter) = lock(&self.waiter).take() {
            let _ = waiter.send(outcome);
        }
    }

    pub(crate) fn is_settled(&self) -> bool {
        lock(&self.waiter).is_none()
    }

    /// Stops waiting, and tells the peer if it has not answered yet.
    pub(crate) fn abandon(&self, reason: Reason) {
        let connection =
            self.exchange.connection.as_ref().expect("a request went out on a connection");
        if connection.pending.remove(&self.id).is_some() {
            outgoing::cancel(&self.exchange, &self.id, reason);
        }
    }

    pub(crate) fn fail(&self, error: Error, reason: Reason) {
        self.settle(Err(error));
        self.abandon(reason);
    }
}

#[derive(Default)]
pub(crate) struct Pending(Mutex<State>);

#[derive(Default)]
struct State {
    by_id: HashMap<RequestId, Arc<Tie>>,
    by_token: HashMap<RequestId, Arc<Tie>>,
    closed: bool,
}

impl Pending {
    pub(crate) fn insert(&self, tie: &Arc<Tie>) -> Result<(), Error> {
        let mut state = lock(&self.0);
        if state.closed {
            return Err(Reason::Disconnected.into());
        }
        if let Some(token) = &tie.token {
            if state.by_token.contains_key(token) {
                return Err(Error::not_allowed(format!(
                    "the progress token {token} is in use by another call"
                )));
            }
            state.by_token.insert(token.clone(), tie.clone());
        }
        state.by_id.insert(tie.id.clone(), tie.clone());
        Ok(())
    }

    pub(crate) fn remove(&self, id: &RequestId) -> Option<Arc<Tie>> {
        let mut state = lock(&self.0);
        let tie = state.by_id.remove(id)?;
        if let Some(token) = &tie.token {
            state.by_token.remove(token);
        }
        Some(tie)
    }

    /// The request that a notification names by progress token or subscription id.
    pub(crate) fn owner_of(&self, message: &Message) -> Option<Arc<Tie>> {
        let token = message.params[&*key::PROGRESS_TOKEN]
            .to_id()
            .filter(|_| message.method() == Progress::METHOD);
        let subscription = message.meta()[&*key::SUBSCRIPTION_ID].to_id();
        let state = lock(&self.0);
        let by_token = token.and_then(|token| state.by_token.get(&token));
        let tie = by_token.or_else(|| state.by_id.get(&subscription?))?;
        tie.streamed.store(true, Ordering::Relaxed);
        Some(tie.clone())
    }

    /// Refuses further requests, and gives those that will never be answered.
    pub(crate) fn close(&self) -> Vec<Arc<Tie>> {
        let closed = State { closed: true, ..State::default() };
        let before = std::mem::replace(&mut *lock(&self.0), closed);
        before.by_id.into_values().collect()
    }
}
