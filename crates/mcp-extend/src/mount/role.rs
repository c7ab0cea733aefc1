//! What a mount does in each role. It is a trait object, so that a program links only the role it uses.

use futures_util::future::BoxFuture;
use rmcp::{RoleClient, RoleServer};

use super::{
    description::{Definitions, Description},
    host::{Host, InstanceSource},
    subscriptions::Subscriptions,
};
use crate::{
    base::{Error, Payload},
    call::{Context, Reply},
    protocol::method::{Listen, Subscribe, Unsubscribe},
};

type Answering<'a> = BoxFuture<'a, Result<Reply, Error>>;

pub(super) trait MountedRole: Send + Sync + 'static {
    /// Describes the handler, and tells which of these tools its `get_tool` knows.
    fn inspect(&self, tools: &[String]) -> Result<(Description, Vec<String>), Error>;

    fn call<'a>(&'a self, description: &'a Description, cx: Context) -> Answering<'a>;

    /// The tool that the handler's `get_tool` knows by this name.
    fn tool(&self, name: &str, cx: &Context) -> Result<Option<Payload>, Error>;

    fn shutdown(&self) -> BoxFuture<'_, ()>;
}

pub(super) struct MountedServer {
    host: Host<RoleServer>,
    definitions: Definitions,
    subscriptions: Subscriptions,
}

impl MountedServer {
    pub(super) fn new(source: InstanceSource<RoleServer>) -> Self {
        let (definitions, subscriptions) = Default::default();
        Self { host: Host::new(source), definitions, subscriptions }
    }

    async fn serve(&self, cx: Context) -> Result<Reply, Error> {
        let session = self.host.session(&cx)?;
        // As under `rmcp`, the instance that will run the tool says what its headers mirror.
        if let Some(tool) = cx.mirrored_tool().and_then(|name| session.handler().tool(&name)) {
            cx.check_mirrored_arguments(&self.definitions.encode(tool)?)?;
        }
        self.host.serve(&session, cx).await
    }
}

impl MountedRole for MountedServer {
    fn inspect(&self, tools: &[String]) -> Result<(Description, Vec<String>), Error> {
        let handler = self.host.instance()?;
        let known = tools.iter().filter(|name| handler.tool(name).is_some()).cloned().collect();
        Ok((Description::of_server(&handler)?, known))
    }

    fn call<'a>(&'a self, description: &'a Description, cx: Context) -> Answering<'a> {
        if cx.is::<Listen>() {
            Box::pin(self.subscriptions.listen(&self.host, description, cx))
        } else if cx.is::<Subscribe>() || cx.is::<Unsubscribe>() {
            Box::pin(self.subscriptions.pass_on(&self.host, cx))
        } else {
            Box::pin(self.serve(cx))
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

impl MountedRole for Host<RoleClient> {
    fn inspect(&self, _: &[String]) -> Result<(Description, Vec<String>), Error> {
        Ok((Description::of_client(&self.instance()?)?, Vec::new()))
    }

    fn call<'a>(&'a self, _: &'a Description, cx: Context) -> Answering<'a> {
        Box::pin(self.call(cx))
    }

    fn tool(&self, _: &str, _: &Context) -> Result<Option<Payload>, Error> {
        Ok(None)
    }

    fn shutdown(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.shutdown())
    }
}
