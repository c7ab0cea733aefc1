//! Puts the configuration's policy in force again on each SIGHUP.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use mcp_extend::{Builder, Server};
use mcp_extend_gateway::Reloadable;
use mcp_extend_middleware::audit::Audit;
use tokio::sync::watch;

use super::{http::Callers, revocation::Revocation};
use crate::{
    config::{Config, Lasting},
    signal::Hangups,
    terminal,
};

pub(super) struct Reloader {
    path: PathBuf,
    policy: Reloadable,
    callers: watch::Sender<Callers>,
    audits: watch::Sender<Vec<Audit>>,
    lasting: Lasting,
}

impl Reloader {
    pub(super) fn new(
        path: &Path,
        config: &Config,
        callers: watch::Sender<Callers>,
    ) -> Result<Self> {
        let policy = Reloadable::new(config.policy()?)?;
        Ok(Self {
            path: path.to_owned(),
            policy,
            callers,
            audits: watch::Sender::new(config.audits.take()),
            lasting: config.lasting.clone(),
        })
    }

    /// Adds all of the configuration to `server`.
    pub(super) fn apply(
        &self,
        config: &Config,
        server: Builder<Server>,
    ) -> Result<Builder<Server>> {
        let audits = self.audits.subscribe();
        let server = server.on_failed_authentication(move |failure| {
            for audit in audits.borrow().iter() {
                audit.record_failed_authentication(failure.address);
            }
        });
        let mut server = server.extension(self.policy.clone());
        // With `[auth]`, a reload cannot change the callers.
        if !config.http.callers.is_empty() && config.http.auth.is_none() {
            let revocation = Revocation(self.callers.subscribe());
            server = server
                .receiving("revocation", revocation.clone())
                .sending("revocation", revocation);
        }
        config.apply_fixed(server)
    }

    /// Never ends.
    pub(super) async fn run(mut self, running: &Config, mut hangups: Hangups) {
        loop {
            hangups.next().await;
            terminal::eprint(match self.reload(running).await {
                Ok(()) => format!("Reloaded {}\n", self.path.display()),
                Err(error) => format!("Not reloaded, so the old policy stays: {error:#}\n"),
            });
        }
    }

    async fn reload(&mut self, running: &Config) -> Result<()> {
        let mut config = Config::load(&self.path)?;
        config.secrets.extend(running.secrets.iter().cloned());
        config.lasting = self.lasting.clone();
        config.check_replaces(running)?;
        config.check()?;
        let log_policy = config.log_policy()?;
        self.policy.replace(config.policy()?).await.map_err(|error| anyhow!(error))?;
        terminal::set_log_policy(log_policy);
        self.audits.send_replace(config.audits.take());
        self.callers.send_replace(config.http.callers);
        self.lasting = config.lasting;
        Ok(())
    }
}
