//! The signals that ask the command to end.

use std::io;

use anyhow::{Context, bail};

/// Children have their own process groups, so a signal does not reach them. Dropping `work` ends them.
pub(crate) async fn unless_interrupted<T>(
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let interrupted = interrupted(true).context("cannot listen for signals")?;
    tokio::select! {
        () = interrupted => bail!("interrupted"),
        outcome = work => outcome,
    }
}

/// Listens from now on, and ends with the first signal.
#[cfg(unix)]
pub(crate) fn interrupted(ends_on_hangup: bool) -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv(), if ends_on_hangup => {}
        }
    })
}

#[cfg(windows)]
pub(crate) fn interrupted(_: bool) -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { drop(interrupt.recv().await) })
}

/// Each SIGHUP from now on. Windows has none.
pub(crate) struct Hangups(#[cfg(unix)] tokio::signal::unix::Signal);

impl Hangups {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(
            #[cfg(unix)]
            tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?,
        ))
    }

    pub(crate) async fn next(&mut self) {
        #[cfg(unix)]
        if self.0.recv().await.is_some() {
            return;
        }
        std::future::pending().await
    }
}
