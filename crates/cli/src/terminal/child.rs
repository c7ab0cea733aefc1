//! Copies a child's standard error to ours.

use std::{
    io::{self, BufRead, BufReader, Read},
    process::Stdio,
    sync::{LazyLock, mpsc},
    thread,
    time::{Duration, Instant},
};

use tokio_util::task::TaskTracker;

use super::{log, queue::Source};

/// A longer line is left out, since a secret could lie across the place where it was cut.
const LONGEST_LINE: usize = 1 << 20;

/// Lines that follow each other this closely are redacted together, as a secret may span them.
const GAP: Duration = Duration::from_millis(25);
const LONGEST_WAIT: Duration = Duration::from_millis(250);

static COPIERS: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// A standard error for a child.
pub(crate) fn child_stderr() -> io::Result<Stdio> {
    let ((reader, writer), copier) = (io::pipe()?, COPIERS.token());
    let (sender, lines) = mpsc::sync_channel(8);
    thread::Builder::new().spawn(move || {
        let mut reader = BufReader::new(reader);
        while let Ok(Some(line)) = read_line(&mut reader)
            && sender.send(line).is_ok()
        {}
    })?;
    thread::Builder::new().spawn(move || {
        while let Ok(mut burst) = lines.recv() {
            let started = Instant::now();
            while burst.len() < LONGEST_LINE
                && started.elapsed() < LONGEST_WAIT
                && let Ok(line) = lines.recv_timeout(GAP)
            {
                burst.extend(line);
            }
            log::write(&String::from_utf8_lossy(&burst), Source::Child);
        }
        drop(copier);
    })?;
    Ok(writer.into())
}

fn read_line(reader: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    reader.by_ref().take(LONGEST_LINE as u64).read_until(b'\n', &mut line)?;
    if line.len() == LONGEST_LINE && !line.ends_with(b"\n") {
        let len = LONGEST_LINE + reader.skip_until(b'\n')?;
        line = format!("(a line of {len} bytes was left out)\n").into_bytes();
    }
    Ok((!line.is_empty()).then_some(line))
}

/// Waits briefly for what children wrote as they ended, which often says why.
pub(crate) async fn last_words() {
    COPIERS.close();
    let _ = tokio::time::timeout(Duration::from_millis(500), COPIERS.wait()).await;
}
