//! Between our messages and `rmcp`'s. A core message is decoded by its method, since `rmcp`'s enums
//! would guess a variant by shape. Those of the extensions that `rmcp` knows are left to it.

use std::mem;

use rmcp::{
    RoleClient, RoleServer,
    model::{
        CallToolRequest, CallToolRequestParams, ClientNotification, ClientRequest, ClientResult,
        EmptyResult, GetMeta, InitializeRequestParams, RequestMetaObject, ServerNotification,
        ServerPeerInfo, ServerRequest, ServerResult,
    },
    service::{RunningService, ServiceRole, serve_directly},
};
use serde::{Serialize, de::DeserializeOwned};

use super::peer_loop::{Callbacks, LoopTransport};
use crate::{
    base::{Error, Payload, key},
    call::{Peer, Reply, invalid_params},
    protocol::{
        Message, Notification, Request, content, core,
        method::{
            Acknowledged, CallTool, Cancelled, Complete, CreateMessage, Discover, Elicit,
            GetPrompt, Initialize, Initialized, ListPrompts, ListResourceTemplates, ListResources,
            ListRoots, ListTools, Listen, Log, Ping, Progress, PromptsChanged, ReadResource,
            ResourceUpdated, ResourcesChanged, RootsChanged, SetLevel, Subscribe, ToolsChanged,
            Unsubscribe,
        },
    },
};

/// What differs between `rmcp`'s two roles.
pub(super) trait Codec: ServiceRole<Info: Default> {
    /// A request that arrived, and apart from it its `_meta`, as a handler expects them.
    fn request(message: &Message) -> Result<(Self::PeerReq, RequestMetaObject), Error>;

    /// A notification that arrived.
    fn notification(message: &Message) -> Result<Self::PeerNot, Error>;

    /// The peer's result for a request of the handler.
    fn result(method: &str, result: &Payload, is_custom: bool) -> Result<Self::PeerResp, Error>;

    /// Whether `rmcp` has no type for a request of the handler.
    fn is_custom(request: &Self::Req) -> bool;

    /// The handler's result.
    fn reply(result: Self::Resp) -> Result<Reply, Error> {
        Reply::new(result)
    }

    /// What `rmcp` would know about this peer.
    fn peer_info(peer: &Peer) -> Option<Self::PeerInfo>;

    /// Starts `rmcp`'s loop.
    fn serve(
        callbacks: Callbacks<Self>,
        port: LoopTransport<Self>,
        peer: &Peer,
    ) -> RunningService<Self, Callbacks<Self>>;
}

/// Decodes `$json` as the variant of `$union` that stands for `$method`, and else as `rmcp` would.
macro_rules! by_method {
    ($method:expr, $json:expr, $union:ident { $($name:pat $(if $guard:expr)? => $variant:ident,)* }) => {
        match $method {
            $($name $(if $guard)? => decode(&$json).map($union::$variant),)*
 _ => decode::<$union>(&$json),
        }
    };
}

/// `Payload::decode` would compile each of `rmcp`'s types a second time, to name the faulty member.
fn decode<T: DeserializeOwned>(json: &Payload) -> Result<T, Error> {
    Ok(serde_json::from_str(&json.to_json())?)
}

impl Codec for RoleServer {
    fn request(message: &Message) -> Result<(ClientRequest, RequestMetaObject), Error> {
        if message.is::<CallTool>()
            && let Some(call) = plain_tool_call(message.params())
        {
            return Ok(call);
        }
        let json = envelope(message);
        let request = by_method!(message.method(), json, ClientRequest {
            CallTool::METHOD => CallToolRequest,
            Discover::METHOD => DiscoverRequest,
            Initialize::METHOD => InitializeRequest,
            Ping::METHOD => PingRequest,
            ListTools::METHOD => ListToolsRequest,
            ListPrompts::METHOD => ListPromptsRequest,
            GetPrompt::METHOD => GetPromptRequest,
            ListResources::METHOD => ListResourcesRequest,
            ListResourceTemplates::METHOD => ListResourceTemplatesRequest,
            ReadResource::METHOD => ReadResourceRequest,
            Subscribe::METHOD => SubscribeRequest,
            Unsubscribe::METHOD => UnsubscribeRequest,
            Complete::METHOD => CompleteRequest,
            SetLevel::METHOD => SetLevelRequest,
            Listen::METHOD => SubscriptionsListenRequest,
        });
        request.map(split_meta).map_err(invalid_params)
    }

    fn notification(message: &Message) -> Result<ClientNotification, Error> {
        by_method!(message.method(), envelope(message), ClientNotification {
            Cancelled::METHOD => CancelledNotification,
            Progress::METHOD => ProgressNotification,
            Initialized::METHOD => InitializedNotification,
            RootsChanged::METHOD => RootsListChangedNotification,
        })
    }

    fn is_custom(request: &ServerRequest) -> bool {
        matches!(request, ServerRequest::CustomRequest(_))
    }

    fn result(method: &str, result: &Payload, is_custom: bool) -> Result<ClientResult, Error> {
        if is_bare(method, result) {
            return Ok(ClientResult::EmptyResult(EmptyResult {}));
        }
        by_method!(method, result, ClientResult {
            CreateMessage::METHOD => CreateMessageResult,
            ListRoots::METHOD => ListRootsResult,
            Elicit::METHOD => ElicitResult,
            _ if is_custom => CustomResult,
        })
    }

    fn reply(result: ServerResult) -> Result<Reply, Error> {
        match result {
            // Their types already say all that the contract does.
            ServerResult::CallToolResult(result) => {
                content::tool_result(result).map(Reply::trusted)
            }
            ServerResult::ReadResourceResult(result) => {
                content::resource_result(result).map(Reply::trusted)
            }
            result => Reply::new(result),
        }
    }

    fn peer_info(peer: &Peer) -> Option<InitializeRequestParams> {
        // The stateless requests of one byte stream each say who they are from.
        (peer.revision().has_handshake() || peer.connection_id().is_none()).then(|| {
            let info = peer.info().is_object().then(|| decode(peer.info()).ok()).flatten();
            let capabilities = decode(peer.capabilities()).unwrap_or_default();
            InitializeRequestParams::new(capabilities, info.unwrap_or_default())
                .with_protocol_version(peer.revision().into())
        })
    }

    fn serve(
        callbacks: Callbacks<Self>,
        port: LoopTransport<Self>,
        peer: &Peer,
    ) -> RunningService<Self, Callbacks<Self>> {
        serve_directly(callbacks, port, Self::peer_info(peer))
    }
}

impl Codec for RoleClient {
    fn request(message: &Message) -> Result<(ServerRequest, RequestMetaObject), Error> {
        let request = by_method!(message.method(), envelope(message), ServerRequest {
            Ping::METHOD => PingRequest,
            CreateMessage::METHOD => CreateMessageRequest,
            ListRoots::METHOD => ListRootsRequest,
            Elicit::METHOD => ElicitRequest,
        });
        request.map(split_meta).map_err(invalid_params)
    }

    fn notification(message: &Message) -> Result<ServerNotification, Error> {
        let notification = by_method!(message.method(), envelope(message), ServerNotification {
            Cancelled::METHOD => CancelledNotification,
            Progress::METHOD => ProgressNotification,
            Log::METHOD => LoggingMessageNotification,
            ResourceUpdated::METHOD => ResourceUpdatedNotification,
            ResourcesChanged::METHOD => ResourceListChangedNotification,
            ToolsChanged::METHOD => ToolListChangedNotification,
            PromptsChanged::METHOD => PromptListChangedNotification,
            Acknowledged::METHOD => SubscriptionsAcknowledgedNotification,
        });
        notification.map_err(invalid_params)
    }

    fn is_custom(request: &ClientRequest) -> bool {
        matches!(request, ClientRequest::CustomRequest(_))
    }

    fn result(method: &str, result: &Payload, is_custom: bool) -> Result<ServerResult, Error> {
        if !is_custom && result.get(&key::RESULT_TYPE).is_some_and(|name| name != "complete") {
            return decode(result);
        }
        if is_bare(method, result) {
            return Ok(ServerResult::EmptyResult(EmptyResult {}));
        }
        by_method!(method, result, ServerResult {
            CallTool::METHOD => CallToolResult,
            Discover::METHOD => DiscoverResult,
            ListTools::METHOD => ListToolsResult,
            ListPrompts::METHOD => ListPromptsResult,
            GetPrompt::METHOD => GetPromptResult,
            ListResources::METHOD => ListResourcesResult,
            ListResourceTemplates::METHOD => ListResourceTemplatesResult,
            ReadResource::METHOD => ReadResourceResult,
            Complete::METHOD => CompleteResult,
            _ if is_custom => CustomResult,
        })
    }

    fn peer_info(peer: &Peer) -> Option<ServerPeerInfo> {
        let capabilities = decode(peer.capabilities()).unwrap_or_default();
        let mut info = ServerPeerInfo::new(peer.revision().into(), capabilities);
        info.server_info = decode(peer.info()).ok();
        Some(info)
    }

    fn serve(
        callbacks: Callbacks<Self>,
        port: LoopTransport<Self>,
        peer: &Peer,
    ) -> RunningService<Self, Callbacks<Self>> {
        serve_directly(callbacks, port, Self::peer_info(peer))
    }
}

/// Decodes each member once. A call with more to it, or with a fault, is left to `rmcp`'s types.
fn plain_tool_call(params: &Payload) -> Option<(ClientRequest, RequestMetaObject)> {
    let mut call = CallToolRequestParams::new(params[&*key::NAME].as_str()?.into_owned());
    let mut meta = RequestMetaObject::new();
    for (name, value) in params.members() {
        match &*name {
            "name" => {}
            "arguments" => call.arguments = Some(decode(value).ok()?),
            "_meta" => meta = decode(value).ok()?,
            _ => return None,
        }
    }
    Some((CallToolRequest::new(call).into(), meta))
}

fn envelope(message: &Message) -> Payload {
    let json = Payload::object().with("method", message.method());
    if message.params.is_absent() { json } else { json.with("params", message.params.clone()) }
}

fn split_meta<T: GetMeta>(mut request: T) -> (T, T::Metadata) {
    let meta = mem::take(request.get_meta_mut());
    (request, meta)
}

/// Whether `rmcp` has `EmptyResult` for this.
fn is_bare(method: &str, result: &Payload) -> bool {
    match method {
        Ping::METHOD | SetLevel::METHOD | Subscribe::METHOD | Unsubscribe::METHOD => true,
        _ => core::find(method).is_none() && result.members().len() == 0,
    }
}

/// A request or notification of the handler.
pub(super) fn message(sent: &impl Serialize) -> Result<Message, Error> {
    let mut json = Payload::encode(sent)?;
    let params = json.remove("params").unwrap_or_else(Payload::absent);
    Ok(Message::raw(&json["method"].as_str().unwrap_or_default(), params))
}
