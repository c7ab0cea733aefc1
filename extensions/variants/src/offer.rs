//! Which variants a caller is offered, in what order, and which of them a request selects.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use mcp_extend::{Context, Error, Payload};

use crate::{
    HEADER, Hints, META_KEY, Offer, Status, Variants, not_offered, server::Slot, settings_of,
};

/// What holds for one handshake session, or for one stateless request.
pub(crate) struct View {
    /// Indices of the slots, the default first.
    offered: Vec<usize>,
    has_more: bool,
    /// The slot behind each subscribed URI. It is locked for the whole of a change.
    pub(crate) subscriptions: tokio::sync::Mutex<HashMap<String, usize>>,
}

pub(crate) struct Catalog {
    variants: Variants,
    sessions: Mutex<HashMap<u64, Arc<View>>>,
}

/// The choice for one call, which goes inward in its typed map.
#[derive(Clone)]
pub(crate) struct Selection {
    catalog: Arc<Catalog>,
    pub(crate) view: Arc<View>,
    /// `None` where the caller is offered nothing.
    pub(crate) active: Option<usize>,
}

impl Catalog {
    pub(crate) fn new(variants: Variants) -> Self {
        Self { variants, sessions: Mutex::default() }
    }

    pub(crate) fn slots(&self) -> &[Slot] {
        &self.variants.slots
    }

    fn sessions(&self) -> MutexGuard<'_, HashMap<u64, Arc<View>>> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn select(self: &Arc<Self>, cx: &Context) -> Result<Selection, Error> {
        let made = cx.extensions().get::<Selection>();
        if let Some(made) = made.filter(|made| Arc::ptr_eq(&made.catalog, self)) {
            return Ok(made.clone());
        }
        let kept = session_of(cx).and_then(|session| self.sessions().get(&session).cloned());
        let view = kept.unwrap_or_else(|| Arc::new(self.rank(cx)));
        let id = |place: &usize| self.slots()[*place].variant.id.as_str();
        let active = match cx.meta().get(META_KEY).cloned().or_else(|| header_of(cx)) {
            None => view.offered.first(),
            Some(requested) => {
                let found = view.offered.iter().find(|place| requested == id(place));
                let ids = || view.offered.iter().map(id).collect::<Vec<_>>();
                Some(found.ok_or_else(|| not_offered(&requested, &ids()))?)
            }
        };
        Ok(Selection { catalog: self.clone(), active: active.copied(), view })
    }

    fn rank(&self, cx: &Context) -> View {
        let Variants { slots, visible, score, most } = &self.variants;
        let hints = settings_of(cx.peer()).map(|settings| Hints::read(&settings["variantHints"]));
        let (hints, variant) = (hints.unwrap_or_default(), |place: usize| &slots[place].variant);

        let mut offered: Vec<_> = (0..slots.len()).filter(|&it| visible(variant(it), cx)).collect();
        offered.sort_by_cached_key(|&place| {
            let (status, score) = (variant(place).status, score(variant(place), &hints));
            (status == Status::Deprecated, Reverse(score), status != Status::Stable)
        });
        match offered.iter().position(|&place| hints.allow_as_default(variant(place))) {
            Some(default) => offered[..=default].rotate_right(1),
            None => offered.clear(),
        }
        let has_more = offered.len() > *most;
        if let Some(stable) = offered.iter().position(|&it| variant(it).status == Status::Stable)
            && stable >= *most
        {
            offered.swap(stable, most - 1);
        }
        offered.truncate(*most);
        View { offered, has_more, subscriptions: Default::default() }
    }
}

impl Selection {
    pub(crate) fn slot(&self) -> Option<&Slot> {
        self.active.map(|place| &self.catalog.slots()[place])
    }

    pub(crate) fn offered(&self) -> Vec<&Slot> {
        self.view.offered.iter().map(|&place| &self.catalog.slots()[place]).collect()
    }

    pub(crate) fn offer(&self) -> Offer {
        let offered = self.offered();
        let mut variants: Vec<_> = offered.iter().map(|slot| slot.variant.clone()).collect();
        for info in variants.iter_mut().filter_map(|variant| variant.deprecation_info.as_mut()) {
            info.replacement.take_if(|id| offered.iter().all(|slot| slot.variant.id != *id));
        }
        Offer { variants, has_more: self.view.has_more }
    }

    /// Keeps this offer for as long as the handshake session lasts.
    pub(crate) fn keep_for_session(&self, cx: &Context) {
        let Some(session) = session_of(cx) else { return };
        if self.catalog.sessions().insert(session, self.view.clone()).is_none() {
            let (catalog, peer) = (Arc::downgrade(&self.catalog), cx.peer().unrelated());
            tokio::spawn(async move {
                peer.closed().await;
                catalog.upgrade().map(|catalog| catalog.sessions().remove(&session));
            });
        }
    }
}

fn session_of(cx: &Context) -> Option<u64> {
    cx.peer().connection_id().filter(|_| cx.revision().has_handshake())
}

pub(crate) fn header_of(cx: &Context) -> Option<Payload> {
    let header = cx.http()?.headers.get(HEADER)?;
    Some(String::from_utf8_lossy(header.as_bytes()).as_ref().into())
}
