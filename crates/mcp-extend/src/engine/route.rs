//! What is fixed about one method: its layers, its handler and its contract.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{incoming, outgoing};
use crate::{
    Call, Error, Payload, Reply, Rules, handler::Erased, input, middleware::Step, payload::key,
    protocol::core,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Receiving,
    Sending,
}

/// Whether a result decodes as some type.
pub(crate) type Check = fn(&Payload) -> Result<(), Error>;

pub(crate) struct Routes {
    pub(crate) receiving: Arc<Route>,
    pub(crate) sending: Arc<Route>,
}

impl Routes {
    pub(crate) fn get(&self, direction: Direction) -> &Arc<Route> {
        match direction {
            Direction::Receiving => &self.receiving,
            Direction::Sending => &self.sending,
        }
    }

    pub(crate) fn contract(&self) -> &Contract {
        &self.receiving.contract
    }
}

/// A chain, from one of its layers inward. Linked, so that a `Next` fits in two registers.
pub(crate) struct Route {
    direction: Direction,
    /// The outermost layer, and what lies inside it.
    pub(crate) layer: Option<(Step, Arc<Route>)>,
    pub(crate) contract: Arc<Contract>,
}

impl Route {
    /// `steps` has the outermost first.
    pub(crate) fn new(
        direction: Direction,
        steps: Vec<Step>,
        contract: &Arc<Contract>,
    ) -> Arc<Self> {
        let route = |layer| Arc::new(Self { direction, layer, contract: contract.clone() });
        steps.into_iter().rfold(route(None), |inside, step| route(Some((step, inside))))
    }

    /// This route, and those that lie inside it.
    pub(crate) fn inward(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(Some(self), |route| route.layer.as_ref().map(|(_, inside)| inside))
    }

    /// What lies inside the innermost layer.
    pub(crate) fn end(&self, call: Call) -> BoxFuture<'_, Result<Reply, Error>> {
        // Whoever started the call watches its own cancellation, but not one that a layer has set.
        if call.cancellation().is(&call.exchange().cancellation) {
            return self.unwatched_end(call);
        }
        let (cancellation, end) = (call.cancellation().clone(), self.unwatched_end(call));
        Box::pin(async move { cancellation.run(end).await? })
    }

    fn unwatched_end(&self, call: Call) -> BoxFuture<'_, Result<Reply, Error>> {
        match self.direction {
            Direction::Receiving => incoming::handle(&self.contract, call),
            Direction::Sending if call.is_notification() => {
                Box::pin(outgoing::send_notification(&self.contract, call))
            }
            Direction::Sending => Box::pin(outgoing::send_request(&self.contract, call)),
        }
    }
}

/// Who has claimed a method.
#[derive(Clone)]
pub(crate) enum Target {
    Request(Erased, Check),
    Notification(Erased),
    /// The provider at this place in the table.
    Provider(usize),
}

#[derive(Default)]
pub(crate) struct Contract {
    pub(crate) core: Option<&'static core::Spec>,
    pub(crate) target: Option<Target>,
    pub(crate) watchers: Vec<Erased>,
    pub(crate) rules: Rules,
    /// Each further `resultType`, with the extension that the peer must have advertised.
    pub(crate) result_types: Vec<(String, String)>,
    /// Extensions that providers advertise. We cannot know which result types they add.
    pub(crate) foreign_extensions: Vec<String>,
}

impl Contract {
    /// Checks a result that a layer or provider made. `expected` is the caller's type for it.
    pub(crate) fn check<M>(&self, reply: &Reply<M>, expected: Option<Check>) -> Result<(), String> {
        if !reply.is_object() || !(reply.meta().is_null() || reply.meta().is_object()) {
            return Err("a result and its `_meta` must be objects".to_owned());
        }
        if !reply.is_complete()
            || reply.get(&key::RESULT_TYPE).is_some_and(|name| !name.is_string())
        {
            return self.check_result_type(reply);
        }
        let check = match (self.core, expected, &self.target) {
            (Some(spec), ..) => return spec.check(reply),
            (_, Some(check), _) | (_, _, &Some(Target::Request(_, check))) => check,
            _ => return Ok(()),
        };
        check(reply).map_err(|error| error.to_string())
    }

    pub(crate) fn check_result_type(&self, result: &Payload) -> Result<(), String> {
        let name = &result[&*key::RESULT_TYPE];
        match name.as_str().as_deref() {
            Some("input_required")
                if self.core.is_some_and(|spec| core::takes_input(spec.method)) =>
            {
                input::check_result(result)
            }
            Some(name)
                if name != "input_required" && self.extensions_behind(name).next().is_some() =>
            {
                Ok(())
            }
            _ => Err(format!("the method has no `resultType` {name}")),
        }
    }

    /// The extensions of which any one makes `result_type` valid.
    pub(crate) fn extensions_behind<'a>(
        &'a self,
        result_type: &'a str,
    ) -> impl Iterator<Item = &'a String> {
        let declared = self
            .result_types
            .iter()
            .find(|(name, _)| name == result_type)
            .map(|(_, extension)| extension);
        declared
            .into_iter()
            .chain(self.foreign_extensions.iter().filter(move |_| declared.is_none()))
    }
}
