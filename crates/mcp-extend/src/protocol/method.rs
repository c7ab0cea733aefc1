//! Methods as types, and the core methods declared that way.
#![expect(deprecated, reason = "logging, sampling and roots are deprecated, and still served")]

use rmcp::model;
use serde::{Serialize, de::DeserializeOwned};

use crate::base::Payload;

/// What params and results are made of: any serde type that is a JSON object, or `()` for an
/// empty one. [`Payload`] is the untyped form. A type that keeps unknown members, such as a map, gets
/// `_meta` too, so do not echo one.
#[diagnostic::on_unimplemented(note = "derive both `Serialize` and `Deserialize` for `{Self}`")]
pub trait Body: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Body for T {}

/// A request, declared once for its handler, its callers and its middleware.
///
/// ```
/// # #[derive(serde::Serialize, serde::Deserialize)] struct SearchParams { query: String }
/// # #[derive(serde::Serialize, serde::Deserialize)] struct SearchResult { hits: Vec<String> }
/// enum Query {}
///
/// impl mcp_extend::Request for Query {
///     const METHOD: &'static str = "com.example/search";
///     type Params = SearchParams;
///     type Result = SearchResult;
/// }
/// ```
pub trait Request: 'static {
    /// The name on the wire.
    const METHOD: &'static str;
    /// The request's `params`.
    type Params: Body;
    /// The response's `result`.
    type Result: Body;
}

/// A notification, declared once for its handler, its senders and its middleware.
pub trait Notification: 'static {
    /// The name on the wire.
    const METHOD: &'static str;
    /// The notification's `params`.
    type Params: Body;
}

/// Every method: what an untyped layer is for.
#[derive(Debug)]
pub enum Any {}

/// A [`Request`], a [`Notification`] or [`Any`]. `K` only keeps those three apart, and is inferred.
#[diagnostic::on_unimplemented(note = "implement `Request` or `Notification` for `{Self}`")]
pub trait Method<K>: 'static {
    /// The name on the wire, or `None` for every method.
    const NAME: Option<&'static str>;
    /// The method's `params`.
    type Params: Body;
}

mod kind {
    #[derive(Debug)]
    pub enum IsRequest {}
    #[derive(Debug)]
    pub enum IsNotification {}
}

impl<R: Request> Method<kind::IsRequest> for R {
    const NAME: Option<&'static str> = Some(R::METHOD);
    type Params = R::Params;
}

impl<N: Notification> Method<kind::IsNotification> for N {
    const NAME: Option<&'static str> = Some(N::METHOD);
    type Params = N::Params;
}

impl Method<Any> for Any {
    const NAME: Option<&'static str> = None;
    type Params = Payload;
}

/// Declares many methods at once, each as a public type that implements [`Request`] or [`Notification`].
///
/// ```
/// # #[derive(serde::Serialize, serde::Deserialize)] pub struct Lamp { on: bool }
/// mcp_extend::declare_methods! { Request:
///     GetLamp = "com.example/lamp", () => Lamp;
///     SetLamp = "com.example/set-lamp", Lamp => ();
/// }
/// mcp_extend::declare_methods! { Notification:
///     LampChanged = "com.example/lamp-changed", Lamp;
/// }
/// ```
#[macro_export]
macro_rules! declare_methods {
    ($kind:ident: $($name:ident = $method:literal, $params:ty $(=> $result:ty)?;)*) => {$(
        #[doc = concat!("`", $method, "`")]
        #[derive(Debug)]
        pub enum $name {}

        impl $crate::$kind for $name {
            const METHOD: &'static str = $method;
            type Params = $params;
            $(type Result = $result;)?
        }
    )*};
}

declare_methods! { Request:
    Discover = "server/discover", () => model::DiscoverResult;
    Initialize = "initialize", model::InitializeRequestParams => model::InitializeResult;
    Ping = "ping", () => ();
    ListTools = "tools/list", model::PaginatedRequestParams => model::ListToolsResult;
    CallTool = "tools/call", model::CallToolRequestParams => model::CallToolResult;
    ListPrompts = "prompts/list", model::PaginatedRequestParams => model::ListPromptsResult;
    GetPrompt = "prompts/get", model::GetPromptRequestParams => model::GetPromptResult;
    ListResources = "resources/list", model::PaginatedRequestParams => model::ListResourcesResult;
    ListResourceTemplates = "resources/templates/list", model::PaginatedRequestParams => model::ListResourceTemplatesResult;
    ReadResource = "resources/read", model::ReadResourceRequestParams => model::ReadResourceResult;
    Subscribe = "resources/subscribe", model::SubscribeRequestParams => ();
    Unsubscribe = "resources/unsubscribe", model::UnsubscribeRequestParams => ();
    Complete = "completion/complete", model::CompleteRequestParams => model::CompleteResult;
    SetLevel = "logging/setLevel", model::SetLevelRequestParams => ();
    Listen = "subscriptions/listen", model::SubscriptionsListenRequestParams => ();
    Elicit = "elicitation/create", model::ElicitRequestParams => model::ElicitResult;
    CreateMessage = "sampling/createMessage", model::CreateMessageRequestParams => model::CreateMessageResult;
    ListRoots = "roots/list", () => model::ListRootsResult;
}

declare_methods! { Notification:
    Initialized = "notifications/initialized", ();
    Cancelled = "notifications/cancelled", model::CancelledNotificationParam;
    Progress = "notifications/progress", model::ProgressNotificationParam;
    Log = "notifications/message", model::LoggingMessageNotificationParam;
    Acknowledged = "notifications/subscriptions/acknowledged", model::SubscriptionsAcknowledgedNotificationParams;
    ToolsChanged = "notifications/tools/list_changed", ();
    PromptsChanged = "notifications/prompts/list_changed", ();
    ResourcesChanged = "notifications/resources/list_changed", ();
    ResourceUpdated = "notifications/resources/updated", model::ResourceUpdatedNotificationParam;
    RootsChanged = "notifications/roots/list_changed", ();
    ElicitationComplete = "notifications/elicitation/complete", Payload;
}
