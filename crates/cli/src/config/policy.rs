//! Divides the configuration into the policy, which a reload replaces, and the rest.

use anyhow::{Result, bail, ensure};
use mcp_extend::{Builder, Extension, Server, Setup, SetupError};

use super::{Config, StandIn};

/// The layers that have methods and state of their own.
const FIXED: [&str; 2] = ["skills", "tasks"];

impl Config {
    /// Adds all that stays for as long as the proxy runs.
    pub(crate) fn apply_fixed(&self, server: Builder<Server>) -> Result<Builder<Server>> {
        let fixed = self.layers.iter().filter(|layer| FIXED.contains(&layer.name.as_str()));
        self.add(fixed, self.add_auth(server), false)
    }

    /// A server that has the other layers.
    pub(crate) fn policy(&self) -> Result<Builder<Server>> {
        let layers = self.layers.iter().filter(|layer| !FIXED.contains(&layer.name.as_str()));
        let policy = self.add(layers, self.server(), false)?.mount(StandIn);
        Ok(if self.uses("tasks") { policy.extension(TasksOutside) } else { policy })
    }

    /// Fails if this differs from the `running` configuration in more than its policy.
    pub(crate) fn check_replaces(&self, running: &Self) -> Result<()> {
        let (new, old) = (self.fixed_settings()?, running.fixed_settings()?);
        if let Some(key) = new.keys().chain(old.keys()).find(|key| new.get(*key) != old.get(*key)) {
            bail!("`{key}` has changed, which needs a restart");
        }
        for exporter in ["metrics", "trace"] {
            ensure!(running.uses(exporter) || !self.uses(exporter), "`{exporter}` needs a restart");
        }
        ensure!(
            self.http.callers.is_empty() == running.http.callers.is_empty(),
            "adding or removing all of [callers] needs a restart"
        );
        Ok(())
    }

    fn fixed_settings(&self) -> Result<toml::Table> {
        let mut settings = self.source.values()?;
        // `[auth]` knows the callers' names, to refuse tokens that claim one.
        if !settings.contains_key("auth") {
            settings.remove("callers");
        }
        let layers = settings.remove("layer");
        for layer in layers.iter().filter_map(toml::Value::as_array).flatten() {
            if let Some(kind) = layer["use"].as_str().filter(|kind| FIXED.contains(kind)) {
                settings.insert(kind.to_owned(), layer.clone());
            }
        }
        Ok(settings)
    }
}

/// Tells the policy's layers that Tasks runs the chain around them, so that they see each result
/// before it is stored.
struct TasksOutside;

impl Extension<Server> for TasksOutside {
    const ID: &'static str = mcp_extend_tasks::ID;

    fn install(self, _: &mut Setup<Server>) -> Result<(), SetupError> {
        Ok(())
    }
}
