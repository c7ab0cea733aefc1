//! The layers that keep unpinned tools out of lists and refuse their calls.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::SystemTime,
};

use mcp_extend::{
    Call, Error, Kind, Middleware, Next, Notifier, Reply, Request, is_call_tag,
    method::{ListTools, ToolsChanged},
};

use super::{Lock, pinned::Pinned};
use crate::common::{
    case::same_name, changes::Changes, fingerprint::Fingerprint, json, lock, observe::clip,
};

/// Tells one version of a file from the next.
type Stamp = Option<(SystemTime, u64)>;

pub(super) struct Shared {
    path: PathBuf,
    current: Mutex<(Stamp, Arc<Pinned>)>,
    changes: Changes,
    notifier: Notifier,
}

fn stamp(path: &Path) -> Stamp {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

impl Shared {
    pub(super) fn open(path: PathBuf, changes: Changes, notifier: Notifier) -> io::Result<Self> {
        let current = (stamp(&path), Arc::new(Pinned::new(Lock::read(&path)?)));
        Ok(Self { path, current: Mutex::new(current), changes, notifier })
    }

    /// The pins, after reading the file again if it has changed.
    pub(super) fn refresh(&self) -> Arc<Pinned> {
        let (stamp, mut current) = (stamp(&self.path), lock(&self.current));
        if current.0 == stamp {
            return current.1.clone();
        }
        current.0 = stamp;
        match Lock::read(&self.path) {
            Ok(pins) => current.1 = Arc::new(Pinned::new(pins)),
            Err(error) => tracing::warn!("{error}; the earlier pins stay in force"),
        }
        let pinned = current.1.clone();
        drop(current);
        // This fails only where the server does not announce changes of its tools.
        let _ = self.notifier.publish::<ToolsChanged>(());
        pinned
    }
}

/// In the typed map of a list that is made for another request: whether each tool was as pinned. Layers
/// further out may leave out tools that can still be called.
#[derive(Clone, Default)]
struct Seen(Arc<Mutex<HashMap<String, bool>>>);

pub(super) struct Lists(pub(super) Arc<Shared>);

impl Middleware for Lists {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        let seen = call.extensions().get::<Seen>().cloned();
        let mut reply = next.run(call).await?;
        let pinned = self.0.refresh();
        let kept = json::retain_items(&reply["tools"], |tool| {
            let is_admitted = pinned.admits(tool);
            if let Some(Seen(seen)) = &seen {
                let (name, mut seen) = (tool["name"].as_str().unwrap_or_default(), lock(seen));
                // Only a pinned tool is ever looked up, but any shows that a list has passed.
                if seen.is_empty() || pinned.get(&name).is_some() {
                    *seen.entry(name.into_owned()).or_insert(true) &= is_admitted;
                }
            }
            is_admitted
        });
        if let Some(kept) = kept {
            reply.payload_mut().set("tools", kept);
        }
        Ok(reply)
    }
}

/// Stands around `groups/get`, whose result has definitions too.
pub(super) struct Groups(pub(super) Arc<Shared>);

impl Middleware for Groups {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        let seen = Seen::default();
        call.extensions_mut().insert(seen.clone());
        let mut reply = next.run(call).await?;
        // A handler of this server's own takes them from a list that has passed us.
        if lock(&seen.0).is_empty()
            && let Some(tools) = reply.payload_mut().pointer_mut("/contents/tools")
            && let pinned = self.0.refresh()
            && let Some(kept) = json::retain_items(tools, |tool| pinned.admits(tool))
        {
            *tools = kept;
        }
        Ok(reply)
    }
}

pub(super) struct Calls(pub(super) Arc<Shared>);

impl Calls {
    async fn is_pinned(&self, call: &Call, name: &str) -> Result<bool, Error> {
        let Self(shared) = self;
        let generation = || shared.changes.generation(ListTools::METHOD);
        let caller = || Fingerprint::new(call, generation(), is_call_tag).finish();
        let pinned = lock(&shared.current).1.clone();
        if pinned.get(name).is_some_and(|tool| pinned.vouches_for(tool, &caller())) {
            return Ok(true);
        }
        let pinned = shared.refresh();
        let Some(tool) = pinned.get(name) else { return Ok(false) };

        let (caller, seen, mut probe) = (caller(), Seen::default(), call.clone());
        probe.extensions_mut().insert(seen.clone());
        let listed = probe.list(Kind::Tool).await?;
        let mut seen = lock(&seen.0);
        // A cache further out answers with what passed us earlier.
        if seen.is_empty() && !tool.is_changed() {
            let names = listed.iter().filter_map(|tool| tool["name"].as_str());
            seen.extend(names.map(|name| (name.into_owned(), true)));
        }
        pinned.remember(caller, seen.iter().filter(|(_, it)| **it).map(|(name, _)| name.as_str()));
        Ok(seen.get(name) == Some(&true))
    }
}

impl Middleware for Calls {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        // Some JSON decoders take `Name` for `name`.
        let names = call.params().iter_members().filter(|(key, _)| same_name(key, "name"));
        let names: Vec<_> = names.map(|(_, name)| name).collect();
        let name = names.first().filter(|_| names.len() == 1).and_then(|name| name.as_str());
        let Some(name) = name else {
            return Err(Error::invalid_params("A call must have one `name`, which is a string"));
        };
        if !self.is_pinned(&call, &name).await? {
            let name = clip(&name);
            let text = format!("Unknown tool: {name}, or one whose definition is not pinned");
            return Err(Error::invalid_params(text).refused_by("pins", "not pinned"));
        }
        next.run(call).await
    }
}
