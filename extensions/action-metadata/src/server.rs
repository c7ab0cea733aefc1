//! The server's side: declarations for any tool, native or mounted.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, OnceLock, PoisonError, RwLock},
};

use mcp_extend::{
    Call, Config, Error, ErrorKind, Extension, Kind, Layer, Next, Notifier, Payload, Reply,
    Requirement, Server, Setup, SetupError,
    method::{ListTools, ToolsChanged},
    with_state,
};

use crate::{Action, ID};

/// Declares what tools do: `.extension(ActionMetadata::new().tool(…))`.
#[derive(Debug, Default)]
#[must_use]
pub struct ActionMetadata {
    tools: Vec<(String, Action)>,
    shared: Arc<Shared>,
    is_editable: bool,
}

#[derive(Debug, Default)]
struct Shared {
    actions: RwLock<BTreeMap<String, Payload>>,
    notifier: OnceLock<Notifier>,
}

impl Shared {
    /// Sets or removes a tool's action, and returns the previous one.
    fn put(&self, tool: String, action: Option<Payload>) -> Option<Payload> {
        let mut actions = self.actions.write().unwrap_or_else(PoisonError::into_inner);
        match action {
            Some(action) => actions.insert(tool, action),
            None => actions.remove(&tool),
        }
    }

    fn annotate(&self, tools: &mut [Payload]) {
        let actions = self.actions.read().unwrap_or_else(PoisonError::into_inner);
        for tool in tools {
            if let Some(action) = actions.get(&name_of(tool)) {
                tool.entry("annotations").set(ID, action.clone());
            }
        }
    }
}

impl ActionMetadata {
    /// No declarations yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares a tool's action, in place of any that it has. Its other annotations stay.
    pub fn tool(mut self, name: impl Into<String>, action: Action) -> Self {
        self.tools.push((name.into(), action));
        self
    }

    /// A handle for changes while serving. The server then declares `tools.listChanged`.
    pub fn editor(&mut self) -> ActionEditor {
        self.is_editable = true;
        ActionEditor(self.shared.clone())
    }
}

/// Changes declarations, and sends `notifications/tools/list_changed` for each real change.
#[derive(Debug, Clone)]
pub struct ActionEditor(Arc<Shared>);

impl ActionEditor {
    /// Declares a tool's action. The tool, and its undo tool, may be added later.
    pub fn set(&self, tool: &str, action: &Action) -> Result<(), Error> {
        match action.fault(|_| true) {
            Some(cause) => Err(Error::local(ErrorKind::Invalid, invalid(tool, &cause))),
            None => self.change(tool, Some(Payload::encode(action)?)),
        }
    }

    /// Withdraws what this extension declared for a tool.
    pub fn remove(&self, tool: &str) -> Result<(), Error> {
        self.change(tool, None)
    }

    fn change(&self, tool: &str, action: Option<Payload>) -> Result<(), Error> {
        let is_new = self.0.put(tool.to_owned(), action.clone()) != action;
        let notifier = self.0.notifier.get().filter(|_| is_new);
        notifier.map_or(Ok(()), |notifier| notifier.publish::<ToolsChanged>(()))
    }
}

impl Extension<Server> for ActionMetadata {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        let Self { tools, shared, is_editable } = self;
        for (name, action) in &tools {
            if shared.put(name.clone(), Some(Payload::encode(action)?)).is_some() {
                return Err(format!("the tool `{name}` is described twice; remove one").into());
            }
        }
        if is_editable {
            shared.notifier.get_or_init(|| setup.notifier());
            setup.capability("tools", Payload::object().with("listChanged", true));
        }
        setup
            .require(Requirement::tools())
            // Outermost, so that it sees the tools that the caller is shown.
            .receiving("undo", Layer::new(drop_unusable_undos).outermost())
            .receiving("annotate", with_state(shared, annotate))
            .check(|config| check(config, tools));
        Ok(())
    }
}

/// Checks our declarations, and those that registered tools make themselves.
fn check(config: &Config, declared: Vec<(String, Action)>) -> Result<(), SetupError> {
    let may_exist = |name: &str| !config.lacks(Kind::Tool, name);
    let own =
        config.entries(Kind::Tool).filter_map(|tool| Some((name_of(tool), Action::of(tool)?)));
    let fault = |(name, action): (String, Action)| match may_exist(&name) {
        true => action.fault(may_exist).map(|cause| invalid(&name, &cause)),
        false => Some(invalid(&name, "there is no such tool")),
    };
    let actions: BTreeMap<_, _> = own.chain(declared).collect();
    let faults: Vec<_> = actions.into_iter().filter_map(fault).collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n    ").into()) }
}

fn invalid(tool: &str, cause: &str) -> String {
    format!("the action of {tool:?} is invalid: {cause}")
}

pub(crate) fn name_of(tool: &Payload) -> String {
    tool["name"].as_str().unwrap_or_default().into_owned()
}

/// Marks the requests with which the layer itself reads the whole list.
#[derive(Clone)]
struct NamesOnly;

async fn annotate(
    shared: Arc<Shared>,
    call: Call<ListTools>,
    next: Next<ListTools>,
) -> Result<Reply<ListTools>, Error> {
    let mut reply = next.run(call).await?;
    if let Some(tools) = reply.payload_mut().get_mut("tools").and_then(Payload::items_mut) {
        shared.annotate(tools);
    }
    Ok(reply)
}

async fn drop_unusable_undos(
    mut call: Call<ListTools>,
    next: Next<ListTools>,
) -> Result<Reply<ListTools>, Error> {
    let mut reply = next.run(call.clone()).await?;
    if call.extensions_mut().insert(NamesOnly).is_some() {
        return Ok(reply);
    }
    let Some(tools) = reply.payload_mut().get_mut("tools").and_then(Payload::items_mut) else {
        return Ok(reply);
    };

    // Only now is it known which tools a mount has, and which this caller is shown.
    let mut listed: HashSet<_> = tools.iter().map(name_of).collect();
    let mut undos = tools.iter().filter_map(|tool| Action::of(tool)?.undo);
    if undos.any(|undo| !listed.contains(&undo.tool)) {
        listed.extend(call.list(Kind::Tool).await?.iter().map(name_of));
    }
    for tool in tools {
        if let Some(cause) =
            Action::of(tool).and_then(|it| it.undo_fault(|name| listed.contains(name)))
        {
            tracing::warn!("`undo` is left out, since {}", invalid(&name_of(tool), &cause));
            tool.entry("annotations").entry(ID).remove("undo");
        }
    }
    Ok(reply)
}
