//! A line of JSON for each message: the stdio transport, and the control connection.

use futures_util::StreamExt;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

use super::{Inbox, Incoming, MESSAGE_BYTES, Outbox, Outgoing};

/// Serves the one control connection of a fixture.
pub(crate) async fn control(listener: TcpListener, outbox: Outbox, inbox: Inbox) {
    if let Ok((stream, _)) = listener.accept().await {
        let _ = stream.set_nodelay(true);
        relay(stream.into_split(), Incoming::event, outbox, inbox).await;
    }
}

/// Carries lines both ways. A broken pipe is not reported: the fixture's exit status says more.
pub(crate) async fn relay(
    (reader, mut writer): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    parse: fn(&[u8]) -> Incoming,
    mut outbox: Outbox,
    inbox: Inbox,
) {
    let read = async {
        let mut lines = FramedRead::new(reader, LinesCodec::new_with_max_length(MESSAGE_BYTES));
        while let Some(line) = lines.next().await {
            let incoming = match line {
                Ok(line) => parse(line.as_bytes()),
                Err(LinesCodecError::MaxLineLengthExceeded) => Incoming::Error(format!(
                    "the fixture wrote a line of more than {MESSAGE_BYTES} bytes"
                )),
                Err(LinesCodecError::Io(error))
                    if error.kind() == std::io::ErrorKind::InvalidData =>
                {
                    Incoming::Error("the fixture wrote a line that is not UTF-8".into())
                }
                Err(LinesCodecError::Io(_)) => return,
            };
            let _ = inbox.send(incoming).await;
        }
    };
    let write = async {
        while let Some(outgoing) = outbox.recv().await {
            if let Outgoing::Message { message, .. } = outgoing {
                let _ = writer.write_all(format!("{message}\n").as_bytes()).await;
            }
        }
    };
    tokio::join!(read, write);
}
