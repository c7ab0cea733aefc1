//! Our requests. Each stays in this table from when it is sent until its caller has the outcome.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use rmcp::model::RequestId;
use tokio::sync::oneshot;

use super::queue::{Queue, Turn};
use crate::{
    base::{Error, Payload, Reason, key, lock},
    call::{Attempt, STREAM_TOKEN_PREFIX},
    protocol::{Message, method::Progress},
};

pub(super) type Outcome = Result<Payload, Error>;

/// An outcome on its way to the caller.
pub(super) struct Delivered {
    pub(super) outcome: Outcome,
    _turn: Option<Turn>,
}

/// The queue that a request's messages wait in, where that is not the connection's.
pub(super) type OwnQueue = Option<Arc<Queue>>;

#[derive(Default)]
pub(super) struct Pending(Mutex<State>);

#[derive(Default)]
struct State {
    by_id: HashMap<RequestId, Entry>,
    by_progress_token: HashMap<RequestId, RequestId>,
    is_closed: bool,
}

pub(super) struct Entry {
    pub(super) attempt: Arc<Attempt>,
    caller: oneshot::Sender<Delivered>,
    pub(super) stage: Stage,
    progress_token: Option<RequestId>,
    own_queue: OwnQueue,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Sent,
    /// Its answer must not overtake the messages before it.
    Streaming,
    /// Its answer has arrived, and waits behind those messages.
    Answered,
}

/// What is to be done with an answer.
pub(super) enum Delivery {
    Now(Entry),
    AfterItsMessages(OwnQueue),
}

impl Entry {
    /// Gives the caller its outcome. If the request is in order, `queue` waits until it is taken.
    pub(super) fn deliver(self, outcome: Outcome, queue: &Queue) {
        let turn = is_in_order(&self.attempt).then(|| queue.turn());
        let _ = self.caller.send(Delivered { outcome, _turn: turn });
    }
}

fn is_in_order(attempt: &Attempt) -> bool {
    attempt.sender.exchange.sent().is_some_and(|it| it.is_in_order && !it.is_from_handler)
}

impl Pending {
    pub(super) fn insert(
        &self,
        attempt: &Arc<Attempt>,
        progress_token: Option<RequestId>,
    ) -> Result<oneshot::Receiver<Delivered>, Error> {
        let mut state = lock(&self.0);
        if state.is_closed {
            return Err(Reason::Disconnected.into());
        }
        if let Some(token) = &progress_token {
            if state.by_progress_token.contains_key(token) {
                return Err(Error::not_allowed(format!(
                    "the progress token {token} is in use by another call"
                )));
            }
            state.by_progress_token.insert(token.clone(), attempt.id.clone());
        }
        // In the connection's queue, its messages would wait behind the handler that waits for them.
        let is_from_handler = attempt.sender.exchange.sent().is_some_and(|it| it.is_from_handler);
        let own_queue = is_from_handler.then(Arc::default);
        let (caller, outcome) = oneshot::channel();
        let entry = Entry {
            attempt: attempt.clone(),
            caller,
            stage: if is_in_order(attempt) { Stage::Streaming } else { Stage::Sent },
            progress_token,
            own_queue,
        };
        state.by_id.insert(attempt.id.clone(), entry);
        Ok(outcome)
    }

    pub(super) fn contains(&self, id: &RequestId) -> bool {
        lock(&self.0).by_id.contains_key(id)
    }

    pub(super) fn has_any_in_order(&self) -> bool {
        lock(&self.0).by_id.values().any(|entry| is_in_order(&entry.attempt))
    }

    pub(super) fn remove(&self, id: &RequestId) -> Option<Entry> {
        lock(&self.0).remove(id)
    }

    /// Notes that a request has been answered. `None` if nobody waits for an answer with that id.
    pub(super) fn answer(&self, id: &RequestId) -> Option<Delivery> {
        let mut state = lock(&self.0);
        let entry = state.by_id.get_mut(id)?;
        match entry.stage {
            Stage::Sent => state.remove(id).map(Delivery::Now),
            Stage::Streaming => {
                entry.stage = Stage::Answered;
                Some(Delivery::AfterItsMessages(entry.own_queue.clone()))
            }
            Stage::Answered => None,
        }
    }

    /// The request that a notification names, by progress token or subscription id.
    pub(super) fn request_of(&self, message: &mut Message) -> Option<(Arc<Attempt>, OwnQueue)> {
        let token = match message.is::<Progress>() {
            true => message.params[&*key::PROGRESS_TOKEN].to_id(),
            false => take_stream_token(&mut message.params),
        };
        let mut state = lock(&self.0);
        let by_token = token.and_then(|token| state.by_progress_token.get(&token).cloned());
        let id = by_token.or_else(|| message.meta()[&*key::SUBSCRIPTION_ID].to_id())?;
        let entry = state.by_id.get_mut(&id).filter(|entry| entry.stage != Stage::Answered)?;
        entry.stage = Stage::Streaming;
        Some((entry.attempt.clone(), entry.own_queue.clone()))
    }

    /// Refuses further requests, and gives the ids of those that will never be answered.
    pub(super) fn close(&self) -> Vec<RequestId> {
        let mut state = lock(&self.0);
        state.is_closed = true;
        let unanswered = state.by_id.iter().filter(|(_, entry)| entry.stage != Stage::Answered);
        unanswered.map(|(id, _)| id.clone()).collect()
    }
}

impl State {
    fn remove(&mut self, id: &RequestId) -> Option<Entry> {
        let entry = self.by_id.remove(id)?;
        if let Some(token) = &entry.progress_token {
            self.by_progress_token.remove(token);
        }
        Some(entry)
    }
}

/// Takes off the mark that a peer of ours puts on a streamed request's messages.
fn take_stream_token(params: &mut Payload) -> Option<RequestId> {
    let token = params.meta()[&*key::PROGRESS_TOKEN].as_str()?;
    if !token.starts_with(STREAM_TOKEN_PREFIX) {
        return None;
    }
    let token = params.get_mut(&key::META)?.remove(&key::PROGRESS_TOKEN)?;
    if params.meta().members().len() == 0 {
        params.remove(&key::META);
    }
    token.to_id()
}
