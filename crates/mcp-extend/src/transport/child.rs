//! A server as a child process.

use std::{
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};

use super::bytes;
use crate::{base::Error, call::Origin, engine::Connection};

/// Starts the child. The future serves the connection, and then sees the child off.
pub(super) fn spawn(
    command: &mut Command,
    connection: Arc<Connection>,
) -> Result<impl Future<Output = Option<ExitStatus>> + use<>, Error> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    // Launchers such as `npx` do not pass signals on to the server that they start.
    #[cfg(unix)]
    command.process_group(0);
    let program = command.as_std().get_program().to_owned();
    let mut child = command
        .spawn()
        .map_err(|cause| Error::transport(format!("could not start {program:?}: {cause}")))?;
    let (stdin, mut stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let mut process = Process { id: child.id(), child };

    Ok(async move {
        let grace = connection.endpoint.limits.shutdown_grace;
        // Something that the child started may keep its output open after it has gone.
        let gone = async {
            let _ = process.child.wait().await;
            sleep(grace).await;
        };
        tokio::select! {
            _ = bytes::run(connection, &mut stdout, stdin, Origin::default()) => {}
            () = gone => {}
        }
        // Its last words are read, or writing them would kill it with a broken pipe.
        let discard = async {
            let _ = tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await;
            std::future::pending().await
        };
        tokio::select! {
            status = process.stop(grace) => status,
            status = discard => status,
        }
    })
}

struct Process {
    child: Child,
    #[cfg_attr(not(unix), expect(dead_code))]
    id: Option<u32>,
}

impl Process {
    /// Its input is closed already, which is how a server is asked to exit.
    async fn stop(&mut self, grace: Duration) -> Option<ExitStatus> {
        #[cfg(unix)]
        if timeout(grace, self.child.wait()).await.is_err() {
            self.signal(rustix::process::Signal::TERM);
        }
        if timeout(grace, self.child.wait()).await.is_err() {
            let _ = self.child.start_kill();
        }
        self.child.wait().await.ok()
    }

    #[cfg(unix)]
    fn signal(&self, signal: rustix::process::Signal) {
        if let Some(group) =
            self.id.and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?))
        {
            let _ = rustix::process::kill_process_group(group, signal);
        }
    }
}

#[cfg(unix)]
impl Drop for Process {
    fn drop(&mut self) {
        self.signal(rustix::process::Signal::KILL);
    }
}
