//! A page of a list that holds just some registered entries, for layers to filter like any other.
//!
//! It is asked for by cursor, so that a layer which keeps pages cannot take it for the whole list.

use std::collections::BTreeSet;

use crate::{Call, Context, Error, Kind, Payload, Reply, engine::Endpoint, server::listing};

const PREFIX: &str = "only:";

impl Context {
    /// Those of the entries with these names or URIs that [`list`](Self::list) would give, in any
    /// order.
    ///
    /// If all are registered entries, the chain gets one page with just them, so the cost does not
    /// grow with the list. Otherwise the whole list is read.
    pub async fn list_only(&self, kind: Kind, ids: &[&str]) -> Result<Vec<Payload>, Error> {
        let wanted: BTreeSet<_> = ids.iter().copied().collect();
        let mut entries = match self.excerpt(kind, &Vec::from_iter(wanted.iter().copied())).await {
            Some(entries) => entries,
            None => self.list(kind).await?,
        };
        entries
            .retain(|entry| entry[kind.id_key()].as_str().is_some_and(|id| wanted.contains(&*id)));
        Ok(entries)
    }

    async fn excerpt(&self, kind: Kind, ids: &[&str]) -> Option<Vec<Payload>> {
        registered(&self.exchange().endpoint, kind, ids, self).filter(|_| !self.is_outgoing())?;
        let cursor = format!("{PREFIX}{}", Payload::from_iter(ids.iter().copied()));
        let request = self.subrequest(kind.list_method(), Payload::object().with("cursor", cursor));
        // A layer with cursors of its own refuses this one, or makes other pages.
        let page = self.dispatch(request).await.ok().filter(|page| page["nextCursor"].is_null())?;
        Some(page[kind.list_key()].items().to_vec())
    }
}

/// The page, if the call asks for one. A peer cannot.
pub(super) fn serve(kind: Kind, call: &Call) -> Option<Result<Reply, Error>> {
    let cursor = call.params()["cursor"].as_str().filter(|_| call.is_subrequest())?;
    let ids: Vec<String> = serde_json::from_str(cursor.strip_prefix(PREFIX)?).ok()?;
    let entries = registered(call.endpoint(), kind, &ids, call).ok_or_else(listing::invalid_cursor);
    Some(entries.map(|entries| Reply::trusted(Payload::object().with(kind.list_key(), entries))))
}

fn registered(
    endpoint: &Endpoint,
    kind: Kind,
    ids: &[impl AsRef<str>],
    cx: &Context,
) -> Option<Vec<Payload>> {
    let entry = |id| endpoint.serving.registry.get(kind, id, cx.revision());
    ids.iter().map(|id| Some(entry(id.as_ref())?.definition.share_text())).collect()
}
