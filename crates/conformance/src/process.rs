//! Child processes that never outlive their owner.

use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::failure::{Checked, Failure};

/// How much of a process's diagnostic output a failure quotes.
const TAIL_BYTES: usize = 4096;
/// How long to wait for the last output of a dead process. A child that left its group may keep the pipe open.
const OUTPUT_GRACE: Duration = Duration::from_secs(1);

/// A process at the head of its own process group. Dropping it kills the group.
pub(crate) struct Process {
    child: Child,
    group: Option<u32>,
    tail: Arc<Mutex<Vec<u8>>>,
    readers: JoinSet<()>,
}

impl Process {
    pub(crate) fn spawn(
        command: &[String],
        directory: &Path,
        env: &[(&str, String)],
    ) -> Checked<Self> {
        let failure =
            |cause: &dyn std::fmt::Display| Failure::new(format!("{command:?} to start"), cause);
        let (program, arguments) =
            command.split_first().ok_or_else(|| failure(&"the command is empty"))?;
        // Platforms disagree on whether a relative program is found from the child's directory.
        let program = if program.contains('/') { directory.join(program) } else { program.into() };
        let mut command = Command::new(program);
        command.args(arguments).current_dir(directory).envs(env.iter().cloned()).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        #[cfg(unix)]
        command.process_group(0);

        let mut child = command.spawn().map_err(|error| failure(&error))?;
        let stderr = child.stderr.take().expect("stderr is piped");
        let mut process =
            Self { group: child.id(), child, tail: Arc::default(), readers: JoinSet::new() };
        process.keep_tail(stderr);
        Ok(process)
    }

    /// Takes the process's standard output and input.
    pub(crate) fn stdio(&mut self) -> (ChildStdout, ChildStdin) {
        self.child
            .stdout
            .take()
            .zip(self.child.stdin.take())
            .expect("stdio is piped, and taken once")
    }

    /// Treats standard output as diagnostics, like standard error.
    pub(crate) fn log_stdout(&mut self) {
        let stdout = self.child.stdout.take().expect("stdout is piped, and taken once");
        self.keep_tail(stdout);
    }

    fn keep_tail(&mut self, mut output: impl AsyncRead + Unpin + Send + 'static) {
        let tail = self.tail.clone();
        self.readers.spawn(async move {
            let mut chunk = [0; TAIL_BYTES];
            while let Ok(length @ 1..) = output.read(&mut chunk).await {
                let mut tail = tail.lock().expect("no holder panics");
                tail.extend_from_slice(&chunk[..length]);
                let excess = tail.len().saturating_sub(TAIL_BYTES);
                tail.drain(..excess);
            }
        });
    }

    /// Takes the end of what the process has logged since the last call.
    pub(crate) fn take_output(&self) -> Vec<String> {
        let tail = std::mem::take(&mut *self.tail.lock().expect("no holder panics"));
        String::from_utf8_lossy(&tail).lines().map(|line| format!("output     {line}")).collect()
    }

    /// Waits for the process to end by itself.
    pub(crate) async fn exit(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Kills the process and its descendants, and collects the rest of their output.
    pub(crate) async fn stop(&mut self) {
        self.kill_group();
        let _ = self.child.kill().await;
        let _ = timeout(OUTPUT_GRACE, async { while self.readers.join_next().await.is_some() {} })
            .await;
    }

    /// Gives a command `limit` to run to its end, and requires that it succeeds.
    pub(crate) async fn succeed(mut self, command: &[String], limit: Duration) -> Checked {
        self.log_stdout();
        let exit = timeout(limit, self.exit()).await;
        self.stop().await;
        let observed = match exit {
            Ok(Ok(status)) if status.success() => return Ok(()),
            Ok(Ok(status)) => status.to_string(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("it was still running after {limit:?}"),
        };
        let expected = format!("{command:?} to succeed");
        Err(Failure { expected, observed, exchange: self.take_output() })
    }

    fn kill_group(&mut self) {
        let _group = self.group.take();
        #[cfg(unix)]
        if let Some(group) = _group.and_then(|id| rustix::process::Pid::from_raw(id.cast_signed()))
        {
            // This fails only if the group has already gone.
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill_group();
    }
}
