//! The audit log.

use std::{io, path::PathBuf};

use anyhow::{Result, ensure};
use mcp_extend::{Builder, Server};
use mcp_extend_middleware::audit;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Place, Section};
use crate::terminal::LogPolicy;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Audit {
    file: Option<PathBuf>,
    payloads: bool,
}

impl Section for Audit {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        let layer = match self.file.as_ref().map(|file| place.config.source.resolve(file)) {
            None => audit::Audit::to_stderr(),
            Some(file) if place.is_trial => {
                let file = std::path::absolute(file)?;
                let has_folder = file.parent().is_some_and(|it| it.is_dir());
                ensure!(has_folder, "the folder of {} does not exist; create it", file.display());
                audit::Audit::to(io::sink())
            }
            Some(file) => audit::Audit::to_file(&file)?,
        };
        let layer = layer.payloads(self.payloads);
        if !place.is_trial {
            place.config.audits.borrow_mut().push(layer.clone());
        }
        let server = server.receiving(place.name, layer.clone());
        Ok(server.sending(place.name, layer.notifications(false)))
    }

    fn guard_log(&self, policy: &mut LogPolicy) -> Result<()> {
        // A file among the devices may be standard error under another name.
        policy.has_audit |= self.file.as_ref().is_none_or(|file| file.starts_with("/dev"));
        Ok(())
    }
}
