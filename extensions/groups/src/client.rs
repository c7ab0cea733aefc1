use std::collections::HashSet;

use futures_util::{StreamExt, stream::FuturesOrdered};
use mcp_extend::{
    Call, Client, Error, ErrorKind, Extension, Kind, Layer, Message, Next, Payload, Peer, Reply,
    Request, Setup, SetupError, code,
    method::{CallTool, ListTools},
};

use crate::{Contents, Get, GetParams, Groups, ID, List, Summary};

/// A server could make up new names for ever, of groups or of pages.
const MOST_FETCHES: usize = 10_000;
const FETCHES_AT_ONCE: usize = 8;

impl Extension<Client> for Groups {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        if !self.groups.is_empty() {
            return Err("only a server has groups; give a client `Groups::new()` alone".into());
        }
        setup.advertise(()).sending("headers", Layer::new(mirror_headers).innermost());
        Ok(())
    }
}

/// The HTTP transport learns which arguments go in headers from `tools/list`, which no longer has
/// the groups' tools. When one is refused for that, it is shown the full list.
async fn mirror_headers(
    call: Call<CallTool>,
    next: Next<CallTool>,
) -> Result<Reply<CallTool>, Error> {
    if call.peer().extension(ID).is_none() || call.revision().has_handshake() {
        return next.run(call).await;
    }
    match next.clone().run(call.clone()).await {
        Err(error) if error.code() == code::HEADER_MISMATCH => {}
        outcome => return outcome,
    }
    let mut params = Payload::object().with("_meta", call.meta().clone());
    params.meta_mut().remove("progressToken")?;
    let mut capabilities = call.meta()["io.modelcontextprotocol/clientCapabilities"].clone();
    capabilities.entry("extensions").remove(ID);
    for _ in 0..MOST_FETCHES {
        let request =
            call.peer().unrelated().request(Message::raw(ListTools::METHOD, params.clone()));
        match &request.capabilities(capabilities.clone()).await?["nextCursor"] {
            cursor if cursor.is_string() => params.set("cursor", cursor.clone()),
            _ => break,
        }
    }
    next.run(call).await
}

/// The extension's methods, on a [`Client`]. A server that does not advertise the extension has no
/// groups, and is not asked.
pub trait GroupsClient {
    /// The top-level groups, from all pages.
    fn list_groups(&self) -> impl Future<Output = Result<Vec<Summary>, Error>> + Send;

    /// The contents of any group, top-level or nested, or `None` if the caller has no such group.
    fn get_group(&self, name: &str)
    -> impl Future<Output = Result<Option<Contents>, Error>> + Send;

    /// Fetches every group once, breadth first and eight at a time. It fails past 10,000 groups.
    fn walk_groups(&self) -> impl Future<Output = Result<Walk, Error>> + Send;
}

impl GroupsClient for Peer {
    async fn list_groups(&self) -> Result<Vec<Summary>, Error> {
        if self.extension(ID).is_none() {
            return Ok(Vec::new());
        }
        match self.pages(List::METHOD, "groups").await {
            // With server variants, the capability is advertised if any variant has it.
            Err(error) if error.code() == code::METHOD_NOT_FOUND => Ok(Vec::new()),
            groups => groups?.iter().map(Payload::decode).collect(),
        }
    }

    async fn get_group(&self, name: &str) -> Result<Option<Contents>, Error> {
        const UNKNOWN: [i32; 3] =
            [code::INVALID_PARAMS, code::RESOURCE_NOT_FOUND, code::METHOD_NOT_FOUND];
        if self.extension(ID).is_none() {
            return Ok(None);
        }
        match self.call::<Get>(GetParams { name: name.to_owned() }).await {
            Err(error) if error.kind() == ErrorKind::Peer && UNKNOWN.contains(&error.code()) => {
                Ok(None)
            }
            contents => Ok(Some(contents?.into_inner())),
        }
    }

    async fn walk_groups(&self) -> Result<Walk, Error> {
        let fetch = |group: Summary| async move { (self.get_group(&group.name).await, group) };
        let (mut seen, mut found) = (HashSet::new(), self.list_groups().await?);
        let (mut waiting, mut fetches) = (std::collections::VecDeque::new(), FuturesOrdered::new());
        let mut groups = Vec::new();
        loop {
            waiting.extend(found.drain(..).filter(|group| seen.insert(group.name.clone())));
            if seen.len() > MOST_FETCHES {
                let cause = format!("the server has more than {MOST_FETCHES} groups");
                return Err(Error::local(ErrorKind::Invalid, cause));
            }
            let room = (FETCHES_AT_ONCE - fetches.len()).min(waiting.len());
            fetches.extend(waiting.drain(..room).map(fetch));
            let Some((contents, group)) = fetches.next().await else { return Ok(Walk { groups }) };
            // A group may be gone since its parent was fetched.
            if let Some(contents) = contents? {
                found.clone_from(&contents.groups);
                groups.push((group, contents));
            }
        }
    }
}

/// All of a server's groups.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Walk {
    /// Each group once, in the order in which they were found.
    pub groups: Vec<(Summary, Contents)>,
}

impl Walk {
    /// The definitions of one kind in all groups. One that is in several comes once.
    pub fn entries(&self, kind: Kind) -> impl Iterator<Item = &Payload> {
        let all = self.groups.iter().flat_map(move |(_, contents)| match kind {
            Kind::Tool => &contents.tools[..],
            Kind::Prompt => &contents.prompts,
            Kind::Resource => &contents.resources,
            Kind::Template => &[],
        });
        let mut seen = HashSet::new();
        all.filter(move |&entry| seen.insert(entry[kind.id_key()].as_str()))
    }
}
