//! The handlers of the core methods, and what they serve from.

use std::sync::Arc;

use super::{discovery, listen, listing, routing};
use crate::{
    base::{Error, Payload},
    call::{Call, Context, Reply, handler::Erased, provider::Mounted},
    protocol::{
        Kind, Request,
        method::{
            CallTool, Complete, Discover, GetPrompt, Initialize, Listen, ReadResource, SetLevel,
            Subscribe, Unsubscribe,
        },
    },
    server::Registry,
};

/// All that a server serves under one revision.
pub(crate) struct CoreMethods {
    pub(crate) registry: Registry,
    pub(crate) providers: Vec<Mounted>,
    pub(crate) instructions: Option<String>,
    /// The capabilities without those of the providers.
    pub(crate) own_capabilities: Payload,
}

impl CoreMethods {
    /// The handler of a request that a client may send.
    pub(crate) fn handler(self: &Arc<Self>, method: &str) -> Option<Erased> {
        let invoke = |kind| {
            let core = self.clone();
            Arc::new(move |cx| routing::invoke(&core, kind, Call::new(cx)))
        };
        Some(match method {
            CallTool::METHOD => invoke(Kind::Tool),
            GetPrompt::METHOD => invoke(Kind::Prompt),
            ReadResource::METHOD => invoke(Kind::Resource),
            Complete::METHOD => self.serve_with(routing::complete),
            Discover::METHOD | Initialize::METHOD => self.serve_with(discovery::describe),
            Listen::METHOD => self.serve_with(listen::listen),
            Subscribe::METHOD | Unsubscribe::METHOD => self.serve_with(listen::subscribe),
            SetLevel::METHOD => self.serve_with(routing::set_level),
            method => {
                let kind = Kind::listed_by(method)?;
                self.serve_with(move |core, call| listing::list(core, kind, call))
            }
        })
    }

    fn serve_with<F>(
        self: &Arc<Self>,
        serve: impl Fn(Arc<Self>, Call) -> F + Send + Sync + 'static,
    ) -> Erased
    where
        F: Future<Output = Result<Reply, Error>> + Send + 'static,
    {
        let core = self.clone();
        Arc::new(move |cx| Box::pin(serve(core.clone(), Call::new(cx))))
    }

    /// A method whose capability is not advertised does not exist, unless a provider may serve it.
    pub(super) fn require(&self, cx: &Context, capability: &str) -> Result<(), Error> {
        let is_advertised = cx.table().capabilities.get(capability).is_some();
        match is_advertised || self.offering(capability).next().is_some() {
            true => Ok(()),
            false => Err(Error::method_not_found(cx.method())),
        }
    }

    /// The providers that may serve the methods of a capability.
    pub(super) fn offering<'a>(&'a self, capability: &'a str) -> impl Iterator<Item = &'a Mounted> {
        self.providers.iter().filter(move |mounted| mounted.may_serve(capability))
    }
}
