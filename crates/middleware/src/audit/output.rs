//! Writes whole lines, also across a full disk and a rotation.

use std::{
    collections::VecDeque,
    fs::{self, File, Metadata, OpenOptions},
    io::{self, ErrorKind, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    time::Duration,
};

/// How much waits in memory for the log to work again.
const MAX_OWED_BYTES: usize = 4 << 20;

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

    pub(super) fn write(&mut self, line: String, policy: IfUnwritten) -> Result<(), Unwritten> {
        self.owed_bytes += line.len();
        self.owed.push_back(line);
        self.write_owed().map_err(|cause| {
            // A line that was begun is always finished, or the next would be glued to it.
            let is_begun = self.owed.is_empty() || (self.owed.len() == 1 && self.written > 0);
            let is_kept = policy == IfUnwritten::Keep && self.owed_bytes <= MAX_OWED_BYTES;
            if !(is_begun || is_kept) {
                self.owed_bytes -= self.owed.pop_back().map_or(0, |line| line.len());
            }
            Unwritten { cause, is_owed: is_begun || is_kept }
        })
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
        if !self.owed.is_empty() && matches!(self.destination, Destination::File(_)) {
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

    /// Whether writing never waits for a reader, as it may for a pipe or a terminal.
    pub(super) fn is_regular(&self) -> bool {
        self.opened.is_file()
    }

    /// Opens the path again if the file was renamed or removed. Tells whether it is new or emptied.
    fn follow_rotation(&mut self) -> io::Result<bool> {
        match fs::metadata(&self.path) {
            _ if !self.is_regular() => Ok(false),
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
