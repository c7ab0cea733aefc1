use std::collections::{HashSet, VecDeque};

use futures_util::{StreamExt, stream::FuturesOrdered};
use http::HeaderMap;
use mcp_extend::{
    Call, Client, Error, ErrorKind, Extension, Kind, Layer, Next, Payload, Peer, Reply, Request,
    Setup, SetupError, Unabridged, code,
};

use crate::{
    Contents, Get, GetParams, Groups, ID, List, Summary,
    wire::{KINDS, WALK},
};

/// A server could make up new names for ever.
const MOST_GROUPS: usize = 10_000;
const FETCHES_AT_ONCE: usize = 8;

impl Extension<Client> for Groups {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        if !self.groups.is_empty() {
            return Err("only a server has groups; give a client `Groups::new()` alone".into());
        }
        // Outermost, so that a cache never holds a list with entries put back.
        let restore = Layer::new(restore).outermost();
        let restore = KINDS.into_iter().map(Kind::list_method).fold(restore, Layer::only_named);
        setup.advertise(()).sending("restore", restore);
        Ok(())
    }
}

/// Puts the groups' entries back in a list that is asked for as [`Unabridged`].
async fn restore(call: Call, next: Next) -> Result<Reply, Error> {
    let is_wanted = call.extensions().get::<Unabridged>().is_some();
    let kind = Kind::listed_by(call.method());
    let Some(kind) = kind.filter(|_| is_wanted && call.peer().extension(ID).is_some()) else {
        return next.run(call).await;
    };
    if !call.revision().has_handshake() {
        return undeclared(&call).await;
    }
    // A session's capabilities are fixed, so there the entries are collected from the groups.
    let peer = call.peer().unrelated();
    let mut page = next.run(call).await?;
    if !page["nextCursor"].is_string() {
        let walk = peer.walk_groups().await?;
        if let Some(entries) = page.payload_mut().entry(kind.list_key()).items_mut() {
            entries.extend(walk.entries(kind).cloned());
        }
    }
    Ok(page)
}

/// Makes the same request as a client without the extension would.
async fn undeclared(call: &Call) -> Result<Reply, Error> {
    let mut capabilities = call.meta()["io.modelcontextprotocol/clientCapabilities"].clone();
    capabilities.entry("extensions").remove(ID);
    let request = call.peer().unrelated().request(call.message().clone());
    let mut request = request.capabilities(capabilities);
    if let Some(headers) = call.extensions().get::<HeaderMap>() {
        request = request.extension(headers.clone());
    }
    Ok(request.await?.into_inner().into())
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
        fetch_group(self, name, None).await
    }

    async fn walk_groups(&self) -> Result<Walk, Error> {
        let walk = &format!("{:032x}", rand::random::<u128>());
        let fetch = |group: Summary| async move {
            (fetch_group(self, &group.name, Some(walk)).await, group)
        };
        let (mut seen, mut found) = (HashSet::new(), self.list_groups().await?);
        let (mut waiting, mut fetches) = (VecDeque::new(), FuturesOrdered::new());
        let mut groups = Vec::new();
        loop {
            waiting.extend(found.drain(..).filter(|group| seen.insert(group.name.clone())));
            if seen.len() > MOST_GROUPS {
                let cause = format!("the server has more than {MOST_GROUPS} groups");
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

async fn fetch_group(
    server: &Peer,
    name: &str,
    walk: Option<&str>,
) -> Result<Option<Contents>, Error> {
    const UNKNOWN: [i32; 3] =
        [code::INVALID_PARAMS, code::RESOURCE_NOT_FOUND, code::METHOD_NOT_FOUND];
    if server.extension(ID).is_none() {
        return Ok(None);
    }
    let mut request = server.call::<Get>(GetParams { name: name.to_owned() });
    if let Some(walk) = walk {
        request = request.meta(WALK, walk);
    }
    match request.await {
        Err(error) if error.kind() == ErrorKind::Peer && UNKNOWN.contains(&error.code()) => {
            Ok(None)
        }
        contents => Ok(Some(contents?.into_inner())),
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
            _ => &[],
        });
        let mut seen = HashSet::new();
        all.filter(move |&entry| seen.insert(entry[kind.id_key()].as_str()))
    }
}
