//! Standard error: our own messages, and those of children.

use std::{
    borrow::Cow,
    io::{self, Write},
    sync::{OnceLock, PoisonError, RwLock},
};

use mcp_extend_middleware::redact::Redactor;
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

use super::{
    escape,
    queue::{Queue, Source},
};

/// What a proxy's configuration asks of the log.
#[derive(Default)]
pub(crate) struct LogPolicy {
    pub(crate) redactor: Option<Redactor>,
    /// The audit log goes here too, so no other text may pass for one of its lines.
    pub(crate) has_audit: bool,
}

static SERVING: OnceLock<(RwLock<LogPolicy>, Queue)> = OnceLock::new();

pub(crate) fn install_logger() {
    // Not RUST_LOG, which a child inherits and may be meant for it.
    let filter = EnvFilter::builder().with_env_var("MCP_EXTEND_LOG");
    let filter = filter.with_default_directive(LevelFilter::WARN.into()).from_env_lossy();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false)
        .with_writer(|| Events)
        .init();
}

/// From now on `policy` holds, and writing never waits for a host that does not read.
pub(crate) fn start_serving(policy: LogPolicy) -> io::Result<()> {
    let _ = SERVING.set((policy.into(), Queue::start()?));
    Ok(())
}

/// Replaces the policy of [`start_serving`].
pub(crate) fn set_log_policy(policy: LogPolicy) {
    if let Some((current, _)) = SERVING.get() {
        *current.write().unwrap_or_else(PoisonError::into_inner) = policy;
    }
}

/// Writes whole lines of our own.
pub(crate) fn eprint(text: impl AsRef<str>) {
    write(text.as_ref(), Source::Own);
}

/// Waits briefly for all to be written.
pub(crate) fn flush() {
    if let Some((_, queue)) = SERVING.get() {
        queue.flush();
    }
}

pub(super) fn write(text: &str, source: Source) {
    let Some((policy, queue)) = SERVING.get() else {
        let _ = io::stderr().write_all(escape(text).as_bytes());
        return;
    };
    let policy = policy.read().unwrap_or_else(PoisonError::into_inner);
    let text = policy.redactor.as_ref().map_or(Cow::Borrowed(text), |rules| rules.text(text));
    let mut lines = String::with_capacity(text.len());
    for (index, line) in escape(&text).lines().enumerate() {
        let prefix = match source {
            Source::Child if policy.has_audit => "[child] ",
            // Only the first line is sure to start with our own words.
            Source::Own if policy.has_audit && index > 0 => "| ",
            _ => "",
        };
        lines.extend([prefix, line, "\n"]);
    }
    queue.push(lines, source);
}

/// Takes one event of `tracing` with each write.
struct Events;

impl Write for Events {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        eprint(String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
