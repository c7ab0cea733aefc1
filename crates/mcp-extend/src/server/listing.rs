//! One list, with one kind of cursor, from the registry and every provider.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::{
    base::{Error, Payload},
    call::{
        Call, Context, Reply,
        provider::{self, DynProvider},
    },
    protocol::Kind,
    server::{CoreMethods, Registry},
};

struct ListSource<'a> {
    name: &'a str,
    provider: &'a dyn DynProvider,
}

pub(super) async fn list(core: Arc<CoreMethods>, kind: Kind, call: Call) -> Result<Reply, Error> {
    core.require(&call, kind.capability())?;
    let cursor = &call.params()["cursor"];
    if !(cursor.is_null() || cursor.is_string()) {
        return Err(invalid_cursor());
    }
    let registry = &core.registry;
    let mounted = core
        .offering(kind.capability())
        .map(|mounted| ListSource { name: &mounted.manifest.name, provider: &*mounted.provider });
    let sources: Vec<_> = [ListSource { name: "the registry", provider: registry }]
        .into_iter()
        .chain(mounted)
        .collect();

    // A lone source keeps its own cursors and cache hints.
    let lone = match &sources[..] {
        [registered] => registered,
        [_, mounted] if !registry.has_any(kind) => mounted,
        _ => return join(registry, kind, &sources, &call).await,
    };
    match lone.provider.serve(call.clone()).await {
        Err(error) if error.declines(call.method()) => {
            Ok(Payload::object().with(kind.list_key(), Vec::new()).into())
        }
        outcome => outcome,
    }
}

/// Fills a page from the sources in turn. Its cursor is a source's place and that source's cursor.
async fn join(
    registry: &Registry,
    kind: Kind,
    sources: &[ListSource<'_>],
    call: &Call,
) -> Result<Reply, Error> {
    let (mut place, mut cursor) = match call.params()["cursor"].as_str() {
        Some(cursor) => decode(&cursor)
            .filter(|(place, _)| *place < sources.len())
            .ok_or_else(invalid_cursor)?,
        None => (0, None),
    };
    let (mut result, mut entries) = (Payload::object(), Vec::new());
    let (mut claims, mut memory) = (Claims::default(), Vec::new());
    let mut ttl = call.endpoint().cache_hint.ttl_ms();
    while place < sources.len() {
        let mut request = call.clone();
        match cursor.take() {
            Some(cursor) => request.params_mut().set("cursor", cursor),
            None => drop(request.params_mut().remove("cursor")),
        }
        let page = match sources[place].provider.serve(request).await {
            Err(error) if error.lacks_method(call.method()) => Reply::empty(),
            outcome => outcome?,
        };
        memory.extend(provider::reserve_index(&page[kind.list_key()], call)?);
        let listed = page[kind.list_key()].items();
        if !listed.is_empty() {
            claims.gather(kind, &sources[..place], call).await?;
        }
        entries.extend(
            listed
                .iter()
                .filter(|entry| {
                    place == 0 || claims.is_free(registry, kind, entry, sources[place].name, call)
                })
                .cloned(),
        );
        ttl = ttl.min(page["ttlMs"].decode().unwrap_or(if place == 0 { ttl } else { 0 }));
        if let Some(meta) = page.get("_meta") {
            result.entry("_meta").supplement(meta);
        }
        cursor = page["nextCursor"].as_str().map(String::from);
        place += usize::from(cursor.is_none());
        if cursor.is_some() || entries.len() >= call.endpoint().limits.page_size {
            break;
        }
    }
    if place < sources.len() {
        result.set(
            "nextCursor",
            BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&(place, cursor))?),
        );
    }
    // All pages must have one scope, and a provider's next page may be for this caller alone.
    Ok(result
        .with(kind.list_key(), entries)
        .with("ttlMs", ttl)
        .with("cacheScope", "private")
        .into())
}

fn decode(cursor: &str) -> Option<(usize, Option<String>)> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()
}

pub(super) fn invalid_cursor() -> Error {
    Error::invalid_params("Invalid cursor")
}

/// What earlier providers list, which is what calls are routed to.
#[derive(Default)]
struct Claims<'a> {
    owners: HashMap<String, &'a str>,
    gathered: usize,
}

impl<'a> Claims<'a> {
    async fn gather(
        &mut self,
        kind: Kind,
        earlier: &[ListSource<'a>],
        cx: &Context,
    ) -> Result<(), Error> {
        // The registry, which comes first, can be asked for each name instead.
        for source in earlier.iter().skip(self.gathered.max(1)) {
            for entry in provider::list(kind, cx, |call| source.provider.serve(call)).await? {
                self.owners
                    .entry(entry[kind.id_key()].as_str().unwrap_or_default().into())
                    .or_insert(source.name);
            }
        }
        self.gathered = earlier.len();
        Ok(())
    }

    fn is_free(
        &self,
        registry: &Registry,
        kind: Kind,
        entry: &Payload,
        second: &str,
        cx: &Context,
    ) -> bool {
        let id = entry[kind.id_key()].as_str().unwrap_or_default();
        let registered =
            registry.get(kind, &id, cx.revision()).map(|entry| entry.owner.to_string());
        let first = registered
            .or_else(|| self.owners.get(&*id).map(|name| format!("the mounted `{name}`")));
        if let Some(first) = &first {
            tracing::warn!(
                "the {kind} {id:?} is claimed by {first} and by the mounted `{second}`; the first is served"
            );
        }
        first.is_none()
    }
}
