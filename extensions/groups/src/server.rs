use std::sync::Arc;

use mcp_extend::{
    Call, Context, Error, Extension, Kind, Layer, Next, Reply, Server, Setup, SetupError,
    with_state,
};
use serde_json::json;

use crate::{
    Contents, Get, GetParams, Groups, ID, List, ListParams, Page,
    graph::Graph,
    view::{View, Walks},
    wire::{KINDS, private},
};

struct Served {
    graph: Graph,
    ttl_ms: u64,
    page_size: usize,
    walks: Walks,
}

impl Extension<Server> for Groups {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        if self.page_size == 0 {
            return Err("the page size is 0; make it 1 or more".into());
        }
        let (graph, ttl_ms) = (Graph::new(self.groups)?, self.ttl.as_millis().try_into()?);
        let served =
            Arc::new(Served { graph, ttl_ms, page_size: self.page_size, walks: Walks::default() });
        // Outermost, so that guards and caches all deal with the same, full lists.
        let scope = Layer::new(with_state(served.clone(), scope)).outermost();
        let scope = KINDS.into_iter().map(Kind::list_method).fold(scope, Layer::only_named);
        setup
            .advertise(())
            .on_request::<List>(with_state(served.clone(), list))
            .on_request::<Get>(with_state(served.clone(), get))
            .receiving("scope", scope);
        if !self.is_dynamic {
            setup.check(move |config| Ok(served.graph.check_members(config)?));
        }
        Ok(())
    }
}

/// Takes the groups' entries out of a list, for a client that knows where else to find them.
async fn scope(served: Arc<Served>, call: Call, next: Next) -> Result<Reply, Error> {
    let hides = call.peer().extension(ID).is_some() && !call.is_subrequest();
    let scoped =
        Kind::listed_by(call.method()).and_then(|it| served.graph.scoped.get_key_value(&it));
    let mut reply = next.run(call).await?;
    let Some((kind, scoped)) = scoped else { return Ok(reply) };
    // A shared cache would give one kind of client the other's list.
    reply.payload_mut().set("cacheScope", private());
    if hides && let Some(entries) = reply.payload_mut().entry(kind.list_key()).items_mut() {
        entries
            .retain(|entry| entry[kind.id_key()].as_str().is_none_or(|id| !scoped.contains(&*id)));
    }
    Ok(reply)
}

async fn list(served: Arc<Served>, params: ListParams, cx: Context) -> Result<Page, Error> {
    require_declared(&cx)?;
    let Served { graph, ttl_ms, page_size, .. } = &*served;
    let start = params.cursor.map_or(Some(0), |cursor| cursor.parse().ok());
    let start = start.filter(|start| *start <= graph.groups.len());
    let start = start.ok_or_else(|| Error::invalid_params("Invalid cursor"))?;
    let view = View::of(graph, &cx).await?;
    let mut rest = (start..graph.groups.len())
        .filter(|&place| view.visible[place] && graph.parents[place].is_empty());
    let page = rest.by_ref().take(*page_size).map(|place| graph.groups[place].summary.clone());
    let groups = page.collect();
    let next_cursor = rest.next().map(|place| place.to_string());
    Ok(Page { groups, next_cursor, ttl_ms: *ttl_ms, cache_scope: private() })
}

async fn get(served: Arc<Served>, params: GetParams, cx: Context) -> Result<Contents, Error> {
    let (graph, name) = (&served.graph, params.name);
    require_declared(&cx)?;
    let shared = served.walks.view_of(&cx);
    let view = shared.get_or_try_init(|| View::of(graph, &cx)).await?;
    let Some(&place) = graph.by_name.get(&name).filter(|&&place| view.visible[place]) else {
        let unknown = Error::invalid_params(format!("Unknown group: {name}"));
        return Err(unknown.with_data(json!({"name": name})));
    };
    let group = &graph.groups[place];
    let [tools, prompts, resources] = KINDS.map(|kind| {
        let members = group.members.iter().filter(|member| member.0 == kind);
        members.filter_map(|member| view.definitions.get(member)).cloned().collect()
    });
    let children = graph.children[place].iter().filter(|&&child| view.visible[child]);
    Ok(Contents {
        instructions: view.instructions(group).map(String::from),
        tools,
        prompts,
        resources,
        groups: children.map(|&child| graph.groups[child].summary.clone()).collect(),
        ttl_ms: served.ttl_ms,
        cache_scope: private(),
    })
}

fn require_declared(cx: &Context) -> Result<(), Error> {
    match cx.peer().extension(ID) {
        Some(_) => Ok(()),
        None => Err(Error::missing_capability(json!({"extensions": {ID: {}}}))),
    }
}
