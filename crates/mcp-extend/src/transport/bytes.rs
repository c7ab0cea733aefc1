//! One message on each line of a byte stream.

use std::{
    future::poll_fn,
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::Poll,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    task::coop::unconstrained,
};

use crate::{
    base::Reason,
    call::{Channel, Origin, Outbox},
    engine::Connection,
    protocol::{
        Side,
        envelope_scanner::EnvelopeScanner,
        frame::{Frame, too_large},
        misprint::Misprints,
    },
};

/// How much is read or written at once.
const CHUNK: usize = 64 << 10;
/// A buffer that one message grew past this is given back.
const RETAINED: usize = 4 << 20;

/// Reads and writes in one task, so that a quick answer costs no wake-up of another thread.
pub(super) async fn run(
    connection: Arc<Connection>,
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    origin: Origin,
) -> io::Result<()> {
    let _closer = Closer(&connection);
    let endpoint = &connection.endpoint;
    let (mut read_outcome, has_written) = (Ok(()), AtomicBool::new(false));
    let reading = async {
        let reason = tokio::select! {
            biased;
            outcome = read(&connection, reader, &origin) => {
                read_outcome = outcome;
                Reason::Disconnected
            }
            reason = endpoint.lifecycle.halted.cancelled() => reason,
            reason = connection.state.closed.cancelled() => reason,
        };
        let grace = endpoint.limits.shutdown_grace;
        let last_stage = tokio::time::sleep(grace);
        // A server that is gone has no use for a client's answers.
        connection.drain(reason, endpoint.side == Side::Server).await;
        if reason == Reason::Shutdown {
            return last_stage.await;
        }
        // The writer ends once it has flushed. Answers are written for as long as they are read.
        let waits_for_reader = endpoint.side == Side::Server && reason == Reason::Disconnected;
        loop {
            tokio::time::sleep(grace).await;
            if !(waits_for_reader && has_written.swap(false, Ordering::Relaxed)) {
                break;
            }
        }
    };
    let outbox = connection.outbox().expect("a byte stream has an outbox");
    let write_outcome = {
        // The writer has no budget, or a reader under a flood would use it up and starve it.
        let (mut reading, mut writing) =
            (pin!(reading), pin!(unconstrained(write(outbox, writer, &has_written))));
        poll_fn(|cx| {
            // The writer comes next anyway, so what the reader answers need not wake this task.
            outbox.forget_reader();
            if reading.as_mut().poll(cx).is_ready() {
                let cause = "the peer stopped reading before all was written";
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, cause)));
            }
            writing.as_mut().poll(cx)
        })
        .await
    };
    read_outcome.and(write_outcome).or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe
        | io::ErrorKind::ConnectionReset
        | io::ErrorKind::NotConnected => Ok(()),
        _ => Err(error),
    })
}

struct Closer<'a>(&'a Connection);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.close(Reason::Disconnected);
    }
}

async fn write(
    outbox: &Outbox,
    mut writer: impl AsyncWrite + Unpin,
    has_written: &AtomicBool,
) -> io::Result<()> {
    let (mut batch, mut batches) = (Vec::new(), 0_u8);
    while poll_fn(|cx| outbox.poll_take(cx, &mut batch)).await {
        for chunk in batch.chunks(CHUNK) {
            writer.write_all(chunk).await?;
            has_written.store(true, Ordering::Relaxed);
        }
        writer.flush().await?;
        batch.clear();
        batch.shrink_to(RETAINED);
        // A producer on another thread may never let the outbox run empty, and the reader needs its turn.
        batches = batches.wrapping_add(1);
        if batches.is_multiple_of(64) {
            tokio::task::yield_now().await;
        }
    }
    writer.shutdown().await
}

async fn read(
    connection: &Arc<Connection>,
    mut reader: impl AsyncRead + Unpin,
    origin: &Origin,
) -> io::Result<()> {
    let limits = &connection.endpoint.limits;
    let mut lines = Lines::new(limits.message_size, limits.nesting);
    let mut misprints = Misprints::default();
    loop {
        let has_ended = reader.read_buf(lines.space()).await? == 0;
        if has_ended {
            // The last line of a file need not have an end.
            lines.space().push(b'\n');
        }
        while let Some((frame, line)) = lines.next() {
            if let (Frame::Refused(None, _), Side::Client) = (&frame, connection.endpoint.side) {
                connection.take_stray_line(line, &mut misprints);
            }
            // A client that does not read its answers gets no further.
            let is_owed_an_answer = matches!(
                frame,
                Frame::Request(..) | Frame::Batch(_) | Frame::Refused(..) | Frame::Empty(_)
            );
            if let (true, Side::Server, Some(outbox)) =
                (is_owed_an_answer, connection.endpoint.side, connection.outbox())
            {
                outbox.room().await;
            }
            connection.serve(connection.source(origin.clone()), frame, line.len()).await;
            tokio::task::coop::consume_budget().await;
        }
        if has_ended {
            return Ok(());
        }
    }
}

/// Splits bytes into messages, holding no more of a line than the limit.
struct Lines {
    buffer: Vec<u8>,
    /// Where the current line starts, and how far it is known to have no end.
    start: usize,
    searched: usize,
    state: State,
    limit: usize,
    nesting: usize,
}

enum State {
    Reading,
    /// The line is too long, and we have yet to learn who is owed the error.
    Scanning(EnvelopeScanner),
    /// The line is too long, and has been refused.
    Skipping,
}

impl Lines {
    fn new(limit: usize, nesting: usize) -> Self {
        Self { buffer: Vec::new(), start: 0, searched: 0, state: State::Reading, limit, nesting }
    }

    /// The buffer, with room to append to.
    fn space(&mut self) -> &mut Vec<u8> {
        self.buffer.drain(..self.start);
        self.searched -= self.start;
        self.start = 0;
        if self.buffer.is_empty() {
            self.buffer.shrink_to(RETAINED);
        }
        let (length, room) = (self.buffer.len(), self.buffer.capacity() - self.buffer.len());
        // Doubling would take a large message past the size of block that the allocator reuses.
        if length > RETAINED && room < CHUNK {
            self.buffer.reserve_exact(length / 2);
        }
        self.buffer.reserve(CHUNK);
        &mut self.buffer
    }

    /// The next message and its line, which is empty if it was too long to keep.
    fn next(&mut self) -> Option<(Frame, &[u8])> {
        while self.searched < self.buffer.len() {
            let end = memchr::memchr(b'\n', &self.buffer[self.searched..])
                .map(|offset| self.searched + offset);
            let line = &self.buffer[self.start..end.unwrap_or(self.buffer.len())];
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            self.searched = end.map_or(self.buffer.len(), |end| end + 1);

            let mut scanner = match std::mem::replace(&mut self.state, State::Reading) {
                State::Reading if line.len() > self.limit => Some(EnvelopeScanner::default()),
                State::Reading if end.is_none() => return None,
                State::Reading if line.trim_ascii().is_empty() => None,
                State::Reading => {
                    self.start = self.searched;
                    return Some((Frame::parse(line, self.nesting), line));
                }
                State::Scanning(scanner) => Some(scanner),
                State::Skipping => None,
            };
            self.start = self.searched;
            scanner.iter_mut().for_each(|scanner| scanner.feed(line));
            let decided = scanner.take_if(|scanner| end.is_some() || scanner.is_decided());
            if end.is_none() {
                self.state = scanner.map_or(State::Skipping, State::Scanning);
            }
            if let Some(scanner) = decided {
                return Some((scanner.refuse(too_large(self.limit)), &[]));
            }
        }
        None
    }
}
