//! What a mount does in each role. It is a trait object, so that a program links only the role it uses.

use futures_util::future::BoxFuture;
use rmcp::{RoleClient, RoleServer};

use super::{
    catalog::{Definitions, Survey},
    host::{Host, Source},
    subscriptions::Subscriptions,
};
use crate::{
    base::{Error, Payload},
    call::{Context, Reply},
    protocol::method::{Listen, Subscribe, Unsubscribe},
};

type Answering<'a> = BoxFuture<'a, Result<Reply, Error>>;

pub(super) trait Side: Send + Sync + 'static {
    fn survey(&self, is_dynamic: bool) -> Result<Survey, Error>;

    fn call<'a>(&'a self, survey: &'a Survey, cx: Context) -> Answering<'a>;

    /// The tool that the handler's `get_tool` knows by this name.
    fn tool(&self, name: &str, cx: &Context) -> Result<Option<Payload>, Error>;

    fn shutdown(&self) -> BoxFuture<'_, ()>;
}

pub(super) struct ServerSide {
    host: Host<RoleServer>,
    definitions: Definitions,
    subscriptions: Subscriptions,
}

impl ServerSide {
    pub(super) fn new(source: Source<RoleServer>) -> Self {
        let (definitions, subscriptions) = Default::default();
        Self { host: Host::new(source), definitions, subscriptions }
    }
}

impl Side for ServerSide {
    fn survey(&self, is_dynamic: bool) -> Result<Survey, Error> {
        Survey::of_server(&self.host.instance()?, is_dynamic)
    }

    fn call<'a>(&'a self, survey: &'a Survey, cx: Context) -> Answering<'a> {
        if cx.is::<Listen>() {
            Box::pin(self.subscriptions.listen(&self.host, survey, cx))
        } else if cx.is::<Subscribe>() || cx.is::<Unsubscribe>() {
            Box::pin(self.subscriptions.pass_on(&self.host, cx))
        } else {
            Box::pin(self.host.call(cx))
        }
    }

    fn tool(&self, name: &str, cx: &Context) -> Result<Option<Payload>, Error> {
        let tool = self.host.instance_for(cx)?.tool(name);
        tool.map(|tool| self.definitions.encode(tool)).transpose()
    }

    fn shutdown(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.host.shutdown())
    }
}

impl Side for Host<RoleClient> {
    fn survey(&self, _: bool) -> Result<Survey, Error> {
        Survey::of_client(&self.instance()?)
    }

    fn call<'a>(&'a self, _: &'a Survey, cx: Context) -> Answering<'a> {
        Box::pin(self.call(cx))
    }

    fn tool(&self, _: &str, _: &Context) -> Result<Option<Payload>, Error> {
        Ok(None)
    }

    fn shutdown(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.shutdown())
    }
}
