use std::fmt;

use mcp_extend::{Context, Payload, Revision, Server};

use crate::{Hints, Status, Variant};

type Visible = dyn Fn(&Variant, &Context) -> bool + Send + Sync;
type Score = dyn Fn(&Variant, &Hints) -> i64 + Send + Sync;

/// The extension, for a server. A client has [`VariantsHost`](crate::VariantsHost).
///
/// With no variant at all it advertises nothing, and refuses each request that selects one.
#[must_use]
pub struct Variants {
    pub(crate) slots: Vec<Slot>,
    pub(crate) visible: Box<Visible>,
    pub(crate) score: Box<Score>,
    pub(crate) most: usize,
}

impl Variants {
    /// None yet.
    pub fn new() -> Self {
        Self {
            slots: Vec::new(),
            visible: Box::new(|_, _| true),
            score: Box::new(|variant, hints| hints.score(variant)),
            most: usize::MAX,
        }
    }

    /// Adds a variant, which `server` serves with its own entries, mounts, layers and extensions.
    /// Of two that rank alike, the first added is first.
    pub fn variant(mut self, variant: Variant, server: Server) -> Self {
        self.slots.push(Slot { variant, server });
        self
    }

    /// Offers a variant only where `visible` says so. To others it does not exist.
    ///
    /// Decide by [`Context::caller`] or [`Context::http`]: this is also asked before any layer has
    /// run. A handshake session keeps the answers that it got at its start.
    pub fn visible(
        mut self,
        visible: impl Fn(&Variant, &Context) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.visible = Box::new(visible);
        self
    }

    /// Ranks by `score`, highest first, in place of [`Hints::score`]. It must give the same answer
    /// each time. Deprecated variants still come last, and the first is still a stable one.
    pub fn rank_by(
        mut self,
        score: impl Fn(&Variant, &Hints) -> i64 + Send + Sync + 'static,
    ) -> Self {
        self.score = Box::new(score);
        self
    }

    /// Offers each client only its best `most`, which is at least 2. By default it is offered all.
    pub fn offer_at_most(mut self, most: usize) -> Self {
        self.most = most;
        self
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let variants = || self.slots.iter().map(|slot| &slot.variant);
        let mut faults = Vec::new();
        for (index, Variant { id, deprecation_info, .. }) in variants().enumerate() {
            if id.is_empty() {
                faults.push("a variant has no id; give it one".to_owned());
            } else if variants().take(index).any(|earlier| earlier.id == *id) {
                faults.push(format!("two variants are called `{id}`; rename one"));
            }
            if let Some(other) = deprecation_info.as_ref().and_then(|it| it.replacement.as_ref())
                && variants().all(|variant| variant.id != *other)
            {
                faults.push(format!("`{other}`, the replacement of `{id}`, is not a variant"));
            }
        }
        if !self.slots.is_empty() && variants().all(|variant| variant.status != Status::Stable) {
            faults.push("no variant is stable; add one, to be the default".to_owned());
        }
        if self.most < 2 {
            faults.push("`offer_at_most` leaves no fallback; make it 2 or more".to_owned());
        }
        if faults.is_empty() { Ok(()) } else { Err(faults.join(", and ")) }
    }
}

impl Default for Variants {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Variants {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.slots.iter().map(|slot| &slot.variant)).finish()
    }
}

pub(crate) struct Slot {
    pub(crate) variant: Variant,
    pub(crate) server: Server,
}

impl Slot {
    pub(crate) fn capabilities(&self, revision: Revision) -> &Payload {
        self.server.config().capabilities(revision)
    }
}
