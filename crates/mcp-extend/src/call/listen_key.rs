use std::{fmt, sync::Arc};

use futures_util::future::BoxFuture;

use crate::{
    base::{Error, Payload},
    call::{Context, Handler},
    protocol::{
        Notification,
        method::{PromptsChanged, ResourceUpdated, ResourcesChanged, ToolsChanged},
    },
};

type Accept = Arc<
    dyn Fn(Vec<String>, Context) -> BoxFuture<'static, Result<Vec<String>, Error>> + Send + Sync,
>;

/// A key of the `subscriptions/listen` filter, with the notifications that it asks for.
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

    /// Makes the key ask for `N` too.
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
