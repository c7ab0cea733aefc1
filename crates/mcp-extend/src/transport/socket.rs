//! Standard input and output where they are sockets, as they are under every host on Node.
//!
//! Tokio's own `stdin` and `stdout` hand each read and write to another thread, which makes a call
//! cost five times as much.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    pin::Pin,
    task::{Context, Poll, ready},
};

use rustix::net::{RecvFlags, SendFlags, SocketType, recv, send, sockopt::socket_type};
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf, unix::AsyncFd};

/// The most that is read at once, since the buffer has to be zeroed first.
const CHUNK: usize = 32 << 10;

/// Each call says that it will not wait. The socket's mode is left alone: a child process that
/// inherits it could change that back.
pub(super) struct Socket(AsyncFd<OwnedFd>);

/// Standard input and output, if both are stream sockets.
pub(super) fn stdio() -> Option<(Socket, Socket)> {
    Socket::new(io::stdin(), Interest::READABLE).zip(Socket::new(io::stdout(), Interest::WRITABLE))
}

impl Socket {
    #[allow(deprecated, reason = "the successor is unsafe, and an `OwnedFd` upholds its contract")]
    fn new(stream: impl AsFd, interest: Interest) -> Option<Self> {
        socket_type(&stream).ok().filter(|kind| *kind == SocketType::STREAM)?;
        AsyncFd::with_interest(stream.as_fd().try_clone_to_owned().ok()?, interest).ok().map(Self)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            let mut guard = ready!(self.0.poll_read_ready(cx))?;
            let space = buffer.initialize_unfilled_to(buffer.remaining().min(CHUNK));
            if let Ok(read) =
                guard.try_io(|socket| Ok(recv(socket, &mut *space, RecvFlags::DONTWAIT)?.0))
            {
                return Poll::Ready(read.map(|bytes| buffer.advance(bytes)));
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            let mut guard = ready!(self.0.poll_write_ready(cx))?;
            if let Ok(sent) = guard.try_io(|socket| Ok(send(socket, bytes, SendFlags::DONTWAIT)?)) {
                return Poll::Ready(sent);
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
