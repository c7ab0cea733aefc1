//! A server as a child process.

use std::{
    ffi::OsStr,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{ChildStderr, Command},
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::{io::InspectReader, task::AbortOnDropHandle};

#[cfg(unix)]
use super::terminal::{Prompts, Terminal};
use super::{
    bytes,
    pipe::{self, Growing},
};
use crate::{base::Error, call::Origin, engine::Connection};

/// A longer line of standard error is given in pieces.
const LONGEST_LINE: u64 = 64 << 10;

type OnLine = Arc<dyn Fn(&str) + Send + Sync>;

/// A command that can be started more than once.
pub(super) struct ChildCommand {
    command: CommandWrap,
    on_stderr: OnLine,
    #[cfg(unix)]
    terminal: Option<Terminal>,
}

impl ChildCommand {
    pub(super) fn new(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut command = CommandWrap::from(command);
        command.wrap(KillOnDrop);
        // Launchers such as `npx` do not pass signals on, so the whole tree must be reachable.
        #[cfg(unix)]
        let terminal = Terminal::open();
        #[cfg(unix)]
        match terminal {
            Some(_) => command.wrap(process_wrap::tokio::ProcessGroup::leader()),
            // A new session has no terminal, so a prompt that nobody could answer fails at once.
            None => command.wrap(process_wrap::tokio::ProcessSession),
        };
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        Self {
            command,
            on_stderr: Arc::new(|line| tracing::info!(?line, "the server's stderr")),
            #[cfg(unix)]
            terminal,
        }
    }

    pub(super) fn on_stderr(mut self, on_line: OnLine) -> Self {
        self.command.command_mut().stderr(Stdio::piped());
        self.on_stderr = on_line;
        self
    }

    /// Starts the child. The future serves the connection, and then stops the child.
    pub(super) fn spawn(
        &mut self,
        connection: Arc<Connection>,
    ) -> Result<impl Future<Output = Option<ExitStatus>> + use<>, Error> {
        let mut child = self.command.spawn().map_err(|cause| {
            let command = self.command.command().as_std();
            let program = command.get_program();
            // The system gives the same error for a missing folder as for a missing program.
            Error::transport(match command.get_current_dir().filter(|folder| !folder.is_dir()) {
                Some(folder) => {
                    format!("could not start {program:?}: there is no folder {folder:?}")
                }
                None => format!("could not start {program:?}: {cause}"),
            })
        })?;
        let stdin = Growing::new(child.stdin().take().expect("it is piped"), pipe::grow);
        let stdout = Growing::new(child.stdout().take().expect("it is piped"), pipe::grow);
        let stderr = child.stderr().take().map(|stderr| {
            AbortOnDropHandle::new(tokio::spawn(read_lines(stderr, self.on_stderr.clone())))
        });
        let output = Arc::new(Notify::new());
        let mut tree = ProcessTree {
            #[cfg(unix)]
            _watchdog: child.id().and_then(watchdog),
            #[cfg(unix)]
            prompts: (self.terminal.clone())
                .and_then(|terminal| Prompts::new(terminal, child.id()?, output.clone())),
            child,
        };
        let mut stdout = InspectReader::new(stdout, move |bytes: &[u8]| {
            if !bytes.is_empty() {
                output.notify_waiters();
            }
        });

        Ok(async move {
            let grace = connection.endpoint.limits.shutdown_grace;
            // Something that the child started may keep its output open after it has exited.
            let exited = async {
                tree.wait().await;
                sleep(grace).await;
            };
            tokio::select! {
                _ = bytes::run(connection, &mut stdout, stdin, Origin::default()) => {}
                () = exited => {}
            }
            // Its output is still read, or a write would kill it with a broken pipe.
            let discard = async {
                let _ = tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await;
                std::future::pending().await
            };
            let status = tokio::select! {
                status = tree.stop(grace) => status,
                status = discard => status,
            };
            drop(tree);
            // The last lines often say why it exited.
            if let Some(stderr) = stderr {
                let _ = timeout(grace, stderr).await;
            }
            status
        })
    }
}

/// The command for `program`. Windows itself looks only for `.exe` files, and `npx` is `npx.cmd`.
pub(super) fn command(program: &OsStr) -> std::process::Command {
    #[cfg(windows)]
    if let Ok(path) = which::which(program) {
        return std::process::Command::new(path);
    }
    std::process::Command::new(program)
}

async fn read_lines(stderr: ChildStderr, on_line: OnLine) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while let Ok(1..) = (&mut stderr).take(LONGEST_LINE).read_until(b'\n', &mut line).await {
        on_line(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']));
        line.clear();
    }
}

/// The child and all that it starts. Dropping it kills them.
struct ProcessTree {
    child: Box<dyn ChildWrapper>,
    #[cfg(unix)]
    _watchdog: Option<tokio::process::Child>,
    #[cfg(unix)]
    prompts: Option<Prompts>,
}

impl ProcessTree {
    /// Waits for the child itself, and not for what it started.
    async fn wait(&mut self) -> Option<ExitStatus> {
        let exit = async { self.child.inner_mut().wait().await.ok() };
        #[cfg(unix)]
        if let Some(prompts) = &mut self.prompts {
            return prompts.serve_until(exit).await;
        }
        exit.await
    }

    /// Its input is closed already, which is how a server is asked to exit.
    async fn stop(&mut self, grace: Duration) -> Option<ExitStatus> {
        #[cfg(unix)]
        if timeout(grace, self.wait()).await.is_err() {
            let _ = self.child.signal(rustix::process::Signal::TERM.as_raw());
        }
        if timeout(grace, self.wait()).await.is_err() {
            let _ = self.child.start_kill();
        }
        self.wait().await
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let _ = self.child.start_kill();
    }
}

/// Starts a shell that ends the process group if this process dies without doing so, as it does on
/// SIGKILL. The shell learns of that from the end of its input. On Windows the job object does this.
///
/// Linux's parent-death signal would reach only the launcher, and not the server that it started.
#[cfg(unix)]
fn watchdog(group: u32) -> Option<tokio::process::Child> {
    const SCRIPT: &str = r#"read _; kill -s TERM -- "-$1" || exit; sleep 1; kill -s KILL -- "-$1""#;
    Command::new("/bin/sh")
        .args(["-c", SCRIPT, "mcp-watchdog", &group.to_string()])
        .env_clear()
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // Out of reach of a signal to our own group.
        .process_group(0)
        .kill_on_drop(true)
        .spawn()
        .inspect_err(|error| tracing::debug!(%error, "the child has no watchdog"))
        .ok()
}
