//! All that can be mounted, brought to one shape.

use std::{borrow::Cow, io, sync::Arc};

use futures_util::future::BoxFuture;
use rmcp::{
    ErrorData, RoleClient, RoleServer, ServerHandler, Service,
    handler::server::router::Router,
    model::{
        CallToolRequest, CallToolRequestParams, CallToolResponse, ClientNotification,
        ClientRequest, Implementation, ProtocolVersion, RequestId, RequestMetaObject, ServerConfig,
        ServerResult, Tool,
    },
    service::{DynService, NotificationContext, RequestContext, ServiceRole},
};

use super::{
    Mount,
    host::{Host, InstanceSource},
    role::MountedServer,
};
use crate::{
    base::Error,
    call::{Context, IntoProvider, Peer, Provider},
    client::Client,
    server::Server,
};

/// What `rmcp` can serve in the role `R`. `K` only keeps the implementations apart, and is inferred.
///
/// | On a | Mount | Instances |
/// | --- | --- | --- |
/// | [`Server`] | A `ServerHandler`, a `Router`, or any other `Service<RoleServer>` as `service.into_dyn()` | One for all callers |
/// | [`Server`] | A function that returns one of those, bare or in an `io::Result` | One for each handshake session, byte stream and stateless HTTP request |
/// | [`Client`] | A `ClientHandler`, or any other `Service<RoleClient>` | One for all connections |
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `rmcp` handler, or a factory of one",
    note = "give a `Service<RoleServer>` that is no `ServerHandler` as `service.into_dyn()`"
)]
pub trait IntoMount<R, K> {
    /// Converts.
    fn into_mount(self) -> Mount;
}

#[allow(unreachable_pub, reason = "they are inferred in other crates")]
mod kind {
    #[derive(Debug)]
    pub struct Handler;
    #[derive(Debug)]
    pub struct Service;
    #[derive(Debug)]
    pub struct Shared<K>(K);
    #[derive(Debug)]
    pub struct Factory<K>(K);
    #[derive(Debug)]
    pub struct FallibleFactory<K>(K);
}

impl<R, K, M: IntoMount<R, K>> IntoProvider<R, (Mount, K)> for M {
    fn into_provider(self) -> impl Provider {
        self.into_mount()
    }
}

impl<K, H: Serves<K>> IntoMount<Server, kind::Shared<K>> for H {
    fn into_mount(self) -> Mount {
        server::<H>(InstanceSource::Shared(self.into_instance()))
    }
}

impl<K, H: Serves<K>, F> IntoMount<Server, kind::Factory<K>> for F
where
    F: Fn() -> H + Send + Sync + 'static,
{
    fn into_mount(self) -> Mount {
        server::<H>(InstanceSource::Factory(Box::new(move || Ok(self().into_instance()))))
    }
}

impl<K, H: Serves<K>, F> IntoMount<Server, kind::FallibleFactory<K>> for F
where
    F: Fn() -> io::Result<H> + Send + Sync + 'static,
{
    fn into_mount(self) -> Mount {
        let make = move || self().map(H::into_instance).map_err(Error::internal);
        server::<H>(InstanceSource::Factory(Box::new(make)))
    }
}

impl<S: Service<RoleClient>> IntoMount<Client, kind::Service> for S {
    fn into_mount(self) -> Mount {
        let service: Box<dyn DynService<RoleClient>> = Box::new(self);
        Mount::of::<S>(Host::new(InstanceSource::Shared(Arc::new(service))))
    }
}

fn server<H>(source: InstanceSource<RoleServer>) -> Mount {
    Mount::of::<H>(MountedServer::new(source))
}

pub(super) type Instance<R> = Arc<dyn Hosted<R>>;

pub(super) type Handling<R> = BoxFuture<'static, Result<<R as ServiceRole>::Resp, ErrorData>>;

/// A service, with the one thing that `rmcp` asks of a handler outside that trait.
pub(super) trait Hosted<R: ServiceRole>: DynService<R> + 'static {
    fn handle(self: Arc<Self>, request: R::PeerReq, context: RequestContext<R>) -> Handling<R> {
        Box::pin(async move { self.handle_request(request, context).await })
    }

    fn tool(&self, _name: &str) -> Option<Tool> {
        None
    }
}

impl<R: ServiceRole> Hosted<R> for Box<dyn DynService<R>> {}

impl<H: ServerHandler> Hosted<RoleServer> for Router<H> {
    fn tool(&self, name: &str) -> Option<Tool> {
        let routed = self.tool_router.get(name).cloned();
        let asks_handler = self.tool_router.transparent_when_not_found;
        routed.or_else(|| asks_handler.then(|| self.service.get_tool(name))?)
    }
}

impl<H: ServerHandler> Hosted<RoleServer> for Direct<H> {
    /// Calls the methods that may ask for input without `rmcp`'s dispatch. That repeats our checks,
    /// and refuses `input_required` in a handshake session, where we can serve it.
    fn handle(
        self: Arc<Self>,
        request: ClientRequest,
        context: RequestContext<RoleServer>,
    ) -> Handling<RoleServer> {
        match request {
            ClientRequest::CallToolRequest(CallToolRequest { params, .. }) => {
                Box::pin(async move {
                    let rmcp_peer = context.peer.clone();
                    let peer = context.extensions.get().map(|cx: &Context| cx.peer().clone());
                    match self.0.call_tool(params, context).await? {
                        CallToolResponse::Complete(result) => {
                            Ok(ServerResult::CallToolResult(result))
                        }
                        asking @ CallToolResponse::InputRequired(_) => Ok(asking.into()),
                        other => Box::pin(check_with_rmcp(other, rmcp_peer, peer)).await,
                    }
                })
            }
            ClientRequest::GetPromptRequest(request) => {
                Box::pin(
                    async move { self.0.get_prompt(request.params, context).await.map(Into::into) },
                )
            }
            ClientRequest::ReadResourceRequest(request) => Box::pin(async move {
                self.0.read_resource(request.params, context).await.map(Into::into)
            }),
            request => {
                Box::pin(async move { Service::handle_request(&*self, request, context).await })
            }
        }
    }

    fn tool(&self, name: &str) -> Option<Tool> {
        self.0.get_tool(name)
    }
}

/// Has `rmcp`'s dispatch say whether this client may get an extension's kind of result.
async fn check_with_rmcp(
    response: CallToolResponse,
    rmcp_peer: rmcp::Peer<RoleServer>,
    client: Option<Peer>,
) -> Result<ServerResult, ErrorData> {
    struct Answers(CallToolResponse);

    impl ServerHandler for Answers {
        async fn call_tool(
            &self,
            _: CallToolRequestParams,
            _: RequestContext<RoleServer>,
        ) -> Result<CallToolResponse, ErrorData> {
            Ok(self.0.clone())
        }
    }

    let capabilities =
        client.and_then(|client| client.capabilities().decode().ok()).unwrap_or_default();
    let mut context = RequestContext::new(RequestId::Number(0), rmcp_peer);
    context.meta = RequestMetaObject::with_client_context(
        ProtocolVersion::LATEST,
        Implementation::default(),
        capabilities,
    );
    let request = CallToolRequest::new(CallToolRequestParams::new("")).into();
    Service::handle_request(&Answers(response), request, context).await
}

/// Every `ServerHandler` is a `Service`. An impl for all services could not reach `get_tool`, and
/// beside the impl for handlers it would leave `K` ambiguous for each of them. So only the services
/// that are known to be no handlers are listed, and any other is boxed with `into_dyn`.
trait Serves<K> {
    fn into_instance(self) -> Instance<RoleServer>;
}

impl<H: ServerHandler> Serves<kind::Handler> for H {
    fn into_instance(self) -> Instance<RoleServer> {
        Arc::new(Direct(self))
    }
}

impl<S: Hosted<RoleServer>> Serves<kind::Service> for S {
    fn into_instance(self) -> Instance<RoleServer> {
        Arc::new(self)
    }
}

/// A `ServerHandler`, known as one.
struct Direct<H>(H);

impl<H: ServerHandler> Service<RoleServer> for Direct<H> {
    async fn handle_request(
        &self,
        request: ClientRequest,
        context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, ErrorData> {
        DynService::handle_request(&self.0, request, context).await
    }

    async fn handle_notification(
        &self,
        notification: ClientNotification,
        context: NotificationContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        Service::handle_notification(&self.0, notification, context).await
    }

    fn get_info(&self) -> ServerConfig {
        ServerHandler::get_info(&self.0)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ServerHandler::supported_protocol_versions(&self.0)
    }
}
