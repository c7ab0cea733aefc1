use std::{collections::BTreeMap, sync::Arc};

use mcp_extend::{
    Call, Error, Extension, Kind, Layer, Next, Reply, Server, Setup, SetupError, method::CallTool,
    with_state,
};

use crate::Marks;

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
        // Innermost, it knows the tool that really ran, and other layers see and store the marks.
        setup.receiving("mark", Layer::new(with_state(Arc::new(self), mark)).innermost());
        setup.check(move |config| {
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

async fn mark(
    chosen: Arc<TrustAnnotations>,
    call: Call<CallTool>,
    next: Next<CallTool>,
) -> Result<Reply<CallTool>, Error> {
    let own = call.params()["name"].as_str().and_then(|name| chosen.tools.get(&*name));
    let marks = own.cloned().unwrap_or_default().union(chosen.all.clone());
    let mut reply = next.run(call).await?;
    if marks != Marks::new() && reply.is_complete() {
        marks.add_to(reply.payload_mut());
    }
    Ok(reply)
}
