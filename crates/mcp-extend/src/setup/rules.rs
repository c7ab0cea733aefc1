//! What an extension may add to the protocol's contracts, beyond payloads.

use std::{fmt, ops::RangeBounds, sync::Arc};

use futures_util::future::BoxFuture;

use crate::{
    Context, Error, Handler, Notification, Payload, Request, Revision,
    method::{
        CallTool, GetPrompt, Listen, PromptsChanged, ReadResource, ResourceUpdated,
        ResourcesChanged, ToolsChanged,
    },
    protocol::{Revisions, headers::Mirror},
};

type SchemaOf = Arc<dyn Fn(&Context) -> Option<Payload> + Send + Sync>;

/// What transports and revisions must know about a custom method. See [`Setup::rules`](crate::Setup::rules).
#[derive(Clone)]
#[must_use]
#[cfg_attr(not(any(feature = "http-client", feature = "http-server")), allow(dead_code))]
pub struct Rules {
    pub(crate) long_lived: bool,
    pub(crate) name_param: Option<String>,
    pub(crate) schema_of: Option<SchemaOf>,
    pub(crate) revisions: Revisions,
}

impl Rules {
    /// Those of an ordinary method.
    pub fn new() -> Self {
        Self { long_lived: false, name_param: None, schema_of: None, revisions: Revisions::ALL }
    }

    /// The request stays open to stream notifications. It has no default timeout, counts among the
    /// [streams](crate::Limits::streams) and not the calls, and each of its messages carries its id
    /// as the subscription id.
    pub fn long_lived(mut self) -> Self {
        self.long_lived = true;
        self
    }

    /// Over HTTP this param is mirrored in `Mcp-Name`: written by the client, checked by the server.
    pub fn name_header(mut self, param: &str) -> Self {
        self.name_param = Some(param.to_owned());
        self
    }

    /// Over HTTP the `arguments` param is mirrored in `Mcp-Param-*` headers, as a tool's is.
    /// `schema_of` finds the input schema, with its `x-mcp-header` annotations, for a call.
    pub fn param_headers(
        mut self,
        schema_of: impl Fn(&Context) -> Option<Payload> + Send + Sync + 'static,
    ) -> Self {
        self.schema_of = Some(Arc::new(schema_of));
        self
    }

    /// Checks the `x-mcp-header` annotations of a schema for [`param_headers`](Self::param_headers).
    pub fn check_param_headers(schema: &Payload) -> Result<(), Error> {
        Mirror::all(schema).map(drop).map_err(Error::invalid)
    }

    /// The method exists only in these protocol versions.
    pub fn revisions(mut self, revisions: impl RangeBounds<Revision>) -> Self {
        self.revisions = Revisions::within(revisions);
        self
    }

    pub(super) fn of_core(method: &str) -> Self {
        match method {
            CallTool::METHOD | GetPrompt::METHOD => Self::new().name_header("name"),
            ReadResource::METHOD => Self::new().name_header("uri"),
            Listen::METHOD => Self::new().long_lived(),
            _ => Self::new(),
        }
    }
}

impl Default for Rules {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rules")
            .field("long_lived", &self.long_lived)
            .field("name_header", &self.name_param)
            .finish_non_exhaustive()
    }
}

type Accept = Arc<
    dyn Fn(Vec<String>, Context) -> BoxFuture<'static, Result<Vec<String>, Error>> + Send + Sync,
>;

/// A key of the `subscriptions/listen` filter, with the notifications that it gates.
///
/// What a [`Notifier`](crate::Notifier) publishes reaches the listeners whose filter admits it.
#[derive(Clone)]
#[must_use]
pub struct ListenKey {
    pub(crate) key: String,
    pub(crate) methods: Vec<&'static str>,
    /// For a list, the param that must be among its values.
    pub(crate) param: Option<String>,
    pub(crate) accept: Option<Accept>,
    /// For a core key, the capability and the setting that offer it.
    pub(crate) capability: Option<(&'static str, &'static str)>,
}

impl ListenKey {
    /// `key: true` asks for every `N`.
    pub fn flag<N: Notification>(key: &str) -> Self {
        Self {
            key: key.to_owned(),
            methods: vec![N::METHOD],
            param: None,
            accept: None,
            capability: None,
        }
    }

    /// `key: [...]` asks for each `N` whose `param` is one of those strings.
    ///
    /// `accept` gets the strings that a caller asked for, and returns those that it may have; only
    /// these are acknowledged. Its error refuses the listen request.
    pub fn list<N: Notification>(
        key: &str,
        param: &str,
        accept: impl Handler<Vec<String>, Vec<String>>,
    ) -> Self {
        let accept: Accept = Arc::new(move |values, cx| Box::pin(accept(values, cx)));
        Self { param: Some(param.to_owned()), accept: Some(accept), ..Self::flag::<N>(key) }
    }

    /// Gates `N` too.
    pub fn and<N: Notification>(mut self) -> Self {
        self.methods.push(N::METHOD);
        self
    }

    pub(crate) const RESOURCES: &str = "resourceSubscriptions";

    pub(crate) fn core() -> Vec<Self> {
        let changes = |name, key: Self| Self { capability: Some((name, "listChanged")), ..key };
        vec![
            changes("tools", Self::flag::<ToolsChanged>("toolsListChanged")),
            changes("prompts", Self::flag::<PromptsChanged>("promptsListChanged")),
            changes("resources", Self::flag::<ResourcesChanged>("resourcesListChanged")),
            Self {
                param: Some("uri".to_owned()),
                capability: Some(("resources", "subscribe")),
                ..Self::flag::<ResourceUpdated>(Self::RESOURCES)
            },
        ]
    }

    pub(crate) fn gates_method(&self, method: &str) -> bool {
        self.methods.contains(&method)
    }

    pub(crate) fn is_offered_by(&self, capabilities: &Payload) -> bool {
        self.capability
            .is_none_or(|(name, setting)| capabilities[name][setting].as_bool() == Some(true))
    }
}

impl fmt::Debug for ListenKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ListenKey")
            .field("key", &self.key)
            .field("methods", &self.methods)
            .finish_non_exhaustive()
    }
}
