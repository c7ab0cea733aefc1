//! Reads responses, as one JSON object or as a stream of events, within the size limit.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use http::HeaderValue;
use sse_stream::{Sse, SseStream};

use crate::{
    base::{Error, Limits, task},
    protocol::frame::Frame,
};

pub(super) fn transport_error(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    Error::transport(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

fn too_large(limit: usize) -> Error {
    Error::invalid(format!("the server's message is larger than the limit of {limit} bytes"))
}

pub(super) async fn whole(
    mut response: reqwest::Response,
    limits: &Limits,
) -> Result<Vec<u8>, Error> {
    let (mut body, limit) = (Vec::new(), limits.message_size);
    if response.content_length().is_some_and(|length| length > limit as u64) {
        return Err(too_large(limit));
    }
    while let Some(chunk) = response.chunk().await.map_err(transport_error)? {
        if body.len() + chunk.len() > limit {
            return Err(too_large(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Where a stream left off, for taking it up again.
pub(super) struct Resume {
    pub(super) last_event: Option<HeaderValue>,
    pub(super) delay: Duration,
}

impl Default for Resume {
    fn default() -> Self {
        Self { last_event: None, delay: Duration::from_secs(1) }
    }
}

pub(super) struct Events {
    events: BoxStream<'static, Result<Sse, sse_stream::Error>>,
    /// Bytes that the parser was given before the latest chunk, since it last gave an event.
    unfinished: Arc<AtomicUsize>,
}

impl Events {
    pub(super) fn new(response: reqwest::Response, limits: &Limits) -> Self {
        let (unfinished, limit) = (Arc::new(AtomicUsize::new(0)), limits.message_size);
        let counted = unfinished.clone();
        // The parser has no limit of its own. The slack is for field names and the rest of a chunk.
        let chunks =
            response.bytes_stream().map_err(transport_error).map(move |chunk| match chunk {
                Ok(chunk) if counted.fetch_add(chunk.len(), Ordering::Relaxed) > limit + 1024 => {
                    Err(too_large(limit))
                }
                Ok(chunk)
                    if chunk.len() < 64
                        && chunk.starts_with(b":")
                        && chunk.ends_with(b"\n")
                        && !chunk.windows(4).any(|name| name == b"data") =>
                {
                    counted.fetch_sub(chunk.len(), Ordering::Relaxed);
                    Ok(chunk)
                }
                chunk => chunk,
            });
        Self { events: SseStream::from_bytes_stream(chunks).boxed(), unfinished }
    }

    /// The next message and its size, or `None` at the stream's end.
    pub(super) async fn next(
        &mut self,
        resume: &mut Resume,
        limits: &Limits,
    ) -> Result<Option<(Frame, usize)>, Error> {
        while let Some(event) = self.events.try_next().await.map_err(stream_error)? {
            self.unfinished.store(0, Ordering::Relaxed);
            resume.last_event =
                event.id.and_then(|id| id.try_into().ok()).or(resume.last_event.take());
            resume.delay = event.retry.map_or(resume.delay, Duration::from_millis);
            let is_message = event.event.is_none_or(|name| name.is_empty() || name == "message");
            match event.data.filter(|data| is_message && !data.trim().is_empty()) {
                Some(data) if data.len() > limits.message_size => {
                    return Err(too_large(limits.message_size));
                }
                Some(data) => {
                    return Ok(Some((Frame::parse(data.as_bytes(), limits.nesting), data.len())));
                }
                None => {}
            }
        }
        Ok(None)
    }

    /// Reads to the end, so that the connection can be used again.
    pub(super) fn finish(mut self, limits: &Limits) {
        let rest = async move { while let Some(Ok(_)) = self.events.next().await {} };
        let rest = tokio::time::timeout(limits.stall_timeout, rest);
        task::start_now(async { drop(rest.await) });
    }
}

fn stream_error(error: sse_stream::Error) -> Error {
    match error {
        sse_stream::Error::Body(cause) => {
            cause.downcast().map_or_else(Error::transport, |ours: Box<Error>| *ours)
        }
        other => Error::invalid(other),
    }
}
