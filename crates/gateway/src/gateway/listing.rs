//! One list from those of all members.

use std::collections::HashMap;

use futures_util::future::join_all;
use mcp_extend::{Call, Error, Kind, Payload, Reply};
use tokio::time::timeout;

use super::Shared;

/// The entries as callers see them, each with the place of its member.
pub(super) struct Listing {
    pub(super) entries: Vec<(usize, Payload)>,
    /// The places of the members that have such a list, or did not answer.
    pub(super) offering: Vec<usize>,
    ttl_ms: i64,
}

impl Shared {
    /// Answers with a single page, so that no member's cursor has to be kept.
    pub(super) async fn list(&self, kind: Kind, call: Call) -> Result<Reply, Error> {
        refuse_cursor(&call)?;
        let Listing { entries, ttl_ms, .. } = self.gather(kind, &call).await;
        if matches!(kind, Kind::Resource | Kind::Template) {
            self.resources.forget(&call);
        }
        let entries: Payload = entries.into_iter().map(|(_, entry)| entry).collect();
        let result = Payload::object().with(kind.list_key(), entries);
        Ok(result.with("ttlMs", ttl_ms).with("cacheScope", "private").into())
    }

    pub(super) async fn gather(&self, kind: Kind, call: &Call) -> Listing {
        let lists = join_all(self.sources.iter().map(|source| source.list(kind, call))).await;
        let ttls = lists.iter().filter_map(|list| list.as_ref().map_or(Some(0), |it| it.ttl_ms));
        let ttl_ms = ttls.min().unwrap_or(0);
        let mut listing = Listing { entries: Vec::new(), offering: Vec::new(), ttl_ms };
        let mut owners = HashMap::new();
        for (place, list) in lists.into_iter().enumerate() {
            if list.as_ref().is_none_or(|list| list.ttl_ms.is_some()) {
                listing.offering.push(place);
            }
            for entry in list.unwrap_or_default().entries {
                match self.admit(kind, place, entry, &mut owners) {
                    Ok(entry) => listing.entries.push((place, entry)),
                    Err(fault) => self.report(fault),
                }
            }
        }
        listing
    }

    /// The entry as callers see it, or why it is left out. A call of a listed name always reaches
    /// the entry that was listed.
    fn admit(
        &self,
        kind: Kind,
        place: usize,
        entry: Payload,
        owners: &mut HashMap<String, usize>,
    ) -> Result<Payload, String> {
        let source = &self.sources[place];
        let own = entry[kind.id_key()].as_str().unwrap_or_default().into_owned();
        let left_out = |cause: String| {
            let own: String = own.chars().take(200).collect();
            format!("the {kind} {own:?} of the upstream `{}` is left out: {cause}", source.name)
        };
        // Clients refuse a whole list for one such entry.
        if let Some(key) = missing_member(kind, &entry) {
            return Err(left_out(format!("it has no valid `{key}`")));
        }
        let clash = |owner: usize| {
            let fix = if kind == Kind::Tool { "; rename one of the tools" } else { "" };
            left_out(format!("its name belongs to `{}`{fix}", self.sources[owner].name))
        };
        if matches!(kind, Kind::Resource | Kind::Template) {
            let owner = *owners.entry(own.clone()).or_insert(place);
            return if owner == place { Ok(entry) } else { Err(clash(owner)) };
        }
        let entry = source.expose(kind, &own, entry);
        let name = entry["name"].as_str().unwrap_or_default().into_owned();
        match self.names.route(kind, &name) {
            Some(route) if route == (place, &own) => {}
            route => return Err(clash(route.map_or(place, |(owner, _)| owner))),
        }
        // Model providers refuse a request that has two tools of one name.
        match owners.insert(name, place) {
            Some(_) => Err(left_out("it repeats an earlier one's name".into())),
            None => Ok(entry),
        }
    }

    /// The `tasks/list` of 2025-11-25.
    pub(super) async fn list_tasks(&self, call: Call) -> Result<Reply, Error> {
        refuse_cursor(&call)?;
        let reachable = self.reachable(&call).await;
        let listers = reachable.iter().filter(|(_, offered)| offered["tasks"]["list"].is_object());
        let lists = listers.map(|(place, _)| {
            let source = &self.sources[*place];
            timeout(source.absence.wait(), source.pages(&call, "tasks"))
        });
        let lists = join_all(lists).await.into_iter().flatten().flatten();
        let tasks: Payload = lists.flat_map(|list| list.entries).collect();
        Ok(Payload::object().with("tasks", tasks).into())
    }
}

fn refuse_cursor(call: &Call) -> Result<(), Error> {
    match call.params()["cursor"].as_str() {
        Some(cursor) if !cursor.is_empty() => Err(Error::invalid_params("Invalid cursor")),
        _ => Ok(()),
    }
}

fn missing_member(kind: Kind, entry: &Payload) -> Option<&'static str> {
    let lacks_schema = kind == Kind::Tool && entry["inputSchema"]["type"] != "object";
    let mut texts = ["name", kind.id_key()].into_iter();
    texts.find(|key| !entry[*key].is_string()).or(lacks_schema.then_some("inputSchema"))
}
