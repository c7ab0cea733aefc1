//! The server's side: views as resources, and links from any tool, native or mounted.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use mcp_extend::{
    Call, Config, Error, Extension, Kind, Next, Payload, Peer, Reply, Requirement, Server, Setup,
    SetupError,
    method::{CallTool, ListTools},
    with_state,
};

use crate::{Audience, META_KEY, MIME_TYPE, ToolUi, View, ViewUi, is_view_type, tool::FLAT_KEY};

/// Serves views, and links tools to them: `.extension(Apps::new().view(…).tool(…))`.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Apps {
    views: Vec<View>,
    mounted_views: BTreeSet<String>,
    tools: Vec<(String, ToolUi)>,
}

impl Apps {
    /// No views yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Serves a view, beside the application's own resources.
    pub fn view(mut self, view: View) -> Self {
        self.views.push(view);
        self
    }

    /// States that a mounted handler or a template serves the view at `uri`, which `build()` cannot
    /// see for itself.
    pub fn mounted_view(mut self, uri: impl Into<String>) -> Self {
        self.mounted_views.insert(uri.into());
        self
    }

    /// Gives a tool, native or mounted, its view or its visibility. What `ui` leaves unset stays as
    /// the tool has it.
    pub fn tool(mut self, name: impl Into<String>, ui: ToolUi) -> Self {
        self.tools.push((name.into(), ui));
        self
    }
}

/// Whether a client declared that it can show HTML views.
pub fn shows_views(client: &Peer) -> bool {
    client.extension(crate::ID).is_some_and(|it| it["mimeTypes"].items().iter().any(is_view_type))
}

/// The `ui` object for each tool's name.
type Links = BTreeMap<String, Payload>;

impl Extension<Server> for Apps {
    const ID: &'static str = crate::ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        for view in self.views {
            setup.entry(view.into_entry()?);
        }
        let mut links = Links::new();
        for (name, ui) in self.tools {
            if links.insert(name.clone(), Payload::encode(&ui)?).is_some() {
                return Err(format!("the tool `{name}` is described twice; remove one").into());
            }
        }
        if !links.is_empty() {
            setup.require(Requirement::tools());
        }
        let links = Arc::new(links);
        setup
            .advertise(())
            .require(Requirement::resources())
            .receiving("link", with_state(links.clone(), list))
            .receiving("plain-content", plain_content)
            .check(move |config| match faults(config, &links, &self.mounted_views) {
                faults if faults.is_empty() => Ok(()),
                faults => Err(faults.join("\n    ").into()),
            });
        Ok(())
    }
}

fn link(tool: &mut Payload, links: &Links) {
    if let Some(ui) = tool["name"].as_str().and_then(|name| links.get(&*name)) {
        let own = tool.entry("_meta").entry(META_KEY);
        ui.members().for_each(|(key, value)| own.set(&key, value.clone()));
    }
}

async fn list(
    links: Arc<Links>,
    call: Call<ListTools>,
    next: Next<ListTools>,
) -> Result<Reply<ListTools>, Error> {
    let is_plain = !shows_views(call.peer());
    let mut reply = next.run(call).await?;
    let result = reply.payload_mut();
    // The list depends on who asks, so no shared cache may keep it.
    result.set("cacheScope", "private");
    let Some(tools) = result.get_mut("tools").and_then(Payload::items_mut) else {
        return Ok(reply);
    };
    tools.iter_mut().for_each(|tool| link(tool, &links));
    if is_plain {
        // Such a client would hand every tool to its model.
        tools.retain(|tool| ToolUi::of(tool).is_visible_to(Audience::Model));
        tools.iter_mut().for_each(unlink);
    }
    Ok(reply)
}

fn unlink(tool: &mut Payload) {
    let Some(meta) = tool.get_mut("_meta") else { return };
    let removed = [META_KEY, FLAT_KEY].map(|key| meta.remove(key));
    if removed.iter().any(Option::is_some) && meta.members().len() == 0 {
        tool.remove("_meta");
    }
}

/// A result made for a view alone would tell a model, or a host without views, nothing.
async fn plain_content(
    call: Call<CallTool>,
    next: Next<CallTool>,
) -> Result<Reply<CallTool>, Error> {
    let mut reply = next.run(call).await?;
    let data = &reply["structuredContent"];
    if reply.is_complete() && !data.is_null() && reply["content"].items().is_empty() {
        let block = Payload::object().with("type", "text").with("text", &*data.to_json());
        reply.payload_mut().set("content", vec![block]);
    }
    Ok(reply)
}

/// Checks all that `build()` can see, whether or not it was added through [`Apps`].
fn faults(config: &Config, links: &Links, mounted_views: &BTreeSet<String>) -> Vec<String> {
    let by_id = |kind: Kind| -> BTreeMap<String, &Payload> {
        let id = |entry: &Payload| entry[kind.id_key()].as_str().unwrap_or_default().into_owned();
        config.entries(kind).map(|entry| (id(entry), entry)).collect()
    };
    let (resources, tools) = (by_id(Kind::Resource), by_id(Kind::Tool));
    let mut faults = Vec::new();

    for (uri, view) in resources.iter().filter(|(_, it)| is_view_type(&it["mimeType"])) {
        faults.extend(crate::check_uri(uri).err());
        faults.extend(ViewUi::of(view).csp.refused().map(|origin| {
            format!("the view `{uri}` names {origin:?}, which is not an origin such as `https://example.com`")
        }));
    }
    for name in tools.keys().chain(links.keys()).collect::<BTreeSet<_>>() {
        let mut tool = tools.get(name).copied().cloned().unwrap_or_default().with("name", &**name);
        link(&mut tool, links);
        let mut fault = |cause: String| faults.push(format!("the tool `{name}` {cause}"));
        if config.lacks(Kind::Tool, name) {
            fault("does not exist; add it, or correct the name".into());
        }
        if ["csp", "permissions"].iter().any(|key| tool.meta()[META_KEY].get(key).is_some()) {
            fault("has `csp` or `permissions`; move them to its view".into());
        }
        let Some(uri) = ToolUi::of(&tool).resource_uri else { continue };
        match (crate::check_uri(&uri), resources.get(&uri)) {
            (Err(cause), _) => fault(format!("has a bad link: {cause}")),
            (_, Some(view)) if !is_view_type(&view["mimeType"]) => {
                fault(format!("links `{uri}`, whose MIME type is not `{MIME_TYPE}`"));
            }
            (_, None) if !mounted_views.contains(&uri) => fault(format!(
                "links the view `{uri}`, which is missing; add it with `view`, or name it with `mounted_view`"
            )),
            _ => {}
        }
    }
    faults
}
