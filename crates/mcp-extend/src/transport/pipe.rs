//! Pipes that grow for large messages.
//!
//! A Linux pipe holds 64 KiB, so the two processes wake each other sixteen times for each MiB. A
//! pipe grows only once it has been full, because all of a user's pipes share one allowance.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const DEFAULT_SIZE: usize = 64 << 10;

/// One end of a pipe.
pub(super) struct Growing<T> {
    end: T,
    grow: Option<fn(&T)>,
}

impl<T> Growing<T> {
    /// `grow` is to call [`grow`] with the pipe behind `end`.
    pub(super) fn new(end: T, grow: fn(&T)) -> Self {
        Self { end, grow: Some(grow) }
    }

    fn note_transfer(&mut self, bytes: usize) {
        if let Some(grow) = self.grow.take_if(|_| bytes == DEFAULT_SIZE) {
            grow(&self.end);
        }
    }
}

/// A pipe that cannot grow works as before, and so does a stream that is no pipe.
#[cfg(target_os = "linux")]
pub(super) fn grow(pipe: &impl std::os::fd::AsFd) {
    if rustix::pipe::fcntl_getpipe_size(pipe) == Ok(DEFAULT_SIZE) {
        let _ = rustix::pipe::fcntl_setpipe_size(pipe, 8 * DEFAULT_SIZE);
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn grow<T>(_: &T) {}

impl<T: AsyncRead + Unpin> AsyncRead for Growing<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.end).poll_read(cx, buffer))?;
        self.note_transfer(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Growing<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.end).poll_write(cx, bytes))?;
        self.note_transfer(written);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.end).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.end).poll_shutdown(cx)
    }
}
