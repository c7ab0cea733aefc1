//! Finds the member behind a URI. URIs also stand in results and in `_meta`, so they get no prefix.

use std::{cmp::Reverse, collections::HashMap, sync::Arc, time::Duration};

use mcp_extend::{Call, Context, Error, Kind, Payload, Provider, Reply, code};
use moka::sync::Cache;
use tokio::sync::OnceCell;

use super::{Shared, absence::Audience};

const DIRECTORY_LIFETIME: Duration = Duration::from_secs(60);
const MAX_DIRECTORIES: u64 = 256;
const MAX_LINK_BYTES: u64 = 16 << 20;

pub(super) struct Resources {
    directories: Cache<Audience, Arc<OnceCell<Directory>>>,
    /// The member in whose result a caller last got a URI.
    links: Cache<(Audience, String), usize>,
}

/// What the members list to one audience.
struct Directory {
    /// By URI, and by the text of a template.
    listed: HashMap<String, usize>,
    /// The one with the longest fixed start comes first.
    templates: Vec<(String, usize)>,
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
        let of_prompt = result["messages"].items().iter().map(|message| &message["content"]);
        for block in result["content"].items().iter().chain(of_prompt) {
            if let Some(uri) = block["uri"].as_str().or_else(|| block["resource"]["uri"].as_str()) {
                self.links.insert((audience.clone(), uri.into_owned()), place);
            }
        }
    }
}

impl Shared {
    async fn read_directory(&self, cx: &Context) -> Directory {
        let list = async |kind: Kind| {
            let listing =
                self.gather(kind, &cx.subrequest(kind.list_method(), Payload::object())).await;
            let with_id = |(place, entry): (usize, Payload)| {
                (entry[kind.id_key()].as_str().unwrap_or_default().into_owned(), place)
            };
            listing.entries.into_iter().map(with_id).collect::<Vec<_>>()
        };
        let (resources, mut templates) = tokio::join!(list(Kind::Resource), list(Kind::Template));
        templates.sort_by_key(|(template, _)| Reverse(template.find('{')));
        Directory { listed: templates.iter().cloned().chain(resources).collect(), templates }
    }

    /// The places of the members that have a claim to `uri`, the best first. A link only decides
    /// where the lists do not, so that no member can draw the reads of another's resources.
    pub(super) async fn claimants(&self, uri: &str, cx: &Context) -> Vec<usize> {
        let audience = Audience::of(cx);
        let cell = self.resources.directories.get_with_by_ref(&audience, Arc::default);
        let directory = cell.get_or_init(|| Box::pin(self.read_directory(cx))).await;
        if let Some(place) = directory.listed.get(uri) {
            return vec![*place];
        }
        let mut places = Vec::new();
        for (template, place) in &directory.templates {
            if !places.contains(place) && fits(template, uri) {
                places.push(*place);
            }
        }
        match self.resources.links.get(&(audience, uri.to_owned())) {
            Some(linked) if places.is_empty() || places.contains(&linked) => vec![linked],
            _ => places,
        }
    }

    pub(super) async fn serve_resource(&self, uri: &Payload, call: &Call) -> Result<Reply, Error> {
        let uri = uri.as_str().ok_or_else(|| Error::invalid_params("`uri` must be a string"))?;
        let mut places = self.claimants(&uri, call).await;
        let is_claimed = !places.is_empty();
        if !is_claimed {
            let reachable = self.reachable(call).await.into_iter();
            let offering = reachable.filter(|(_, offered)| offered["resources"].is_object());
            places.extend(offering.map(|(place, _)| place));
        }
        let mut refusal = None;
        for place in places {
            let error = match self.sources[place].call(call.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // Servers have many codes for a URI that they do not know. One with a claim is believed.
            let is_unknown =
                matches!(error.code(), code::RESOURCE_NOT_FOUND | code::INVALID_PARAMS);
            if is_claimed && !is_unknown {
                return Err(error);
            }
            refusal.get_or_insert(error);
        }
        if is_claimed {
            self.resources.forget(call);
        }
        Err(refusal.filter(|_| is_claimed).unwrap_or_else(|| Error::resource_not_found(&uri)))
    }

    pub(super) async fn find_resource(
        &self,
        kind: Kind,
        id: &str,
        cx: &Context,
    ) -> Result<Option<Payload>, Error> {
        match self.claimants(id, cx).await.first() {
            Some(place) => self.sources[*place].upstream.find(kind, id, cx).await,
            None => Ok(None),
        }
    }
}

/// Whether `uri` has the template's fixed parts, in order. The member judges the rest.
fn fits(template: &str, uri: &str) -> bool {
    let mut parts = template.split('{').map(|part| part.split_once('}').map_or(part, |it| it.1));
    let Some(mut rest) = parts.next().and_then(|start| uri.strip_prefix(start)) else {
        return false;
    };
    let Some(end) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        match rest.split_once(part) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(end)
}
