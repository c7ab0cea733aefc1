//! Several upstreams as one provider.

mod absence;
mod builder;
mod custom;
mod directory;
mod listen;
mod listing;
mod names;
mod opening;
mod resources;
mod source;
mod task_ids;

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures_util::future::join_all;
use mcp_extend::{
    Call, Context, Error, Kind, Manifest, Payload, Provider, Reply, Request, Revision, code,
    method::{
        CallTool, Complete, Discover, GetPrompt, Initialize, Listen, Ping, ReadResource, SetLevel,
        Subscribe, Unsubscribe,
    },
};

pub use self::builder::{GatewayBuilder, Member, NameError};
use self::{names::Names, resources::Resources, source::Source};

/// How many different clashes and unusable entries are logged and remembered.
const MAX_FAULTS: usize = 1000;

/// Several [`Upstream`](mcp_extend::Upstream)s as one [`Provider`]. Clones are handles to the same one.
///
/// | What | Is known as | Goes to |
/// | --- | --- | --- |
/// | A tool or prompt | `NAME_tool` | The member with the longest name that fits |
/// | A resource | Its own URI | The first member that lists it, has a template for it, or named it to this caller. Failing that, the one whose URIs start most like it. |
/// | A task | `NAME:id` | That member |
/// | A custom request or notification | Its own method | The member with the capability or extension that the method is named after |
/// | A notification of the protocol | Its own method | All members |
///
/// Where that names no member, or several, the request fails and none of them sees it.
/// [`Member::uri_prefix`] and [`Member::method_prefix`] decide such cases.
///
/// Members are asked side by side. One that fails or is [slow](GatewayBuilder::wait) is left out of
/// the answer, and when it is back the caller is told that the lists have changed.
///
/// To keep callers from each other's tasks, wrap it in `mcp_extend_tasks::PrivateTasks`.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

struct Shared {
    sources: Vec<Arc<Source>>,
    names: Names,
    resources: Resources,
    hidden_extensions: Vec<String>,
    faults: Mutex<BTreeSet<String>>,
}

impl Gateway {
    /// Starts the configuration.
    pub fn builder() -> GatewayBuilder {
        GatewayBuilder::default()
    }

    /// The members that have failed and never given a list, each with its latest error.
    pub fn unreachable(&self) -> Vec<(&str, Error)> {
        let sources = self.0.sources.iter();
        sources
            .filter_map(|source| Some((source.name.as_str(), source.absence.failure()?)))
            .collect()
    }

    /// What was wrong with the lists so far: clashes, entries that had to be left out, and settings
    /// for tools that no list had.
    pub fn mismatches(&self) -> Vec<String> {
        let unused = self.0.sources.iter().flat_map(|source| source.unused_settings());
        lock(&self.0.faults).iter().cloned().chain(unused).collect()
    }
}

impl Shared {
    /// Logs a fault of a list, the first time that it is seen.
    fn report(&self, fault: String) {
        let mut faults = lock(&self.faults);
        if faults.len() < MAX_FAULTS && !faults.contains(&fault) {
            tracing::warn!("{fault}");
            faults.insert(fault);
        }
    }

    /// Puts the member's own name for a tool or prompt into `holder`, and gives the member's place.
    fn resolve(&self, kind: Kind, holder: &mut Payload) -> Result<usize, Error> {
        let name = holder["name"].as_str().unwrap_or_default();
        let Some((place, own)) = self.names.route(kind, &name) else {
            return Err(Error::invalid_params(format!("Unknown {kind}: {name}")));
        };
        let own = Payload::from(own);
        holder.set("name", own);
        Ok(place)
    }

    async fn invoke(&self, kind: Kind, mut call: Call) -> Result<Reply, Error> {
        let place = self.resolve(kind, call.params_mut())?;
        let audience = absence::Audience::of(&call);
        let reply = self.sources[place].call(call).await?;
        self.resources.note_links(&audience, place, &reply);
        Ok(reply)
    }

    async fn complete(&self, mut call: Call) -> Result<Reply, Error> {
        let outcome = if call.params()["ref"]["type"] == "ref/prompt" {
            let place = self.resolve(Kind::Prompt, call.params_mut().entry("ref"))?;
            self.sources[place].call(call).await
        } else {
            self.serve_resource(&call.params()["ref"]["uri"], &call).await
        };
        match outcome {
            // The caller was offered completions because another member has them.
            Err(error) if error.code() == code::METHOD_NOT_FOUND => {
                Reply::new(serde_json::json!({"completion": {"values": []}}))
            }
            outcome => outcome,
        }
    }

    async fn serve_task(&self, call: Call) -> Result<Reply, Error> {
        let place = self.task_owner(&call.params()[task_ids::KEY]);
        let place = place.ok_or_else(|| Error::invalid_params("Task not found"))?;
        self.sources[place].call(call).await
    }

    fn task_owner(&self, id: &Payload) -> Option<usize> {
        self.names.place(task_ids::member(&id.as_str()?)?)
    }

    /// The member that was given the longest prefix of `text`.
    fn place_by_prefix(&self, text: &str, prefixes: fn(&Source) -> &Vec<String>) -> Option<usize> {
        let claims = self.sources.iter().enumerate().flat_map(|(place, source)| {
            let fitting = prefixes(source).iter().filter(|prefix| text.starts_with(*prefix));
            fitting.map(move |prefix| (Reverse(prefix.len()), place))
        });
        claims.min().map(|(_, place)| place)
    }

    /// Gives a notification or a setting to all members. None of them can fail it.
    async fn broadcast(&self, call: Call) -> Result<Reply, Error> {
        let tell = async |source: &Arc<Source>| {
            let outcome = tokio::time::timeout(source.absence.wait(), source.call(call.clone()));
            if let Ok(Err(error)) = outcome.await {
                tracing::debug!(upstream = source.name, %error, "a message was not passed on");
            }
        };
        join_all(self.sources.iter().map(tell)).await;
        Ok(Reply::empty())
    }

    /// Serves all but calls of tools and prompts, whose future stays small that way.
    async fn serve_other(&self, call: Call) -> Result<Reply, Error> {
        if let Some(kind) = Kind::listed_by(call.method()) {
            return self.list(kind, call).await;
        }
        match call.method() {
            method if call.is_notification() => {
                match call.is_core() || method.starts_with("notifications/tasks") {
                    true => self.broadcast(call).await,
                    false => self.serve_custom(call).await,
                }
            }
            Discover::METHOD | Initialize::METHOD => Ok(self.open(&call).await),
            Ping::METHOD => Ok(Reply::empty()),
            SetLevel::METHOD => self.broadcast(call).await,
            ReadResource::METHOD | Subscribe::METHOD | Unsubscribe::METHOD => {
                self.serve_resource(&call.params()["uri"], &call).await
            }
            Complete::METHOD => self.complete(call).await,
            Listen::METHOD => self.listen(call).await,
            "tasks/list" => self.list_tasks(call).await,
            method if method.starts_with("tasks/") => self.serve_task(call).await,
            _ => self.serve_custom(call).await,
        }
    }
}

impl Provider for Gateway {
    fn manifest(&self, _: Revision) -> Option<Manifest> {
        let mut manifest = Manifest::new("the gateway", opening::possible_capabilities());
        manifest.relays = true;
        Some(manifest)
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        let kind = match call.method() {
            CallTool::METHOD => Kind::Tool,
            GetPrompt::METHOD => Kind::Prompt,
            _ => return Box::pin(self.0.serve_other(call)).await,
        };
        self.0.invoke(kind, call).await
    }

    async fn find(&self, kind: Kind, id: &str, cx: &Context) -> Result<Option<Payload>, Error> {
        if matches!(kind, Kind::Resource | Kind::Template) {
            return Box::pin(self.0.find_resource(kind, id, cx)).await;
        }
        let Some((place, own)) = self.0.names.route(kind, id) else { return Ok(None) };
        let source = &self.0.sources[place];
        let definition = source.upstream.find(kind, own, cx).await?;
        Ok(definition.map(|definition| source.expose(kind, own, definition)))
    }

    async fn start(&self) -> Result<(), Error> {
        join_all(self.0.sources.iter().map(|source| source.warm_up())).await;
        Ok(())
    }

    async fn shutdown(&self) {
        join_all(self.0.sources.iter().map(|source| source.upstream.shutdown())).await;
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.sources.iter().map(|source| &source.name)).finish()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
