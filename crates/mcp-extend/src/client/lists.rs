//! The four lists, from all their pages, as `rmcp`'s types.

use std::{mem, sync::Mutex};

use rmcp::model::{Prompt, Resource, ResourceTemplate, Tool};

use super::Client;
use crate::{
    base::{Error, Payload, lock},
    call::Response,
    protocol::{Body, Kind},
};

/// The tools as they were last listed. Decoding their schemas is most of the cost of a list, so a
/// tool that comes again in the same words shares its schemas with the earlier one.
#[derive(Default)]
pub(super) struct KnownTools(Mutex<Vec<Response<Tool>>>);

impl Client {
    /// All tools, from all pages, each with its raw definition.
    ///
    /// In these four lists, an entry that `rmcp`'s type cannot hold is logged and left out.
    /// [`Peer::definitions`](crate::Peer::definitions) has them all.
    pub async fn list_tools(&self) -> Result<Vec<Response<Tool>>, Error> {
        let entries = self.entries(Kind::Tool).await?;
        let KnownTools(known) = &self.0.known_tools;
        let mut earlier = mem::take(&mut *lock(known)).into_iter();
        let read = |payload: Payload| match earlier.next() {
            Some(tool) if tool.payload.to_json() == payload.to_json() => {
                Some(Response { value: tool.value, payload })
            }
            _ => decode(Kind::Tool, payload),
        };
        let tools: Vec<_> = entries.into_iter().filter_map(read).collect();
        *lock(known) = tools.clone();
        Ok(tools)
    }

    /// All prompts, from all pages.
    pub async fn list_prompts(&self) -> Result<Vec<Response<Prompt>>, Error> {
        self.list(Kind::Prompt).await
    }

    /// All resources, from all pages.
    pub async fn list_resources(&self) -> Result<Vec<Response<Resource>>, Error> {
        self.list(Kind::Resource).await
    }

    /// All resource templates, from all pages.
    pub async fn list_resource_templates(&self) -> Result<Vec<Response<ResourceTemplate>>, Error> {
        self.list(Kind::Template).await
    }

    async fn list<T: Body>(&self, kind: Kind) -> Result<Vec<Response<T>>, Error> {
        Ok(self.entries(kind).await?.into_iter().filter_map(|it| decode(kind, it)).collect())
    }

    async fn entries(&self, kind: Kind) -> Result<Vec<Payload>, Error> {
        self.pages(kind.list_method(), kind.list_key()).await
    }
}

fn decode<T: Body>(kind: Kind, payload: Payload) -> Option<Response<T>> {
    match payload.decode() {
        Ok(value) => Some(Response { value, payload }),
        Err(error) => {
            tracing::warn!(id = %payload[kind.id_key()], ?error, "left out a {kind}");
            None
        }
    }
}
