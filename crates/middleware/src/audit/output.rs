//! Writes whole lines, also across a full disk and a rotation.

use std::{
    collections::VecDeque,
    fs::{self, File, Metadata, OpenOptions},
    io::{self, ErrorKind, IoSlice, IsTerminal, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::sync::oneshot;

use super::line::Line;

/// How much waits in memory for the log to work again, before lines wait without their payloads.
/// No call starts meanwhile, so only the calls in flight have lines to add.
pub(super) const MAX_BACKLOG: usize = 4 << 20;

const MOST_LINES_AT_ONCE: usize = 256;

/// What becomes of a line that cannot be written now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfUnwritten {
    /// Its call is refused, so there is nothing to record.
    Drop,
    /// It tells of what has happened already.
    Keep,
}

pub(super) struct Unwritten {
    pub(super) cause: Arc<io::Error>,
    /// The line will be written when the log works again.
    pub(super) is_owed: bool,
}

/// A finished line, and the way to tell how writing it has ended.
pub(super) struct Job {
    pub(super) line: Line,
    pub(super) policy: IfUnwritten,
    pub(super) done: oneshot::Sender<Result<(), Unwritten>>,
}

pub(super) enum Destination {
    File(LogFile),
    Other(Box<dyn Write + Send>),
}

pub(super) struct Output {
    destination: Destination,
    owed: VecDeque<Line>,
    owed_bytes: usize,
    /// How much of the first owed line has been written.
    written: usize,
}

impl Output {
    pub(super) fn new(destination: Destination) -> Self {
        Self { destination, owed: VecDeque::new(), owed_bytes: 0, written: 0 }
    }

    /// Writes the lines that are owed and then these, and tells each job how that has ended.
    pub(super) fn write(&mut self, jobs: Vec<Job>) {
        let mut waiting = Vec::with_capacity(jobs.len());
        for Job { line, policy, done } in jobs {
            self.owe(line);
            waiting.push((policy, done));
        }
        let failure = self.write_owed().err().map(Arc::new);
        let left = waiting.len().min(self.owed.len());
        let unwritten = waiting.split_off(waiting.len() - left);
        // The failure is that of a later line, unless it came as they were all flushed.
        let unflushed = failure.as_ref().filter(|_| left == 0);
        for (_, done) in waiting {
            let owed =
                |cause: &Arc<io::Error>| Err(Unwritten { cause: cause.clone(), is_owed: true });
            let _ = done.send(unflushed.map_or(Ok(()), owed));
        }
        let Some(cause) = failure else { return };
        let lines = self.owed.split_off(self.owed.len() - left);
        self.owed_bytes -= lines.iter().map(Line::len).sum::<usize>();
        for (line, (policy, done)) in lines.into_iter().zip(unwritten) {
            let is_owed = self.keep_for_later(line, policy);
            let _ = done.send(Err(Unwritten { cause: cause.clone(), is_owed }));
        }
    }

    /// Takes a line that has failed, and tells whether it is kept.
    fn keep_for_later(&mut self, mut line: Line, policy: IfUnwritten) -> bool {
        // A line that was begun is always finished, or the next would be glued to it.
        let is_begun = self.owed.is_empty() && self.written > 0;
        if policy == IfUnwritten::Drop && !is_begun {
            return false;
        }
        if !self.owed.is_empty() && self.owed_bytes + line.len() > MAX_BACKLOG {
            line.omit_payload();
        }
        self.owe(line);
        true
    }

    fn owe(&mut self, line: Line) {
        self.owed_bytes += line.len();
        self.owed.push_back(line);
    }

    fn write_owed(&mut self) -> io::Result<()> {
        // A pipe keeps only short writes apart from those of other processes.
        let (writer, lines_at_once): (&mut dyn Write, _) = match &mut self.destination {
            Destination::Other(writer) => (writer, 1),
            Destination::File(log) => {
                if log.follow_rotation()? {
                    self.written = 0;
                }
                (&mut log.file, if log.opened.is_file() { MOST_LINES_AT_ONCE } else { 1 })
            }
        };
        while !self.owed.is_empty() {
            let lines = self.owed.iter().take(lines_at_once);
            let mut slices: Vec<_> = lines.map(|line| IoSlice::new(line.as_bytes())).collect();
            slices[0].advance(self.written);
            match writer.write_vectored(&slices) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(count) => self.written += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // Another process may have made a pipe that it shares with us non-blocking.
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    std::thread::sleep(Duration::from_millis(5));
                }
                Err(error) => return Err(error),
            }
            while let Some(line) = self.owed.pop_front_if(|line| line.len() <= self.written) {
                self.owed_bytes -= line.len();
                self.written -= line.len();
            }
        }
        writer.flush()
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if !self.owed.is_empty() {
            let _ = self.write_owed();
        }
    }
}

/// The file that a path names at the time of each write.
pub(super) struct LogFile {
    path: PathBuf,
    file: File,
    opened: Metadata,
}

impl LogFile {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.create(true).append(true).open(path)?;
        let opened = file.metadata()?;
        // An earlier run may have ended in the middle of a line.
        if opened.is_file() && last_byte(path).is_ok_and(|byte| byte != b'\n') {
            file.write_all(b"\n")?;
        }
        Ok(Self { path: std::path::absolute(path)?, file, opened })
    }

    /// Whether a write may have to wait for a reader, as for a pipe or a terminal.
    pub(super) fn has_reader(&self) -> bool {
        // On Unix, a pipe or a socket cannot seek.
        let is_seekable = || cfg!(unix) && (&self.file).stream_position().is_ok();
        !self.opened.is_file() && (self.file.is_terminal() || !is_seekable())
    }

    /// Opens the path again if the file was renamed or removed. Tells whether it is new or emptied.
    fn follow_rotation(&mut self) -> io::Result<bool> {
        if !self.opened.is_file() {
            return Ok(false);
        }
        match fs::metadata(&self.path) {
            Ok(named) if identity(&named) == identity(&self.opened) => Ok(named.len() == 0),
            _ => {
                *self = Self::open(&self.path)?;
                Ok(true)
            }
        }
    }
}

fn last_byte(path: &Path) -> io::Result<u8> {
    let (mut file, mut byte) = (File::open(path)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut byte)?;
    Ok(byte[0])
}

#[cfg(unix)]
fn identity(file: &Metadata) -> impl Eq {
    use std::os::unix::fs::MetadataExt;
    (file.dev(), file.ino())
}

#[cfg(not(unix))]
fn identity(file: &Metadata) -> impl Eq {
    file.created().ok()
}
