//! The host's side: entries first, and files only on request.

mod approval;
mod error;
mod loaded;
mod remote;

use std::collections::HashMap;

use mcp_extend::{
    Call, Client, Error, ErrorKind, Extension, Layer, Next, Payload, Peer, Reply, Request, Setup,
    SetupError, model::GetSkillRequestParams,
};

pub use self::{
    approval::{Approval, SkillId},
    error::SkillError,
    loaded::{LoadedSkill, SkillFile},
    remote::RemoteSkill,
};
use crate::{ANY_NAME, GetSkill, ListSkills, ReadDirectory};

/// The extension for a client: `.extension(SkillsHost)`.
///
/// It advertises nothing, and keeps the three methods from a server that did not declare them.
#[derive(Debug, Clone, Copy, Default)]
pub struct SkillsHost;

impl Extension<Client> for SkillsHost {
    const ID: &'static str = crate::ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        let layer = Layer::new(declared).only::<ListSkills>().only::<GetSkill>();
        setup.sending("declared", layer.only::<ReadDirectory>());
        Ok(())
    }
}

async fn declared(mut call: Call, next: Next) -> Result<Reply, Error> {
    require(call.peer(), call.method())?;
    if call.is::<ListSkills>() {
        call.meta_mut().insert(ANY_NAME, true)?;
    }
    next.run(call).await
}

fn require(server: &Peer, method: &str) -> Result<(), Error> {
    let is_declared = server.extension(crate::ID).is_some_and(|settings| {
        method != ReadDirectory::METHOD || settings["directoryRead"].as_bool() == Some(true)
    });
    is_declared.then_some(()).ok_or_else(|| {
        Error::local(ErrorKind::NotAllowed, format!("the server did not declare `{method}`"))
    })
}

/// The extension's methods, on a [`Client`].
pub trait SkillsClient {
    /// The server's skills. `label` is your own name for this server, and half of each skill's
    /// identity: never take it from what the server says of itself.
    fn skills(&self, label: &str) -> SkillSource;
}

impl SkillsClient for Client {
    fn skills(&self, label: &str) -> SkillSource {
        SkillSource { client: self.clone(), label: label.to_owned() }
    }
}

/// One server as a source of skills.
#[derive(Debug, Clone)]
pub struct SkillSource {
    client: Client,
    label: String,
}

/// What a server lists. It may serve more, even if this is empty.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The entries that can be loaded, in the server's order. Names may repeat.
    pub skills: Vec<RemoteSkill>,
    /// Why each of the others cannot.
    pub refused: Vec<SkillError>,
}

impl SkillSource {
    /// Whether the server declared the extension.
    pub fn is_supported(&self) -> bool {
        self.client.extension(crate::ID).is_some()
    }

    /// The entries of all pages. No file is read.
    pub async fn list(&self) -> Result<Listing, SkillError> {
        require(&self.client, ListSkills::METHOD)?;
        let entries = self.client.pages(ListSkills::METHOD, "skills").await?;
        let mut counts = HashMap::<_, usize>::new();
        entries.iter().for_each(|entry| *counts.entry(entry["uri"].as_str()).or_default() += 1);

        let mut listing = Listing::default();
        for entry in &entries {
            match RemoteSkill::new(self, entry) {
                Ok(_) if counts[&entry["uri"].as_str()] > 1 => {
                    listing.refused.push(SkillError::invalid(entry, "it is listed twice"));
                }
                Ok(skill) => listing.skills.push(skill),
                Err(error) => listing.refused.push(error),
            }
        }
        Ok(listing)
    }

    /// The current entry for the URI of a `SKILL.md`, listed or not. No file is read.
    pub async fn get(&self, uri: &str) -> Result<RemoteSkill, SkillError> {
        require(&self.client, GetSkill::METHOD)?;
        let request = self.client.call::<GetSkill>(GetSkillRequestParams::new(uri));
        let entry = &request.result_as::<Payload>().await?["skill"];
        if entry["uri"] != uri {
            return Err(SkillError::invalid(entry, format!("it came as the answer for {uri:?}")));
        }
        RemoteSkill::new(self, entry)
    }
}
