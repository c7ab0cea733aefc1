//! The bytes that wait to be written to one stream.
#![cfg_attr(not(feature = "http-server"), allow(dead_code))]

use std::{
    mem,
    sync::Mutex,
    task::{Context, Poll, Waker},
};

use tokio::sync::Notify;

use crate::{
    base::{Error, Reason, lock},
    protocol::frame::Outbound,
};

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
    /// Waits for the reader to catch up.
    writer: Option<Waker>,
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

    /// Waits for room and appends. `is_wanted` is asked under the lock, so that a message cannot slip
    /// in behind its request's result.
    pub(crate) async fn send(
        &self,
        message: Outbound<'_>,
        is_wanted: impl FnOnce() -> bool,
    ) -> Result<(), Error> {
        self.room().await;
        self.push_if(message, is_wanted)
    }

    pub(crate) fn push(&self, message: Outbound<'_>) -> Result<(), Error> {
        self.push_if(message, || true)
    }

    fn push_if(
        &self,
        message: Outbound<'_>,
        is_wanted: impl FnOnce() -> bool,
    ) -> Result<(), Error> {
        let mut state = lock(&self.state);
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
            if let Some(writer) = state.writer.take() {
                writer.wake();
            }
            return Poll::Pending;
        }
        mem::swap(&mut state.buffer, spare);
        drop(state);
        if spare.len() >= self.limit {
            self.room.notify_waiters();
        }
        Poll::Ready(true)
    }

    /// Waits until a message would be taken at once: the stream has not begun, or its reader waits.
    pub(crate) fn poll_caught_up(&self, cx: &Context<'_>) -> Poll<()> {
        let mut state = lock(&self.state);
        if !state.used || state.closed || state.reader.is_some() {
            return Poll::Ready(());
        }
        state.writer = Some(cx.waker().clone());
        Poll::Pending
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
        let waiting = [state.reader.take(), state.writer.take()];
        drop(state);
        for waker in waiting.into_iter().flatten() {
            waker.wake();
        }
        self.room.notify_waiters();
    }
}
