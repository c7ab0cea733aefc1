use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use mcp_extend::{
    Call, Error, Extension, Kind, Layer, Next, Reply, Server, Setup, SetupError, method::CallTool,
    with_state,
};

use crate::{
    Marks,
    tasks::{self, MountedTasks},
};

/// Marks the results of chosen tools, native or mounted: `.extension(TrustAnnotations::new().tool(…))`.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct TrustAnnotations {
    all: Marks,
    tools: BTreeMap<String, Marks>,
}

impl TrustAnnotations {
    /// No tool is marked yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds marks to each result of one tool.
    pub fn tool(mut self, name: impl Into<String>, marks: Marks) -> Self {
        let present = self.tools.entry(name.into()).or_default();
        *present = present.clone().union(marks);
        self
    }

    /// Adds marks to each result of every tool.
    pub fn all_tools(self, marks: Marks) -> Self {
        Self { all: self.all.union(marks), ..self }
    }
}

impl Extension<Server> for TrustAnnotations {
    const ID: &'static str = crate::ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        let mut unseen = self.tools.clone();
        let marker = Arc::new(Marker { chosen: self, mounted_tasks: OnceLock::new() });
        // Innermost, it knows the tool that really ran, and other layers see and store the marks.
        let results = Layer::new(with_state(marker.clone(), mark)).only::<CallTool>();
        setup.receiving("mark", results.only_named(tasks::GET).innermost());
        let changes = Layer::new(with_state(marker.clone(), mark_change));
        setup.sending("mark", changes.only_named(tasks::CHANGED).outermost());
        setup.check(move |config| {
            // The results of this server's own tasks are marked before they are stored.
            if config.extensions().all(|id| id != tasks::ID) {
                let Self { all, tools } = &marker.chosen;
                let any = tools.values().map(Marks::warnings).fold(all.clone(), Marks::union);
                marker.mounted_tasks.get_or_init(|| MountedTasks::new(any));
            }
            unseen.retain(|name, _| config.lacks(Kind::Tool, name));
            if unseen.is_empty() {
                return Ok(());
            }
            let names = Vec::from_iter(unseen.into_keys()).join("`, `");
            Err(format!("there is no tool `{names}` to mark; add it, or correct the name").into())
        });
        Ok(())
    }
}

struct Marker {
    chosen: TrustAnnotations,
    mounted_tasks: OnceLock<MountedTasks>,
}

async fn mark(marker: Arc<Marker>, call: Call, next: Next) -> Result<Reply, Error> {
    let Marker { chosen, mounted_tasks } = &*marker;
    if call.method() == tasks::GET {
        let mut reply = next.run(call).await?;
        if let Some(tasks) = mounted_tasks.get() {
            tasks.mark(reply.payload_mut());
        }
        return Ok(reply);
    }
    let own = call.params()["name"].as_str().and_then(|name| chosen.tools.get(&*name));
    let marks = own.cloned().unwrap_or_default().union(chosen.all.clone());
    let mut reply = next.run(call).await?;
    if reply.is_complete() {
        if marks != Marks::new() {
            marks.add_to(reply.payload_mut());
        }
    } else if let (Some(tasks), Some(id)) = (mounted_tasks.get(), reply["taskId"].as_str()) {
        tasks.remember(&id, marks);
    }
    Ok(reply)
}

async fn mark_change(marker: Arc<Marker>, mut call: Call, next: Next) -> Result<Reply, Error> {
    if let Some(tasks) = marker.mounted_tasks.get() {
        tasks.mark(call.params_mut());
    }
    next.run(call).await
}
