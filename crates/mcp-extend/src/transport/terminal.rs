//! Lets a child prompt on our terminal, as `ssh` and `sudo` do.
//!
//! A child has a process group of its own, so the kernel stops it when it reads the terminal. We
//! then do what a shell's `fg` does. The terminal comes back when the child writes to its output,
//! which shows that the prompt is over, or when it exits.

use std::{fs::File, os::unix::process::ExitStatusExt, process::ExitStatus, sync::Arc};

use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::{
    process::{
        Pid, Signal, WaitId, WaitIdOptions, getpgrp, kill_current_process_group,
        kill_process_group, waitid,
    },
    termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr, tcsetpgrp},
};
use tokio::{
    signal::unix::{self, SignalKind},
    sync::{Mutex, MutexGuard, Notify},
};

/// Held while a child has the terminal, so that children prompt one after another.
static TURN: Mutex<()> = Mutex::const_new(());

/// This process's controlling terminal.
#[derive(Clone)]
pub(super) struct Terminal(Arc<File>);

impl Terminal {
    /// The terminal, if there is one on which a person could answer a prompt.
    pub(super) fn open() -> Option<Self> {
        let terminal = Self(Arc::new(File::open("/dev/tty").ok()?));
        let is_lent = TURN.try_lock().is_err();
        (is_lent || terminal.modes_if_free().is_some()).then_some(terminal)
    }

    /// It is free if we are in the foreground, and no full-screen program reads it key by key.
    /// The kernel would stop such a program, which is often our host, while a child has the terminal.
    fn modes_if_free(&self) -> Option<Termios> {
        let modes = tcgetattr(&self.0).ok()?;
        let is_in_foreground = tcgetpgrp(&self.0) == Ok(getpgrp());
        (is_in_foreground && modes.local_modes.contains(LocalModes::ICANON)).then_some(modes)
    }

    async fn lend(&self, group: Pid) -> Option<Loan> {
        let turn = TURN.lock().await;
        let modes = self.modes_if_free()?;
        tcsetpgrp(&self.0, group).ok()?;
        Some(Loan { terminal: self.clone(), modes, _turn: turn })
    }
}

/// A child is in the terminal's foreground until this is dropped.
struct Loan {
    terminal: Terminal,
    /// As they were before the loan.
    modes: Termios,
    _turn: MutexGuard<'static, ()>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        from_background(|| tcsetpgrp(&self.terminal.0, getpgrp()));
    }
}

/// The kernel stops a background process that changes the terminal, unless it blocks `SIGTTOU`.
fn from_background(change: impl FnOnce() -> rustix::io::Result<()>) {
    let blocked = SigSet::from(nix::sys::signal::SIGTTOU);
    if let Ok(before) = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK) {
        // It fails only if the terminal has hung up.
        let _ = change();
        let _ = before.thread_set_mask();
    }
}

/// Gives one child the terminal whenever it prompts.
pub(super) struct Prompts {
    terminal: Terminal,
    /// The child, which leads its process group.
    child: Pid,
    child_changed: unix::Signal,
    /// Is notified when the child writes to its output.
    output: Arc<Notify>,
    loan: Option<Loan>,
}

impl Prompts {
    pub(super) fn new(terminal: Terminal, child: u32, output: Arc<Notify>) -> Option<Self> {
        let child = Pid::from_raw(child.cast_signed())?;
        let child_changed = unix::signal(SignalKind::child()).ok()?;
        Some(Self { terminal, child, child_changed, output, loan: None })
    }

    /// Serves the child's prompts until `exit` gives its status.
    pub(super) async fn serve_until(
        &mut self,
        exit: impl Future<Output = Option<ExitStatus>>,
    ) -> Option<ExitStatus> {
        let status = tokio::select! {
            status = exit => status,
            never = self.serve() => never,
        };
        // Ctrl-C at the prompt reached only the child.
        if self.end_loan() && status.and_then(|it| it.signal()) == Some(Signal::INT.as_raw()) {
            let _ = kill_current_process_group(Signal::INT);
        }
        status
    }

    async fn serve(&mut self) -> ! {
        loop {
            match self.stop_signal() {
                Some(Signal::TTIN | Signal::TTOU) => self.let_prompt().await,
                // Ctrl-Z at the prompt reached only the child. It goes on when we do.
                Some(Signal::TSTP) if self.end_loan() => {
                    let _ = kill_current_process_group(Signal::TSTP);
                    self.signal(Signal::CONT);
                }
                _ => {}
            }
            tokio::select! {
                // Output is not announced again, so it goes first when both have come.
                biased;
                () = self.output.notified(), if self.loan.is_some() => self.loan = None,
                Some(()) = self.child_changed.recv() => {}
                else => std::future::pending().await,
            }
        }
    }

    /// The signal that has stopped the child since the last call, if any.
    fn stop_signal(&self) -> Option<Signal> {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        let status = waitid(WaitId::Pid(self.child), options).ok()??;
        Signal::from_named_raw(status.stopping_signal()?)
    }

    async fn let_prompt(&mut self) {
        self.loan = None;
        self.loan = self.terminal.lend(self.child).await;
        if self.loan.is_none() {
            tracing::warn!("ending a server that prompts while the terminal is in other use");
            self.signal(Signal::HUP);
        }
        self.signal(Signal::CONT);
    }

    /// Takes the terminal from a child that may have left echo off, and tells whether it had it.
    fn end_loan(&mut self) -> bool {
        let Some(loan) = self.loan.take() else { return false };
        from_background(|| tcsetattr(&loan.terminal.0, OptionalActions::Now, &loan.modes));
        true
    }

    fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.child, signal);
    }
}

impl Drop for Prompts {
    fn drop(&mut self) {
        self.end_loan();
    }
}
