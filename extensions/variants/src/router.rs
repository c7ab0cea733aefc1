//! Takes each call to the server of its variant, and tags what that server sends.

use std::sync::Arc;

use futures_util::future::join_all;
use mcp_extend::{
    Call, Context, Error, Kind, Manifest, Notification, Payload, Provider, Reply, Request,
    Revision, Server, code,
    method::{
        CallTool, Complete, GetPrompt, Initialize, Initialized, Listen, PromptsChanged,
        ReadResource, ResourceUpdated, ResourcesChanged, RootsChanged, SetLevel, Subscribe,
        ToolsChanged, Unsubscribe,
    },
};
use serde_json::json;

use crate::{
    META_KEY,
    layer::is_not_found,
    offer::{Catalog, Selection},
    server::Slot,
};

const TAGGED: [&str; 4] = [
    ToolsChanged::METHOD,
    PromptsChanged::METHOD,
    ResourcesChanged::METHOD,
    ResourceUpdated::METHOD,
];

pub(crate) struct Router {
    pub(crate) catalog: Arc<Catalog>,
    /// In the order of [`Revision::all`].
    pub(crate) capabilities: Vec<Payload>,
}

impl Provider for Router {
    fn manifest(&self, revision: Revision) -> Option<Manifest> {
        let (_, united) = Revision::all().zip(&self.capabilities).find(|it| it.0 == revision)?;
        let mut manifest = Manifest::new("variants", united.clone());
        let theirs = self.catalog.slots().iter().filter_map(|slot| slot.server.manifest(revision));
        manifest.methods = theirs.flat_map(|manifest| manifest.methods).collect();
        manifest.methods.sort();
        manifest.methods.dedup();
        Some(manifest)
    }

    async fn call(&self, mut call: Call) -> Result<Reply, Error> {
        let selection = self.catalog.select(&call)?;
        // The variant's server knows nothing of variants, and an upstream one would refuse the key.
        if call.meta().get(META_KEY).is_some() {
            call.meta_mut().remove(META_KEY)?;
        }
        let Some(slot) = selection.slot() else { return Err(not_served(&call)) };
        match call.method() {
            Initialize::METHOD | Initialized::METHOD | SetLevel::METHOD | RootsChanged::METHOD => {
                tell_all(&selection, &call).await
            }
            Subscribe::METHOD | Unsubscribe::METHOD => self.subscribe(&selection, call).await,
            Listen::METHOD => slot.listen(call).await,
            Complete::METHOD => slot.complete(call).await,
            CallTool::METHOD | GetPrompt::METHOD if !slot.has_kind_of(&call) => {
                Err(not_served(&call))
            }
            _ => slot.serve(call).await,
        }
    }

    async fn find(&self, kind: Kind, id: &str, cx: &Context) -> Result<Option<Payload>, Error> {
        // A wrong selection is for the layer to refuse.
        let selection = self.catalog.select(cx).ok();
        match selection.as_ref().and_then(Selection::slot) {
            Some(slot) => slot.server.find(kind, id, cx).await,
            None => Ok(None),
        }
    }

    async fn start(&self) -> Result<(), Error> {
        for slot in self.catalog.slots() {
            slot.server.start().await?;
        }
        Ok(())
    }

    async fn shutdown(&self) {
        join_all(self.catalog.slots().iter().map(|slot| slot.server.shutdown())).await;
    }
}

impl Router {
    /// A subscription stays with the variant that made it, whatever the unsubscription selects.
    async fn subscribe(&self, selection: &Selection, call: Call) -> Result<Reply, Error> {
        let Some(active) = selection.active else { return Err(not_served(&call)) };
        let uri = call.params()["uri"].as_str().unwrap_or_default().into_owned();
        let mut subscriptions = selection.view.subscriptions.lock().await;
        let place = subscriptions.get(&uri).copied().unwrap_or(active);
        let slot = &self.catalog.slots()[place];
        if call.is::<Unsubscribe>() {
            // One that no variant made may be that of another mount.
            subscriptions.remove(&uri).ok_or_else(|| not_served(&call))?;
            return slot.serve(call).await;
        }
        let refusal = if place != active {
            format!("Subscribed in the variant {}; unsubscribe first", slot.variant.id)
        } else if !exists(&slot.server, &call.params()["uri"], &call).await {
            format!("Resource not found: {uri}")
        } else {
            let reply = slot.serve(call).await?;
            subscriptions.insert(uri, place);
            return Ok(reply);
        };
        Err(Error::invalid_params(refusal).with_data(json!({"uri": uri})))
    }
}

/// What concerns the whole session reaches each variant that it may use. The active one answers.
async fn tell_all(selection: &Selection, call: &Call) -> Result<Reply, Error> {
    let offered = selection.offered();
    let outcomes = join_all(offered.iter().map(|slot| slot.serve(call.clone()))).await;
    let mut answer = Err(not_served(call));
    for (slot, outcome) in offered.into_iter().zip(outcomes) {
        let is_active = selection.slot().is_some_and(|active| std::ptr::eq(active, slot));
        match outcome {
            Err(error) if error.code() == code::METHOD_NOT_FOUND => {}
            Err(error) => return Err(error),
            reply if is_active || answer.is_err() => answer = reply,
            Ok(_) => {}
        }
    }
    answer
}

impl Slot {
    async fn serve(&self, mut call: Call) -> Result<Reply, Error> {
        // Only the calls that start a flow of updates pay for a context to check them with.
        let starts_updates = call.is::<Listen>()
            || call.is::<Initialize>()
            || call.is::<Initialized>()
            || call.is::<Subscribe>()
            || call.is::<Unsubscribe>();
        let reader = starts_updates.then(|| (self.server.clone(), Context::clone(&call)));
        let shared = Arc::new((self.variant.id.clone(), reader));
        call.on_message(move |mut message, stream| {
            let shared = shared.clone();
            async move {
                let (id, reader) = &*shared;
                if let Some((server, cx)) = reader
                    && message.is::<ResourceUpdated>()
                    && !exists(server, &message.params()["uri"], cx).await
                {
                    return Ok(());
                }
                if TAGGED.contains(&message.method()) {
                    message.meta_mut().insert(META_KEY, id)?;
                }
                stream.send(message).await
            }
        });
        self.server.call(call).await
    }

    /// The acknowledgement leaves out the resources that the variant lacks.
    async fn listen(&self, mut call: Call) -> Result<Reply, Error> {
        const URIS: &str = "/notifications/resourceSubscriptions";
        let mut present = Vec::new();
        for uri in call.params().pointer(URIS).map(Payload::items).unwrap_or_default() {
            if !uri.is_string() || exists(&self.server, uri, &call).await {
                present.push(uri.clone());
            }
        }
        if let Some(uris) = call.params_mut().pointer_mut(URIS).and_then(Payload::items_mut) {
            *uris = present;
        }
        self.serve(call).await
    }

    /// All variants have the capability if one has, so one without suggestions says that it has none.
    async fn complete(&self, call: Call) -> Result<Reply, Error> {
        if self.capabilities(call.revision()).get("completions").is_some() {
            return self.serve(call).await;
        }
        let reference = &call.params()["ref"];
        let (kind, id) = match reference["type"] == "ref/prompt" {
            true => (Kind::Prompt, &reference["name"]),
            false => (Kind::Template, &reference["uri"]),
        };
        match self.server.find(kind, &id.as_str().unwrap_or_default(), &call).await? {
            Some(_) => Reply::new(json!({"completion": {"values": []}})),
            None => Err(not_served(&call)),
        }
    }

    fn has_kind_of(&self, cx: &Context) -> bool {
        let (capability, _) = cx.method().split_once('/').unwrap_or_default();
        self.capabilities(cx.revision()).get(capability).is_some()
    }
}

/// Only a read can tell: templates and mounted handlers serve more than they list.
async fn exists(server: &Server, uri: &Payload, cx: &Context) -> bool {
    let read = cx.subrequest(ReadResource::METHOD, Payload::object().with("uri", uri.clone()));
    let outcome = Box::pin(server.call(read)).await;
    !outcome.is_err_and(|error| is_not_found(&error) || error.code() == code::METHOD_NOT_FOUND)
}

/// The error for a variant that lacks the method. For a tool or prompt it must name the entry; the
/// library handles the other methods.
fn not_served(cx: &Context) -> Error {
    let name = cx.params()["name"].as_str().unwrap_or_default();
    match cx.method() {
        CallTool::METHOD => Error::invalid_params(format!("Unknown tool: {name}")),
        GetPrompt::METHOD => Error::invalid_params(format!("Unknown prompt: {name}")),
        method => Error::method_not_found(method),
    }
}
