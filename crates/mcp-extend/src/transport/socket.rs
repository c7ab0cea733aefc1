//! Standard input and output where they are sockets, as they are under every host on Node.
//!
//! Tokio's own `stdin` and `stdout` hand each read and write to another thread, which makes a call
//! cost five times as much. Here each system call says that it will not wait. The sockets' mode is
//! left alone, since a child process that inherits them could change it back.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    pin::Pin,
    task::{Context, Poll, ready},
};

use rustix::{
    io::Errno,
    net::{RecvFlags, SendFlags, SocketType, recv, send, sockopt::socket_type},
};
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf, unix::AsyncFd};

/// How much is read at once, at least and at most. The buffer has to be zeroed first, so it grows
/// only while reads fill it.
const SMALLEST_READ: usize = 8 << 10;
const LARGEST_READ: usize = 256 << 10;

pub(super) struct Reader {
    socket: AsyncFd<OwnedFd>,
    last_read: usize,
}

pub(super) struct Writer {
    socket: OwnedFd,
    /// It is watched only while it is full, or each read by the peer would wake this process.
    full: Option<AsyncFd<OwnedFd>>,
}

/// Standard input and output, if both are stream sockets.
pub(super) fn stdio() -> Option<(Reader, Writer)> {
    let (input, output) = (io::stdin(), io::stdout());
    let streams = [input.as_fd(), output.as_fd()];
    if streams.iter().any(|stream| socket_type(stream) != Ok(SocketType::STREAM)) {
        return None;
    }
    let writer = Writer { socket: output.as_fd().try_clone_to_owned().ok()?, full: None };
    Some((Reader { socket: watch(input, Interest::READABLE).ok()?, last_read: 0 }, writer))
}

#[allow(deprecated, reason = "the successor is unsafe, and an `OwnedFd` upholds its contract")]
fn watch(socket: impl AsFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    AsyncFd::with_interest(socket.as_fd().try_clone_to_owned()?, interest)
}

impl AsyncRead for Reader {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { socket, last_read } = self.get_mut();
        let size = (*last_read * 2).clamp(SMALLEST_READ, LARGEST_READ);
        loop {
            let mut guard = ready!(socket.poll_read_ready(cx))?;
            let space = buffer.initialize_unfilled_to(buffer.remaining().min(size));
            if let Ok(read) =
                guard.try_io(|socket| Ok(recv(socket, &mut *space, RecvFlags::DONTWAIT)?.0))
            {
                *last_read = read?;
                buffer.advance(*last_read);
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl AsyncWrite for Writer {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            match (send(&self.socket, bytes, SendFlags::DONTWAIT), &self.full) {
                (Err(Errno::AGAIN), Some(full)) => ready!(full.poll_write_ready(cx))?.clear_ready(),
                (Err(Errno::AGAIN), None) => {
                    self.full = Some(watch(&self.socket, Interest::WRITABLE)?)
                }
                (sent, _) => {
                    self.full = None;
                    return Poll::Ready(Ok(sent?));
                }
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
