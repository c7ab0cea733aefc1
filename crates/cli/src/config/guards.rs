//! The layers that watch or guard what passes.

use std::{io, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use mcp_extend::{Builder, Server};
use mcp_extend_middleware::{audit, metrics, redact, trace, validate};
use serde::Deserialize;

use super::{Apply, Place, Section};
use crate::{target::secret, terminal};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Trace {}

impl Section for Trace {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        let layer = trace::Trace::new();
        Ok(server.receiving(place.name, layer.clone()).sending(place.name, layer))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Metrics {
    max_names: Option<usize>,
}

impl Section for Metrics {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        let layer = metrics::Metrics::new().with(self.max_names, metrics::Metrics::max_names);
        Ok(server.receiving(place.name, layer))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Audit {
    file: Option<PathBuf>,
    payloads: bool,
}

impl Section for Audit {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        let layer = match self.file.as_ref().map(|file| place.config.source.resolve(file)) {
            None => audit::Audit::to(terminal::Stderr),
            Some(file) if place.is_trial => {
                let file = std::path::absolute(file)?;
                let has_folder = file.parent().is_some_and(|it| it.is_dir());
                ensure!(has_folder, "the folder of {} does not exist; create it", file.display());
                audit::Audit::to(io::sink())
            }
            Some(file) => audit::Audit::to_file(&file)
                .with_context(|| format!("cannot open {}", file.display()))?,
        };
        Ok(server.receiving(place.name, layer.payloads(self.payloads)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Redact {
    patterns: Vec<String>,
    literals: Vec<String>,
    literals_env: Vec<String>,
    keys: Vec<String>,
    replacement: Option<String>,
}

impl Section for Redact {
    fn add(&self, server: Builder<Server>, _: &Place<'_>) -> Result<Builder<Server>> {
        let secrets =
            self.literals_env.iter().map(|name| secret(name)).collect::<Result<Vec<_>>>()?;
        let redact = redact::Redact::new()
            .with(&self.patterns, redact::Redact::pattern)
            .with(self.literals.iter().chain(&secrets), redact::Redact::literal)
            .with(&self.keys, |redact, key| redact.key(key))
            .with(&self.replacement, redact::Redact::replacement);
        Ok(server.extension(redact))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Validate {
    arguments: Option<bool>,
    results: Option<bool>,
    remember_ms: Option<u64>,
}

impl Section for Validate {
    fn add(&self, server: Builder<Server>, _: &Place<'_>) -> Result<Builder<Server>> {
        let validate = validate::Validate::new()
            .with(self.arguments, validate::Validate::arguments)
            .with(self.results, validate::Validate::results)
            .with(self.remember_ms.map(Duration::from_millis), validate::Validate::remember);
        Ok(server.extension(validate))
    }
}
