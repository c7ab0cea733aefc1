//! Messages that wait for their callers, so that one who does not read holds up nobody else.

use std::{
    collections::VecDeque,
    pin::pin,
    sync::{Arc, Mutex},
};

use foldhash::HashMap;
use tokio::sync::Notify;

use crate::{
    base::{Cancellation, Reason, lock},
    protocol::Message,
};

/// What a waiting message holds in memory beside its text.
const OVERHEAD: usize = 256;

/// The queues of one connection's calls. They share a limit, past which the longest one's call fails.
#[derive(Default)]
pub(super) struct Backlog(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    queues: HashMap<u64, Waiting>,
    next_id: u64,
    bytes: usize,
}

struct Waiting {
    messages: VecDeque<(Message, usize)>,
    bytes: usize,
    overflow: Cancellation,
}

/// The receiving end of one call's queue.
pub(super) struct Queue {
    sender: QueueSender,
    overflow: Cancellation,
}

#[derive(Clone)]
pub(super) struct QueueSender {
    state: Arc<Mutex<State>>,
    id: u64,
    limit: usize,
    arrived: Arc<Notify>,
}

impl Backlog {
    /// A new queue. `limit` is the bytes that all queues together may hold.
    pub(super) fn queue(&self, limit: usize) -> Queue {
        let (mut state, overflow) = (lock(&self.0), Cancellation::new());
        let id = state.next_id;
        state.next_id += 1;
        state.queues.insert(
            id,
            Waiting { messages: VecDeque::new(), bytes: 0, overflow: overflow.clone() },
        );
        let sender = QueueSender { state: self.0.clone(), id, limit, arrived: Arc::default() };
        Queue { sender, overflow }
    }
}

impl State {
    fn remove(&mut self, id: u64) -> Option<Waiting> {
        self.queues.remove(&id).inspect(|queue| self.bytes -= queue.bytes)
    }
}

impl QueueSender {
    /// Never waits.
    pub(super) fn push(&self, message: Message) {
        let mut state = lock(&self.state);
        // Checked before the message is added, so that one large message alone fails nothing.
        while state.bytes > self.limit {
            let longest =
                state.queues.iter().max_by_key(|(_, queue)| queue.bytes).map(|(id, _)| *id);
            let Some(queue) = longest.and_then(|id| state.remove(id)) else { break };
            queue.overflow.cancel(Reason::Stalled);
        }
        let bytes = message.params().size_hint() + OVERHEAD;
        let Some(queue) = state.queues.get_mut(&self.id) else { return };
        queue.messages.push_back((message, bytes));
        queue.bytes += bytes;
        state.bytes += bytes;
        self.arrived.notify_one();
    }
}

impl Queue {
    pub(super) fn sender(&self) -> QueueSender {
        self.sender.clone()
    }

    fn pop(&self) -> Option<Message> {
        let mut state = lock(&self.sender.state);
        let queue = state.queues.get_mut(&self.sender.id)?;
        let (message, bytes) = queue.messages.pop_front()?;
        queue.bytes -= bytes;
        state.bytes -= bytes;
        Some(message)
    }

    /// Delivers the messages until `work` has ended and none is left. Fails if the queue overflows.
    pub(super) async fn deliver_during<T, F: Future<Output = ()>>(
        &self,
        work: impl Future<Output = T>,
        deliver: impl Fn(Message) -> F,
    ) -> Result<T, Reason> {
        let (mut work, mut outcome) = (pin!(work), None);
        let delivery = async {
            loop {
                while let Some(message) = self.pop() {
                    deliver(message).await;
                }
                if let Some(outcome) = outcome.take() {
                    return outcome;
                }
                tokio::select! {
                    ended = &mut work => outcome = Some(ended),
                    () = self.sender.arrived.notified() => {}
                }
            }
        };
        tokio::select! {
            biased;
            reason = self.overflow.cancelled() => Err(reason),
            outcome = delivery => Ok(outcome),
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        lock(&self.sender.state).remove(self.sender.id);
    }
}
