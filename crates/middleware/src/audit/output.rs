//! Writes whole lines, also across a full disk and a rotation.

use std::{
    collections::VecDeque,
    fs::{self, File, Metadata, OpenOptions},
    io::{self, ErrorKind, IsTerminal, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use super::line::Line;

/// How much waits in memory for the log to work again, before lines wait without their payloads.
/// No call starts meanwhile, so only the calls in flight have lines to add.
pub(super) const MAX_BACKLOG: usize = 4 << 20;

/// What becomes of a line that cannot be written now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfUnwritten {
    /// Its call is refused, so there is nothing to record.
    Drop,
    /// It tells of what has happened already.
    Keep,
}

pub(super) struct Unwritten {
    pub(super) cause: io::Error,
    /// The line will be written when the log works again.
    pub(super) is_owed: bool,
}

pub(super) enum Destination {
    File(LogFile),
    Other(Box<dyn Write + Send>),
}

pub(super) struct Output {
    destination: Destination,
    owed: VecDeque<String>,
    owed_bytes: usize,
    /// How much of the first owed line has been written.
    written: usize,
}

impl Output {
    pub(super) fn new(destination: Destination) -> Self {
        Self { destination, owed: VecDeque::new(), owed_bytes: 0, written: 0 }
    }

    pub(super) fn write(&mut self, mut line: Line, policy: IfUnwritten) -> Result<(), Unwritten> {
        let is_kept = policy == IfUnwritten::Keep;
        if !self.owed.is_empty()
            && let Err(cause) = self.write_owed()
        {
            if is_kept {
                if self.owed_bytes + line.len() > MAX_BACKLOG {
                    line.omit_payload();
                }
                self.owe(line);
            }
            return Err(Unwritten { cause, is_owed: is_kept });
        }
        self.owe(line);
        self.write_owed().map_err(|cause| {
            // A line that was begun is always finished, or the next would be glued to it.
            let is_owed = is_kept || self.written > 0 || self.owed.is_empty();
            if !is_owed {
                self.owed.clear();
                self.owed_bytes = 0;
            }
            Unwritten { cause, is_owed }
        })
    }

    fn owe(&mut self, line: Line) {
        let text = line.finish();
        self.owed_bytes += text.len();
        self.owed.push_back(text);
    }

    fn write_owed(&mut self) -> io::Result<()> {
        let writer: &mut dyn Write = match &mut self.destination {
            Destination::Other(writer) => writer,
            Destination::File(log) => {
                if log.follow_rotation()? {
                    self.written = 0;
                }
                &mut log.file
            }
        };
        while let Some(line) = self.owed.front() {
            match writer.write(&line.as_bytes()[self.written..]) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(count) => self.written += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // Another process may have made a pipe that it shares with us non-blocking.
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    std::thread::sleep(Duration::from_millis(5));
                }
                Err(error) => return Err(error),
            }
            if self.written == line.len() {
                self.owed_bytes -= line.len();
                self.written = 0;
                self.owed.pop_front();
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
