//! A running member.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use mcp_extend::{Call, Error, Kind, Payload, Reply, Upstream, UpstreamBuilder, code};
use tokio::time::timeout;

use super::{absence::Absence, task_ids};

pub(super) struct Source {
    pub(super) name: String,
    pub(super) upstream: Upstream,
    task_prefix: task_ids::Prefix,
    tools: HashMap<String, ToolSettings>,
    pub(super) prefixes: Prefixes,
    pub(super) absence: Absence,
}

/// How the URIs and custom methods start that the application has assigned to a member.
#[derive(Debug, Default)]
pub(super) struct Prefixes {
    pub(super) uris: Vec<String>,
    pub(super) methods: Vec<String>,
}

#[derive(Debug, Default)]
pub(super) struct ToolSettings {
    pub(super) name: Option<String>,
    pub(super) description: Option<String>,
    is_used: AtomicBool,
}

/// All pages of a list.
#[derive(Clone, Default)]
pub(super) struct Pages {
    pub(super) entries: Vec<Payload>,
    /// The shortest time for which one of them may be cached. `None` if the member has no such list.
    pub(super) ttl_ms: Option<i64>,
}

impl Source {
    pub(super) fn new(
        name: String,
        upstream: UpstreamBuilder,
        tools: HashMap<String, ToolSettings>,
        prefixes: Prefixes,
        wait: Duration,
    ) -> Self {
        let task_prefix = task_ids::Prefix::new(&name);
        Self {
            upstream: task_prefix.install(upstream).name(&name).always_translate().build(),
            name,
            task_prefix,
            tools,
            prefixes,
            absence: Absence::new(wait),
        }
    }

    pub(super) fn call(&self, call: Call) -> impl Future<Output = Result<Reply, Error>> {
        self.task_prefix.call(&self.upstream, call)
    }

    /// Each renamed tool's own name and new name.
    pub(super) fn renames(&self) -> impl Iterator<Item = (&str, &str)> {
        self.tools.iter().filter_map(|(own, tool)| Some((own.as_str(), tool.name.as_deref()?)))
    }

    /// The definition of a tool or prompt as callers see it.
    pub(super) fn expose(&self, kind: Kind, own: &str, mut definition: Payload) -> Payload {
        let settings = self.tools.get(own).filter(|_| kind == Kind::Tool);
        if let Some(settings) = settings {
            settings.is_used.store(true, Ordering::Relaxed);
            if let Some(description) = &settings.description {
                definition.set("description", description.as_str());
            }
        }
        let name = settings.and_then(|settings| settings.name.clone());
        definition.with("name", name.unwrap_or_else(|| format!("{}_{own}", self.name)))
    }

    pub(super) fn unused_settings(&self) -> impl Iterator<Item = String> {
        let unused = self.tools.iter().filter(|(_, tool)| !tool.is_used.load(Ordering::Relaxed));
        unused.map(|(own, _)| {
            format!("the upstream `{}` lists no tool {own:?} to rename or describe", self.name)
        })
    }

    pub(super) async fn warm_up(&self) {
        if let Ok(Err(error)) = timeout(self.absence.wait(), self.upstream.warm_up()).await {
            tracing::warn!(upstream = self.name, %error, "an upstream could not be started");
        }
    }

    /// One of the four lists. Some servers fail or never answer a method that they do not advertise.
    pub(super) async fn entries(&self, kind: Kind, call: &Call) -> Result<Pages, Error> {
        if kind != Kind::Tool {
            let capability = if kind == Kind::Prompt { "prompts" } else { "resources" };
            let offered = self.upstream.capabilities(call).await;
            if offered.is_ok_and(|offered| offered.get(capability).is_none()) {
                return Ok(Pages::default());
            }
        }
        self.pages(call, kind.list_key()).await
    }

    /// Follows a list's cursors. A member that lacks the method has no entries.
    pub(super) async fn pages(&self, call: &Call, key: &str) -> Result<Pages, Error> {
        let (mut pages, mut request) = (Pages::default(), call.clone());
        // An entry takes up to 1 KiB once it is indexed and renamed, however short it is.
        let (limit, most) = (call.limits().pages, call.limits().memory >> 10);
        for _ in 0..limit {
            let page = match self.call(request.clone()).await {
                Err(error) if error.code() == code::METHOD_NOT_FOUND => return Ok(pages),
                outcome => outcome?,
            };
            // Go writes an empty list as `null`.
            if !page.get(key).is_some_and(|list| list.is_array() || list.is_null()) {
                return Err(Error::internal(format!("a page has no list `{key}`")));
            }
            if pages.entries.len() + page[key].iter_items().count() > most {
                let text =
                    format!("The list `{key}` has more than the {most} entries that fit in memory");
                return Err(Error::new(code::OVERLOADED, text));
            }
            pages.entries.extend(page[key].iter_items());
            let ttl_ms = page["ttlMs"].as_i64().unwrap_or(0).max(0);
            pages.ttl_ms = Some(pages.ttl_ms.map_or(ttl_ms, |earlier| earlier.min(ttl_ms)));
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                Some(cursor) => request.params_mut().set("cursor", &*cursor),
                None => return Ok(pages),
            }
        }
        Err(Error::internal(format!("the list `{key}` has more than {limit} pages")))
    }
}
