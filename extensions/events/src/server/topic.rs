//! The newest events of one type, in memory, shared by all of its subscribers.

use std::{
    any::Any,
    collections::VecDeque,
    sync::{Arc, OnceLock},
};

use mcp_extend::{Error, Payload, code};
use serde::de::DeserializeOwned;
use subtle::ConstantTimeEq;
use tokio::sync::watch;

use super::digest;
use crate::Occurrence;

const TAIL_EVENTS: usize = 1024;
const TAIL_BYTES: usize = 4 << 20;
/// The format of a cursor, which is `v1.POSITION.SEAL`. One without a version is of format 1 too.
const CURSOR_FORMAT: u32 = 1;

/// A place in a type's log. Events are numbered from 1 without holes, so a hole is a gap.
pub(super) type Position = i64;

pub(super) struct Entry {
    pub(super) position: Position,
    pub(super) cursor: String,
    pub(super) occurrence: Occurrence,
    logged_at: i64,
    bytes: usize,
    decoded: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Entry {
    /// The data, decoded once for all subscribers.
    pub(super) fn data<D: DeserializeOwned + Any + Send + Sync>(&self) -> Result<Arc<D>, Error> {
        if let Some(data) = self.decoded.get().and_then(|data| data.clone().downcast().ok()) {
            return Ok(data);
        }
        let data = Arc::new(self.occurrence.data.decode::<D>()?);
        let _ = self.decoded.set(data.clone());
        Ok(data)
    }
}

/// The entries are consecutive, and end at `head`.
pub(super) struct Tail {
    pub(super) head: Position,
    entries: VecDeque<Arc<Entry>>,
    bytes: usize,
}

impl Tail {
    fn trim(&mut self, is_excess: impl Fn(&Self, &Entry) -> bool) {
        while let Some(oldest) = self.entries.front().filter(|oldest| is_excess(self, oldest)) {
            self.bytes -= oldest.bytes;
            self.entries.pop_front();
        }
    }
}

pub(super) struct Topic {
    pub(super) name: String,
    pub(super) tail: watch::Sender<Tail>,
    /// Seals cursors, so that nobody can make one up to read what came before their subscription.
    key: String,
    capacity: usize,
}

impl Topic {
    pub(super) fn new(name: &str, key: String, head: Position, max_events: usize) -> Self {
        let tail = watch::Sender::new(Tail { head, entries: VecDeque::new(), bytes: 0 });
        Self { name: name.to_owned(), tail, key, capacity: max_events.min(TAIL_EVENTS) }
    }

    pub(super) fn head(&self) -> Position {
        self.tail.borrow().head
    }

    /// The newest position that no longer fits in memory when the log ends at `head`.
    pub(super) fn horizon(&self, head: Position) -> Position {
        head - self.capacity as Position
    }

    pub(super) fn cursor(&self, position: Position) -> String {
        format!("v{CURSOR_FORMAT}.{}", self.sealed(position))
    }

    fn sealed(&self, position: Position) -> String {
        let position = position.to_string();
        format!("{position}.{}", digest(&[&self.key, &position]))
    }

    /// `None` for a cursor that this log did not give out. One from a later release is an error,
    /// since calling it a gap would skip events that an upgraded replica can still deliver.
    pub(super) fn position(&self, cursor: &str) -> Result<Option<Position>, Error> {
        let versioned = cursor.strip_prefix('v').and_then(|rest| rest.split_once('.'));
        let sealed = match versioned.map(|(format, rest)| (format.parse(), rest)) {
            Some((Ok(CURSOR_FORMAT), sealed)) => sealed,
            Some((Ok(format), _)) if format > CURSOR_FORMAT => {
                let cause = format!(
                    "The cursor is of format {format}, and this server reads only up to {CURSOR_FORMAT}"
                );
                return Err(Error::new(code::INTERNAL_ERROR, cause));
            }
            _ => cursor,
        };
        let position = sealed.split_once('.').and_then(|(position, _)| position.parse().ok());
        Ok(position.filter(|it| self.sealed(*it).as_bytes().ct_eq(sealed.as_bytes()).into()))
    }

    pub(super) fn entry(
        &self,
        position: Position,
        logged_at: i64,
        body: &str,
    ) -> Result<Arc<Entry>, Error> {
        Ok(Arc::new(Entry {
            position,
            cursor: self.cursor(position),
            occurrence: Payload::parse(body)?.decode()?,
            logged_at,
            bytes: body.len(),
            decoded: OnceLock::new(),
        }))
    }

    /// Takes note of what the log holds, in order and up to `head`, and wakes the subscribers.
    pub(super) fn extend(&self, entries: Vec<Arc<Entry>>, head: Position) {
        self.tail.send_if_modified(|tail| {
            let known = tail.head;
            for entry in entries.into_iter().filter(|entry| entry.position > known) {
                tail.trim(|tail, _| entry.position != tail.head + 1);
                tail.head = entry.position;
                tail.bytes += entry.bytes;
                tail.entries.push_back(entry);
            }
            tail.trim(|tail, _| {
                tail.head < head || tail.entries.len() > self.capacity || tail.bytes > TAIL_BYTES
            });
            tail.head = tail.head.max(head);
            tail.head > known
        });
    }

    pub(super) fn forget_before(&self, logged_at: i64) {
        self.tail.send_if_modified(|tail| {
            tail.trim(|_, oldest| oldest.logged_at < logged_at);
            false
        });
    }

    /// Up to `count` entries that follow `position`, or `None` if memory does not reach back so far.
    pub(super) fn after(&self, position: Position, count: usize) -> Option<Vec<Arc<Entry>>> {
        let tail = self.tail.borrow();
        let behind = usize::try_from(tail.head - position).unwrap_or(0);
        let first = tail.entries.len().checked_sub(behind)?;
        Some(tail.entries.range(first..).take(count).cloned().collect())
    }
}
