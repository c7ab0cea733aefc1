//! All output passes here, so that a server's text cannot steer the terminal.

use std::{
    fmt::{Display, Write as _},
    io::{self, BufRead, BufReader, Read, Write},
    process::Stdio,
    sync::LazyLock,
    time::Duration,
};

use anyhow::Context;
use tokio_util::task::TaskTracker;
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

/// The most of a child's standard error that is held while waiting for the end of a line.
const LONGEST_LINE: u64 = 64 << 10;

/// The threads that copy children's standard error.
static COPIERS: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// Spells control codes and changes of direction as JSON does, so JSON keeps its meaning.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let is_reordering = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if is_reordering || character.is_control() && !matches!(character, '\n' | '\t') {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Puts JSON or a server's text on one line, so that it cannot pass for a line of ours.
pub(crate) fn one_line(text: impl Display) -> String {
    text.to_string().replace(['\n', '\r', '\t'], " ")
}

/// Writes to standard output. A reader that has had enough is no error.
pub(crate) fn print(text: impl AsRef<str>) -> anyhow::Result<()> {
    match io::stdout().write_all(escape(text.as_ref()).as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write the output"),
    }
}

pub(crate) fn eprint(text: impl AsRef<str>) {
    let _ = io::stderr().write_all(escape(text.as_ref()).as_bytes());
}

/// Standard error, escaped.
pub(crate) struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        eprint(String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn install_logger() {
    // Not RUST_LOG, which a child inherits and may be meant for it.
    let filter = EnvFilter::builder().with_env_var("MCP_EXTEND_LOG");
    let filter = filter.with_default_directive(LevelFilter::WARN.into()).from_env_lossy();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false)
        .with_writer(|| Stderr)
        .init();
}

/// A standard error for a child, which is copied to ours.
pub(crate) fn child_stderr() -> io::Result<Stdio> {
    let ((reader, writer), copier) = (io::pipe()?, COPIERS.token());
    std::thread::Builder::new().spawn(move || {
        let (mut reader, mut line) = (BufReader::new(reader), Vec::new());
        while let Ok(1..) = reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
            eprint(String::from_utf8_lossy(&line));
            line.clear();
        }
        drop(copier);
    })?;
    Ok(writer.into())
}

/// Waits briefly for what children wrote as they ended, which often says why.
pub(crate) async fn last_words() {
    COPIERS.close();
    let _ = tokio::time::timeout(Duration::from_millis(500), COPIERS.wait()).await;
}
