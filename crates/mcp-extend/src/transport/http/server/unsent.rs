//! Bytes of a response that wait for their reader, and count against the server's memory meanwhile.

use std::{
    mem,
    sync::{Arc, Mutex},
};

use bytes::Bytes;

use super::{SMALL_BODY, sender::Socket};
use crate::{
    base::{CancelOnDrop, Cancellation, Error, Permit, Reason, Tenant, lock},
    call::Endpoint,
};

const PIECE: usize = 64 << 10;

pub(super) enum Unsent {
    Whole(Bytes),
    Pieces(Box<Pieces>),
}

/// For a connection that we cannot close. Its server gets copies of one piece at a time, so that we
/// can free the rest if that has to give way.
pub(super) struct Pieces {
    /// `None` once it has given way.
    rest: Arc<Mutex<Option<Bytes>>>,
    left: usize,
    _memory: Permit,
    _stop_watching: CancelOnDrop,
}

/// Bytes that count until the last of them has been written.
struct Counted {
    bytes: Bytes,
    _memory: Permit,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Unsent {
    /// Counts `bytes` against a tenant's share. If they have to give way, the response is cut short.
    pub(super) fn counted(
        bytes: Bytes,
        endpoint: &Endpoint,
        tenant: &Tenant,
        socket: &Socket,
    ) -> Result<Self, Error> {
        // Only what we receive has a size limit, so a response that is larger must still find room.
        let amount = bytes.len().min(endpoint.limits.message_size);
        let take = |holder| endpoint.memory.take(tenant, amount, holder);
        match &socket.usage {
            Some(usage) if bytes.len() > SMALL_BODY => {
                let _memory = take(&usage.closing)?;
                Ok(Self::Whole(Bytes::from_owner(Counted { bytes, _memory })))
            }
            None if bytes.len() > PIECE => {
                let (holder, left) = (Cancellation::new(), bytes.len());
                let (_memory, rest) = (take(&holder)?, Arc::new(Mutex::new(Some(bytes))));
                let (_stop_watching, watched) = (holder.on_drop(Reason::Cancelled), rest.clone());
                tokio::spawn(async move {
                    holder.cancelled().await;
                    lock(&watched).take();
                });
                Ok(Self::Pieces(Box::new(Pieces { rest, left, _memory, _stop_watching })))
            }
            _ => Ok(Self::Whole(bytes)),
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::Pieces(pieces) => pieces.left,
        }
    }

    /// The next bytes to write. `None` if they have had to give way.
    pub(super) fn take(&mut self) -> Option<Bytes> {
        let pieces = match self {
            Self::Whole(bytes) => return Some(mem::take(bytes)),
            Self::Pieces(pieces) => pieces,
        };
        let piece = lock(&pieces.rest).as_mut()?.split_to(pieces.left.min(PIECE));
        pieces.left -= piece.len();
        if pieces.left == 0 {
            *self = Self::Whole(Bytes::new());
        }
        Some(Bytes::copy_from_slice(&piece))
    }
}
