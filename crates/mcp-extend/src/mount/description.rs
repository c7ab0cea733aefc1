//! What a handler says of itself, and the definitions of its tools.

use std::sync::Mutex;

use foldhash::HashMap;
use rmcp::{
    RoleClient, RoleServer,
    model::{ProtocolVersion, Tool},
};

use super::convert::Instance;
use crate::{
    base::{Error, Payload, lock},
    call::Manifest,
    protocol::{Revision, Revisions},
};

/// What a handler says of itself before any caller has come. No method that serves a request is
/// called for this, since it may need a caller.
pub(super) struct Description {
    versions: Vec<ProtocolVersion>,
    pub(super) capabilities: Payload,
    instructions: Option<String>,
    opens_with: Option<Revision>,
}

impl Description {
    pub(super) fn of_client(handler: &Instance<RoleClient>) -> Result<Self, Error> {
        let info = handler.get_info();
        let preferred = Revision::find(info.protocol_version.as_str());
        Ok(Self {
            versions: handler.supported_protocol_versions().into_owned(),
            capabilities: Payload::encode(&info.capabilities)?,
            instructions: None,
            // `rmcp`'s `serve` always sends `initialize`.
            opens_with: preferred.filter(|it| it.has_handshake()).or(Revisions::HANDSHAKE.latest()),
        })
    }

    pub(super) fn of_server(handler: &Instance<RoleServer>) -> Result<Self, Error> {
        let info = handler.get_info();
        Ok(Self {
            versions: handler.supported_protocol_versions().into_owned(),
            capabilities: Payload::encode(&info.capabilities)?,
            instructions: info.instructions,
            opens_with: None,
        })
    }

    /// The newest version under which it takes `resources/subscribe`.
    pub(super) fn subscribes_under(&self) -> Option<Revision> {
        let is_advertised = self.capabilities["resources"]["subscribe"].as_bool() == Some(true);
        let handshakes = Revision::ALL.into_iter().filter(|revision| revision.has_handshake());
        let newest = handshakes.filter(|&revision| self.versions.contains(&revision.into())).max();
        newest.filter(|_| is_advertised)
    }

    pub(super) fn complete(&self, manifest: Manifest, revision: Revision) -> Option<Manifest> {
        self.versions.contains(&revision.into()).then(|| Manifest {
            capabilities: self.capabilities.clone(),
            instructions: self.instructions.clone(),
            opens_with: self.opens_with,
            serves_unadvertised: true,
            checks_headers: true,
            ..manifest
        })
    }
}

/// Tools as JSON. An entry is used only for a tool that equals the one it was made from, so it is
/// never stale, whoever asks. Tools share their schemas, which makes comparing them cheap.
#[derive(Default)]
pub(super) struct Definitions(Mutex<HashMap<String, (Tool, Payload)>>);

impl Definitions {
    /// A handler may know a tool for any name that a caller makes up.
    const CAPACITY: usize = 4096;

    pub(super) fn encode(&self, tool: Tool) -> Result<Payload, Error> {
        if let Some((known, definition)) = lock(&self.0).get(&*tool.name)
            && *known == tool
        {
            return Ok(definition.share_text());
        }
        let definition = Payload::encode(&tool)?;
        let mut known = lock(&self.0);
        if known.len() >= Self::CAPACITY {
            known.clear();
        }
        known.insert(tool.name.to_string(), (tool, definition.clone()));
        Ok(definition)
    }
}
