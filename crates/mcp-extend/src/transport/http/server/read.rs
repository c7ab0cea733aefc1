//! Reads a request's body, within the limits on size, time and memory.

use std::pin::Pin;

use bytes::{Buf, BufMut};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::{Rejection, SMALL_BODY, SendBody, Shared, sender::Sender};
use crate::{
    base::{Cancellation, Permit},
    protocol::frame::too_large,
};

/// The body, and its part of the server's memory budget.
pub(super) async fn body(
    shared: &Shared,
    body: impl SendBody,
    sender: &Sender,
) -> Result<(Vec<u8>, Vec<Permit>), Rejection> {
    let mut body = Box::pin(body);
    let Ok(collected) = timeout(shared.read_timeout, collect(shared, body.as_mut(), sender)).await
    else {
        let message = "The body took too long to arrive";
        return Err(Rejection::invalid(StatusCode::REQUEST_TIMEOUT, message));
    };
    if collected.is_err() {
        // A client that is cut off while it writes may never read the refusal.
        let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
        tokio::spawn(timeout(shared.server.endpoint().limits.stall_timeout, discard));
    }
    collected
}

async fn collect(
    shared: &Shared,
    mut body: Pin<&mut impl SendBody>,
    sender: &Sender,
) -> Result<(Vec<u8>, Vec<Permit>), Rejection> {
    let mut buffer = Buffer { shared, sender, bytes: Vec::new(), memory: Vec::new(), holder: None };
    buffer.check_size(body.size_hint().lower().try_into().unwrap_or(usize::MAX))?;
    loop {
        let frame = match &buffer.holder {
            Some(holder) => holder
                .run(body.frame())
                .await
                .map_err(|reason| Rejection::new(StatusCode::SERVICE_UNAVAILABLE, reason.into()))?,
            None => body.frame().await,
        };
        let Some(frame) = frame else { return Ok((buffer.bytes, buffer.memory)) };
        let frame = frame.map_err(|cause| {
            let message = format!("The body could not be read: {}", cause.into());
            Rejection::invalid(StatusCode::BAD_REQUEST, message)
        })?;
        if let Ok(data) = frame.into_data() {
            buffer.reserve(data.remaining(), body.size_hint().upper())?;
            buffer.bytes.put(data);
        }
    }
}

/// Bytes whose capacity counts against a tenant's share of memory.
struct Buffer<'a> {
    shared: &'a Shared,
    sender: &'a Sender,
    bytes: Vec<u8>,
    memory: Vec<Permit>,
    /// Is cancelled if the memory has to go to another tenant.
    holder: Option<Cancellation>,
}

impl Buffer<'_> {
    fn check_size(&self, size: usize) -> Result<(), Rejection> {
        let limit = self.shared.server.endpoint().limits.message_size;
        if size > limit {
            return Err(Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, too_large(limit)));
        }
        Ok(())
    }

    /// Makes room for bytes that have `arrived`. It grows with those, and not with what a client
    /// says is `to_come`, which would cost that client nothing.
    fn reserve(&mut self, arrived: usize, to_come: Option<u64>) -> Result<(), Rejection> {
        let (endpoint, held) = (self.shared.server.endpoint(), self.bytes.capacity());
        let needed = self.bytes.len().saturating_add(arrived);
        self.check_size(needed)?;
        if needed <= held {
            return Ok(());
        }
        let most = to_come.map_or(usize::MAX, |rest| needed.saturating_add(rest as usize));
        let capacity = needed.max(held * 2).min(most).min(endpoint.limits.message_size);
        if capacity > SMALL_BODY {
            let holder = self.holder.get_or_insert_default();
            let permit =
                endpoint.memory.take(&self.sender.tenant(self.shared), capacity - held, holder);
            self.memory.push(permit.map_err(|error| Rejection::of_message(None, error))?);
        }
        self.bytes.reserve_exact(capacity - self.bytes.len());
        Ok(())
    }
}
