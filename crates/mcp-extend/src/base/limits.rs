use std::time::Duration;

/// Bounds on what a peer, or a slow consumer, can cost. Change them with
/// [`Builder::limits`](crate::Builder::limits).
///
/// `calls`, `streams` and `memory` are shared out by [`Caller`](crate::Caller). Among anonymous
/// callers they go by IP address, and at one address by session or connection. One caller may use all
/// of a limit while nobody else wants any. At the limit, the newest calls of whoever holds the most
/// are ended for those who hold less.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes in one received message: 64 MiB.
    pub message_size: usize,
    /// Bytes of all the messages in flight together: 256 MiB, and at least twice `message_size`.
    pub memory: usize,
    /// Levels of nesting in one received message: 128. At most 512.
    pub nesting: usize,
    /// Ordinary requests being handled at once: 10,000.
    pub calls: usize,
    /// Long-lived requests being handled at once: 20,000.
    pub streams: usize,
    /// Bytes that wait to be written to one stream before its producers wait too: 64 KiB.
    pub write_buffer: usize,
    /// Messages that wait for one listener, or for the consumer of one call: 1,024.
    pub stream_buffer: usize,
    /// Bytes of notifications that wait for their handlers before a connection stops reading: 16 MiB.
    pub notification_buffer: usize,
    /// How long a stuck consumer may hold up a shared connection: 5 s.
    pub stall_timeout: Duration,
    /// How long an ordinary request waits for the peer's answer: 60 s.
    pub request_timeout: Duration,
    /// How long a request waits for an answer that a person may have to give: 10 min.
    pub input_timeout: Duration,
    /// How long a client waits for `server/discover` before it tries the handshake: 10 s.
    pub probe_timeout: Duration,
    /// How long each stage of a shutdown may take: 5 s.
    pub shutdown_grace: Duration,
    /// Rounds of `input_required` in one call: 16.
    pub input_rounds: usize,
    /// Requests in one round of `input_required`: 256.
    pub input_requests: usize,
    /// How long a sealed request state is accepted: 15 min.
    pub state_lifetime: Duration,
    /// Entries on one page of a list that we serve: 1,000.
    pub page_size: usize,
    /// Pages that are followed to collect one list: 10,000.
    pub pages: usize,
    /// Resources that one handshake session, or one listen stream, subscribes to: 10,000.
    pub subscriptions: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_size: 64 << 20,
            memory: 256 << 20,
            nesting: 128,
            calls: 10_000,
            streams: 20_000,
            write_buffer: 64 << 10,
            stream_buffer: 1024,
            notification_buffer: 16 << 20,
            stall_timeout: Duration::from_secs(5),
            request_timeout: Duration::from_secs(60),
            input_timeout: Duration::from_secs(600),
            probe_timeout: Duration::from_secs(10),
            shutdown_grace: Duration::from_secs(5),
            input_rounds: 16,
            input_requests: 256,
            state_lifetime: Duration::from_secs(900),
            page_size: 1000,
            pages: 10_000,
            subscriptions: 10_000,
        }
    }
}

impl Limits {
    /// The first limit that nothing could work under.
    pub(crate) fn fault(&self) -> Option<String> {
        let ranges = [
            ("message_size", self.message_size, 1 << 31),
            ("nesting", self.nesting, super::payload::MAX_DEPTH),
            ("write_buffer", self.write_buffer, usize::MAX),
            ("stream_buffer", self.stream_buffer, 1 << 31),
            ("page_size", self.page_size, usize::MAX),
        ];
        let (name, value, most) =
            ranges.into_iter().find(|(_, value, most)| !(1..=*most).contains(value))?;
        Some(format!("the limit `{name}` is {value}; set it between 1 and {most}"))
    }
}
