//! A stream and a sink of whole messages, as the byte stream of lines that a connection runs on.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::{Sink, Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::io::StreamReader;

use crate::base::BoxError;

pub(super) fn reader<E: Into<BoxError>>(
    messages: impl Stream<Item = Result<String, E>>,
) -> impl AsyncRead + Unpin {
    StreamReader::new(Box::pin(messages.map(|message| {
        // In JSON a line break is only ever spacing.
        let line = message.map_err(io::Error::other)?.replace('\n', " ") + "\n";
        Ok::<_, io::Error>(Bytes::from(line))
    })))
}

pub(super) fn writer(sink: impl Sink<String, Error: Into<BoxError>>) -> impl AsyncWrite + Unpin {
    LineSink { sink: Box::pin(sink), line: Vec::new() }
}

/// Sends each line that is written to it as one message.
struct LineSink<S> {
    sink: Pin<Box<S>>,
    line: Vec<u8>,
}

impl<S: Sink<String, Error: Into<BoxError>>> AsyncWrite for LineSink<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Some(end) = memchr::memchr(b'\n', bytes) else {
            self.line.extend_from_slice(bytes);
            return Poll::Ready(Ok(bytes.len()));
        };
        ready!(self.sink.as_mut().poll_ready(cx)).map_err(io::Error::other)?;
        self.line.extend_from_slice(&bytes[..end]);
        let message =
            String::from_utf8(std::mem::take(&mut self.line)).map_err(io::Error::other)?;
        self.sink.as_mut().start_send(message).map_err(io::Error::other)?;
        Poll::Ready(Ok(end + 1))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.sink.as_mut().poll_flush(cx).map_err(io::Error::other)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.sink.as_mut().poll_close(cx).map_err(io::Error::other)
    }
}
