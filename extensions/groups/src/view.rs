//! The groups as one caller has them.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use mcp_extend::{Context, Error, Kind, Payload};
use tokio::{sync::OnceCell, time::Instant};

use crate::{
    Group,
    graph::{Graph, spread},
    wire::{KINDS, WALK},
};

/// How long the requests of one walk share a view. A longer walk gets a new one.
const WALK_LIFETIME: Duration = Duration::from_secs(2);

/// Past this many walks, the oldest reads the lists again.
const MOST_WALKS: usize = 64;

/// The groups as one caller has them, at one moment.
pub(crate) struct View {
    pub(crate) definitions: HashMap<(Kind, String), Payload>,
    /// Whether each group has, or leads to, anything for the caller.
    pub(crate) visible: Vec<bool>,
}

impl View {
    /// Reads whole lists through the chain. A layer that caps or ranks a list would let through
    /// what it hides, if it were shown only one group's members.
    pub(crate) async fn of(graph: &Graph, cx: &Context) -> Result<Self, Error> {
        let mut definitions = HashMap::new();
        for kind in KINDS {
            let Some(scoped) = graph.scoped.get(&kind) else { continue };
            for definition in cx.list(kind).await? {
                if let Some(id) = definition[kind.id_key()].as_str().and_then(|id| scoped.get(&*id))
                {
                    definitions.insert((kind, id.clone()), definition);
                }
            }
        }
        let has_content = |group: &Group| match group.members.is_empty() {
            true => group.instructions.is_some(),
            false => group.members.iter().any(|member| definitions.contains_key(member)),
        };
        let visible = spread(graph.groups.iter().map(has_content).collect(), &graph.parents);
        Ok(Self { definitions, visible })
    }

    /// Instructions that name what the caller does not get would mislead it.
    pub(crate) fn instructions<'a>(&self, group: &'a Group) -> Option<&'a str> {
        let mut withheld = group.members.iter().filter(|it| !self.definitions.contains_key(*it));
        group.instructions.as_deref().filter(|text| !withheld.any(|(_, id)| text.contains(id)))
    }
}

/// The views of the walks that are under way, oldest first.
///
/// A view for each group would make a walk quadratic. Only the requests of one walk by one caller
/// share a view, so they learn nothing that the first of them could not have.
#[derive(Default)]
pub(crate) struct Walks(Mutex<VecDeque<Walk>>);

struct Walk {
    /// Random, so that anonymous callers cannot meet in one walk.
    id: u128,
    caller: Option<String>,
    started: Instant,
    view: Arc<OnceCell<View>>,
}

impl Walks {
    /// Where this request's view is kept. Outside a walk, that is a new place.
    pub(crate) fn view_of(&self, cx: &Context) -> Arc<OnceCell<View>> {
        let mut walks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        walks.retain(|walk| walk.started.elapsed() < WALK_LIFETIME);
        let id = cx.meta()[WALK].as_str().filter(|id| id.len() == 32);
        let Some(id) = id.and_then(|id| u128::from_str_radix(&id, 16).ok()) else {
            return Arc::default();
        };
        let caller = cx.caller().map(|caller| caller.id());
        if let Some(walk) = walks.iter().find(|it| it.id == id && it.caller.as_deref() == caller) {
            return walk.view.clone();
        }
        if walks.len() == MOST_WALKS {
            walks.pop_front();
        }
        let (caller, view) = (caller.map(String::from), Arc::<OnceCell<View>>::default());
        walks.push_back(Walk { id, caller, started: Instant::now(), view: view.clone() });
        view
    }
}
