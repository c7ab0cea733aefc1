//! Finds the member behind a URI. URIs also stand in results and in `_meta`, so they get no prefix.
//!
//! A URI may be confidential, so it goes only to members that have a claim to it.

use std::{sync::Arc, time::Duration};

use mcp_extend::{
    Call, Context, Error, Kind, Payload, Provider, Reply, code, method::ReadResource,
};
use moka::sync::Cache;
use tokio::sync::OnceCell;

use super::{Shared, absence::Audience, directory::Directory, listing::Listing};

const DIRECTORY_LIFETIME: Duration = Duration::from_secs(60);
const MAX_DIRECTORIES: u64 = 256;
const MAX_LINK_BYTES: u64 = 16 << 20;

pub(super) struct Resources {
    directories: Cache<Audience, Arc<OnceCell<Arc<Directory>>>>,
    /// The member in whose result a caller last got a URI.
    links: Cache<(Audience, String), usize>,
}

impl Resources {
    pub(super) fn new() -> Self {
        let directories = Cache::builder().max_capacity(MAX_DIRECTORIES);
        let size = |(_, uri): &(Audience, String), _: &usize| {
            u32::try_from(uri.len() + 128).unwrap_or(u32::MAX)
        };
        Self {
            directories: directories.time_to_live(DIRECTORY_LIFETIME).build(),
            links: Cache::builder().max_capacity(MAX_LINK_BYTES).weigher(size).build(),
        }
    }

    pub(super) fn forget(&self, cx: &Context) {
        self.directories.invalidate(&Audience::of(cx));
    }

    /// Notes the resources that the result of a tool or prompt links to or embeds.
    pub(super) fn note_links(&self, audience: &Audience, place: usize, result: &Payload) {
        let of_prompt = result["messages"].iter_items().map(|message| message["content"].clone());
        for block in result["content"].iter_items().chain(of_prompt) {
            if let Some(uri) = block["uri"].as_str().or_else(|| block["resource"]["uri"].as_str()) {
                self.links.insert((audience.clone(), uri.into_owned()), place);
            }
        }
    }

    /// Notes each URI in a value whose shape only an extension knows.
    pub(super) fn note_uris(&self, audience: &Audience, place: usize, value: &Payload) {
        let is_uri = |text: &str| text.contains("://") && !text.contains(char::is_whitespace);
        if let Some(uri) = value.as_str().filter(|text| is_uri(text)) {
            self.links.insert((audience.clone(), uri.into_owned()), place);
        }
        for inner in value.iter_items().chain(value.iter_members().map(|(_, it)| it.into_owned())) {
            self.note_uris(audience, place, &inner);
        }
    }
}

impl Shared {
    async fn gather_own(&self, kind: Kind, cx: &Context) -> Listing {
        self.gather(kind, &cx.subrequest(kind.list_method(), Payload::object())).await
    }

    /// The caller's directory, and whether it was read just now.
    async fn directory(&self, cx: &Context) -> (Arc<Directory>, bool) {
        let cell = self.resources.directories.get_with(Audience::of(cx), Arc::default);
        let is_new = !cell.initialized();
        let read = || {
            Box::pin(async {
                let (resources, templates) = tokio::join!(
                    self.gather_own(Kind::Resource, cx),
                    self.gather_own(Kind::Template, cx)
                );
                Arc::new(Directory::new(resources, templates))
            })
        };
        (cell.get_or_init(read).await.clone(), is_new)
    }

    /// The places of the members that have a claim to `uri`, the best first. A link only decides
    /// where the lists and the settings do not, so that no member can draw another's reads.
    fn claimants(&self, directory: &Directory, uri: &str, cx: &Context) -> Vec<usize> {
        let configured = || self.place_by_prefix(uri, |source| &source.prefixes.uris);
        if let Some(place) = directory.lister(uri).or_else(configured) {
            return vec![place];
        }
        let places = directory.with_template(uri);
        match self.resources.links.get(&(Audience::of(cx), uri.to_owned())) {
            Some(linked) if places.is_empty() || places.contains(&linked) => vec![linked],
            _ => places,
        }
    }

    /// For each URI, the places of the members that it may be sent to, the best first.
    pub(super) async fn locate(&self, uris: &[String], cx: &Context) -> Vec<Vec<usize>> {
        if uris.is_empty() {
            return Vec::new();
        }
        let has_unclaimed = |directory: &Directory| {
            uris.iter().any(|uri| self.claimants(directory, uri, cx).is_empty())
        };
        let (mut directory, is_new) = self.directory(cx).await;
        if !is_new && has_unclaimed(&directory) {
            self.resources.forget(cx);
            directory = self.directory(cx).await.0;
        }
        if has_unclaimed(&directory) {
            // The view of an app need not be listed. Its tool names it.
            for (place, tool) in Box::pin(self.gather_own(Kind::Tool, cx)).await.entries {
                self.resources.note_uris(&Audience::of(cx), place, tool.meta());
            }
        }
        let locate = |uri: &String| match self.claimants(&directory, uri, cx) {
            places if places.is_empty() => Vec::from_iter(directory.nearest(uri)),
            places => places,
        };
        uris.iter().map(locate).collect()
    }

    pub(super) async fn serve_resource(&self, uri: &Payload, call: &Call) -> Result<Reply, Error> {
        let uri = uri.as_str().ok_or_else(|| Error::invalid_params("`uri` must be a string"))?;
        let (audience, mut refusal) = (Audience::of(call), None);
        for place in self.locate(&[uri.to_string()], call).await.concat() {
            let error = match self.sources[place].call(call.clone()).await {
                Ok(reply) => {
                    if call.is::<ReadResource>() {
                        self.resources.links.insert((audience, uri.into_owned()), place);
                    } else if !call.is_core() {
                        self.resources.note_uris(&audience, place, &reply);
                    }
                    return Ok(reply);
                }
                Err(error) => error,
            };
            if !matches!(error.code(), code::RESOURCE_NOT_FOUND | code::INVALID_PARAMS) {
                return Err(error);
            }
            refusal.get_or_insert(error);
        }
        self.resources.forget(call);
        Err(refusal.unwrap_or_else(|| Error::resource_not_found(&uri)))
    }

    pub(super) async fn find_resource(
        &self,
        kind: Kind,
        id: &str,
        cx: &Context,
    ) -> Result<Option<Payload>, Error> {
        let (directory, _) = self.directory(cx).await;
        match self.claimants(&directory, id, cx).first() {
            Some(place) => self.sources[*place].upstream.find(kind, id, cx).await,
            None => Ok(None),
        }
    }
}
