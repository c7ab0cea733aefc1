//! One method's layers and its handler.

use std::sync::{Arc, atomic::Ordering};

use super::handler::{Erased, Handled};
use crate::call::{Call, Contract, Step};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Receiving,
    Sending,
}

pub(crate) struct Routes {
    pub(crate) receiving: Arc<Route>,
    pub(crate) sending: Arc<Route>,
    /// All who get the method as a notification, in turn. `None` if it cannot arrive as one.
    pub(crate) subscribers: Option<Vec<Erased>>,
}

/// What lies inside the innermost layer.
#[derive(Clone)]
pub(crate) struct End {
    pub(crate) request: Erased,
    pub(crate) notification: Erased,
}

/// A chain, from one of its layers inward. It is a linked list, so that a `Next` is two words.
pub(crate) struct Route {
    /// The outermost layer, and what lies inside it.
    pub(crate) layer: Option<(Step, Arc<Route>)>,
    pub(crate) contract: Arc<Contract>,
    end: End,
}

impl Route {
    /// `steps` has the outermost first.
    pub(crate) fn new(steps: Vec<Step>, contract: &Arc<Contract>, end: End) -> Arc<Self> {
        let route = |layer| Arc::new(Self { layer, contract: contract.clone(), end: end.clone() });
        steps.into_iter().rfold(route(None), |inside, step| route(Some((step, inside))))
    }

    /// This route, and those that lie inside it.
    pub(crate) fn inward(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(Some(self), |route| route.layer.as_ref().map(|(_, inside)| inside))
    }

    /// Gives a call that has passed all layers to its handler.
    pub(crate) fn finish(&self, call: Call) -> Handled {
        let handler = if call.is_notification() {
            if let Some(reached_end) = call.exchange().reached_end() {
                reached_end.store(true, Ordering::Relaxed);
            }
            &self.end.notification
        } else {
            &self.end.request
        };
        // Whoever started the call watches its cancellation. One that a layer has set is watched here.
        if call.cancellation().is(&call.exchange().cancellation) {
            return handler(call.into_context());
        }
        let (cancellation, handling) = (call.cancellation().clone(), handler(call.into_context()));
        Box::pin(async move { cancellation.run(handling).await? })
    }
}
