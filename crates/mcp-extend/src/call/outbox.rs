//! The bytes that wait to be written to one stream.
#![cfg_attr(not(feature = "http-server"), allow(dead_code))]

use std::{
    mem,
    sync::{Arc, Mutex, MutexGuard, Weak},
    task::{Context, Poll, Waker},
};

use rmcp::model::RequestId;
use tokio::sync::Notify;

use crate::{
    base::{CancelOnDrop, Cancellation, Error, Permit, Reason, lock},
    call::Call,
    protocol::{Side, frame::Outbound},
};

/// The limit on streams bounds this much for each well enough, so it skips the memory budget.
const SMALL_BACKLOG: usize = 8 << 10;
/// Memory is taken in steps of at least this, so that few messages have to ask for any.
const MEMORY_STEP: usize = 32 << 10;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Framing {
    Lines,
    Events,
}

/// Messages are serialized straight into one buffer, so a burst of them costs one write.
#[derive(Debug)]
pub(crate) struct Outbox {
    framing: Framing,
    limit: usize,
    state: Mutex<State>,
    /// Tells the writers that the reader has made room, or has caught up.
    room: Notify,
}

#[derive(Debug, Default)]
struct State {
    buffer: Vec<u8>,
    closed: bool,
    used: bool,
    /// Nobody is reading for now, so waiting for room would be waiting for ever.
    detached: bool,
    reader: Option<Waker>,
    /// A writer waits for the reader to catch up.
    is_awaited: bool,
    memory: Option<Box<Memory>>,
}

/// The buffer's part of a server's memory budget.
#[derive(Debug)]
struct Memory {
    bytes: usize,
    permits: Vec<Permit>,
    /// Is cancelled if the memory has to go to another tenant.
    holder: Cancellation,
    _stop_watching: CancelOnDrop,
}

impl State {
    /// Whether a message would be taken at once: the stream has not begun, or its reader waits.
    fn is_caught_up(&self) -> bool {
        (!self.used && !self.detached) || self.closed || self.reader.is_some()
    }
}

impl Outbox {
    /// How many times its limit the buffer may grow to when many producers go on at once.
    const OVERSHOOT: usize = 64;

    pub(crate) fn new(framing: Framing, limit: usize) -> Self {
        Self { framing, limit, state: Mutex::default(), room: Notify::new() }
    }

    pub(crate) fn is_attached(&self) -> bool {
        !lock(&self.state).detached
    }

    pub(crate) fn has_room(&self) -> bool {
        !self.is_filled_to(self.limit)
    }

    fn is_filled_to(&self, bytes: usize) -> bool {
        let state = lock(&self.state);
        state.buffer.len() >= bytes && !state.closed && !state.detached
    }

    /// Waits, if the buffer is full, until the reader has taken it.
    ///
    /// All waiting producers then go on together, up to `OVERSHOOT` times the limit. If each had to
    /// find the buffer below its limit, one write would let only one of them in, and a busy
    /// producer could starve the others.
    pub(crate) async fn room(&self) {
        let mut limit = self.limit;
        while self.is_filled_to(limit) {
            let taken = self.room.notified();
            if self.is_filled_to(limit) {
                taken.await;
            }
            limit = self.limit.saturating_mul(Self::OVERSHOOT);
        }
    }

    /// Waits for room, and appends a response.
    pub(crate) async fn send(&self, response: Outbound<'_>) -> Result<(), Error> {
        self.room().await;
        self.push(response)
    }

    /// Waits for room, and appends a notification or request. `is_wanted` is asked under the lock, so
    /// that a message cannot slip in behind its request's result.
    ///
    /// On a server, what the reader is not ready for counts against the reader's share of memory.
    /// Without room there, this waits for the reader. If the memory has to give way, the stream ends
    /// and `owner` is cancelled.
    pub(crate) async fn send_message(
        self: &Arc<Self>,
        id: Option<&RequestId>,
        call: &Call,
        owner: &Cancellation,
        is_wanted: impl FnOnce() -> bool,
    ) -> Result<(), Error> {
        self.room().await;
        loop {
            {
                let mut state = lock(&self.state);
                match self.reserve(&mut state, call, owner) {
                    Ok(()) => {
                        return self.append(
                            state,
                            Outbound::Message(id, call.message()),
                            is_wanted,
                        );
                    }
                    Err(refusal) if state.detached => return Err(refusal),
                    Err(_) => {}
                }
            }
            self.caught_up().await;
        }
    }

    /// Takes the memory that the buffer needs to hold `call`'s message too.
    fn reserve(
        self: &Arc<Self>,
        state: &mut State,
        call: &Call,
        owner: &Cancellation,
    ) -> Result<(), Error> {
        let endpoint = &call.exchange().endpoint;
        if endpoint.side == Side::Client || state.is_caught_up() {
            return Ok(());
        }
        let needed = state.buffer.len() + call.params().size_hint();
        if needed <= state.memory.as_ref().map_or(0, |memory| memory.bytes).max(SMALL_BACKLOG) {
            return Ok(());
        }
        let memory = state.memory.get_or_insert_with(|| {
            let holder = Cancellation::new();
            tokio::spawn(Self::give_way(Arc::downgrade(self), holder.clone(), owner.clone()));
            let _stop_watching = holder.on_drop(Reason::Cancelled);
            Box::new(Memory { bytes: 0, permits: Vec::new(), holder, _stop_watching })
        });
        let step = (needed - memory.bytes).max(MEMORY_STEP);
        // Only what we receive has a size limit, so a message that is larger must still find room.
        let amount = step.min(endpoint.limits.message_size);
        memory.permits.push(endpoint.memory.take(&call.tenant(), amount, &memory.holder)?);
        memory.bytes += step;
        Ok(())
    }

    /// Frees the buffer and ends its stream, once its memory has gone to another tenant.
    async fn give_way(outbox: Weak<Self>, holder: Cancellation, owner: Cancellation) {
        if holder.cancelled().await == Reason::Displaced
            && let Some(outbox) = outbox.upgrade()
        {
            outbox.change(|state| {
                (state.buffer, state.memory, state.closed) = (Vec::new(), None, true)
            });
            owner.cancel(Reason::Displaced);
        }
    }

    pub(crate) fn push(&self, response: Outbound<'_>) -> Result<(), Error> {
        self.append(lock(&self.state), response, || true)
    }

    fn append(
        &self,
        mut state: MutexGuard<'_, State>,
        message: Outbound<'_>,
        is_wanted: impl FnOnce() -> bool,
    ) -> Result<(), Error> {
        if state.closed || !is_wanted() {
            return Err(Reason::Disconnected.into());
        }
        if state.detached && state.buffer.len() >= self.limit {
            return Err(Error::transport("the client has no stream open for this message"));
        }
        let (before, after): (&[u8], &[u8]) = match self.framing {
            Framing::Lines => (b"", b"\n"),
            Framing::Events => (b"event: message\ndata: ", b"\n\n"),
        };
        state.buffer.extend_from_slice(before);
        message.write(&mut state.buffer);
        state.buffer.extend_from_slice(after);
        state.used = true;
        let reader = state.reader.take();
        drop(state);
        reader.into_iter().for_each(Waker::wake);
        Ok(())
    }

    /// Swaps what waits for the empty `spare`. Gives `false` at the end.
    pub(crate) fn poll_take(&self, cx: &Context<'_>, spare: &mut Vec<u8>) -> Poll<bool> {
        let mut state = lock(&self.state);
        if state.buffer.is_empty() {
            if state.closed {
                return Poll::Ready(false);
            }
            state.reader = Some(cx.waker().clone());
            if mem::take(&mut state.is_awaited) {
                drop(state);
                self.room.notify_waiters();
            }
            return Poll::Pending;
        }
        mem::swap(&mut state.buffer, spare);
        if let Some(memory) = &mut state.memory {
            memory.bytes = 0;
            memory.permits.clear();
        }
        drop(state);
        if spare.len() >= self.limit {
            self.room.notify_waiters();
        }
        Poll::Ready(true)
    }

    /// Waits until a message would be taken at once, or there is no reader to wait for.
    pub(crate) async fn caught_up(&self) {
        loop {
            let changed = self.room.notified();
            {
                let mut state = lock(&self.state);
                if state.is_caught_up() || state.detached {
                    return;
                }
                state.is_awaited = true;
            }
            changed.await;
        }
    }

    pub(crate) fn forget_reader(&self) {
        lock(&self.state).reader = None;
    }

    /// Closes the outbox unless a message was put in, and tells which.
    pub(crate) fn close_if_unused(&self) -> bool {
        let mut state = lock(&self.state);
        let is_unused = !state.used;
        state.closed |= is_unused;
        let reader = state.reader.take_if(|_| is_unused);
        drop(state);
        reader.into_iter().for_each(Waker::wake);
        is_unused
    }

    /// Keeps `close_if_unused` from closing it. Gives `false` if it is closed already.
    pub(crate) fn mark_used(&self) -> bool {
        let mut state = lock(&self.state);
        state.used = true;
        !state.closed
    }

    /// Sets whether the outbox has a reader. Any earlier reader is woken, so that it can end.
    pub(crate) fn set_attached(&self, attached: bool) {
        self.change(|state| state.detached = !attached);
    }

    /// Refuses further messages. Those that wait can still be taken.
    pub(crate) fn close(&self) {
        if !lock(&self.state).closed {
            self.change(|state| state.closed = true);
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        let reader = state.reader.take();
        drop(state);
        reader.into_iter().for_each(Waker::wake);
        self.room.notify_waiters();
    }
}
