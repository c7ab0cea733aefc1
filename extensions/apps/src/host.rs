//! The host's side: which tools the model gets, and what a view may do.

use base64::{Engine, prelude::BASE64_STANDARD};
use mcp_extend::{
    Client, Error, ErrorKind, Extension, Kind, Payload, Response, Setup, SetupError, code,
    model::{CallToolResult, Tool},
};
use serde::Serialize;

use crate::{Audience, META_KEY, MIME_TYPE, ToolUi, ViewUi, is_view_type};

/// The extension for a client that shows HTML views: `.extension(AppsHost)`.
#[derive(Debug, Clone, Copy, Default)]
pub struct AppsHost;

impl Extension<Client> for AppsHost {
    const ID: &'static str = crate::ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        setup.advertise(Payload::object().with("mimeTypes", vec![Payload::from(MIME_TYPE)]));
        Ok(())
    }
}

/// The extension's methods, on a [`Client`].
pub trait AppsClient {
    /// The tools that `audience` may see and call. Give the model these, and not `list_tools`.
    /// [`ToolUi::of`] reads a tool's `payload()`.
    fn tools_for(
        &self,
        audience: Audience,
    ) -> impl Future<Output = Result<Vec<Response<Tool>>, Error>> + Send;

    /// Reads the view that a tool links, listed or not.
    fn read_view(&self, uri: &str) -> impl Future<Output = Result<RemoteView, Error>> + Send;
}

impl AppsClient for Client {
    async fn tools_for(&self, audience: Audience) -> Result<Vec<Response<Tool>>, Error> {
        let mut tools = self.list_tools().await?;
        tools.retain(|tool| ToolUi::of(tool.payload()).is_visible_to(audience));
        Ok(tools)
    }

    async fn read_view(&self, uri: &str) -> Result<RemoteView, Error> {
        crate::check_uri(uri).map_err(|cause| Error::local(ErrorKind::Invalid, cause))?;
        let result = self.read_resource(uri).result_as::<Payload>().await?;
        let broken = |cause| Error::local(ErrorKind::Invalid, format!("the view {uri:?} {cause}"));
        let is_view = |it: &&Payload| it["uri"] == uri && is_view_type(&it["mimeType"]);
        let contents = result["contents"].items().iter().find(is_view);
        let contents =
            contents.ok_or_else(|| broken(format!("has no contents of type `{MIME_TYPE}`")))?;
        let html = html(contents).ok_or_else(|| broken("is not UTF-8 text".to_owned()))?;
        let ui = match contents.meta()[META_KEY].is_object() {
            true => ViewUi::of(contents),
            false => listed_ui(self, uri).await?,
        };
        Ok(RemoteView { html, ui, client: self.clone() })
    }
}

fn html(contents: &Payload) -> Option<String> {
    contents["text"].as_str().map(String::from).or_else(|| {
        String::from_utf8(BASE64_STANDARD.decode(&*contents["blob"].as_str()?).ok()?).ok()
    })
}

async fn listed_ui(client: &Client, uri: &str) -> Result<ViewUi, Error> {
    let listed = match client.definitions(Kind::Resource).await {
        Err(error) if error.code() == code::METHOD_NOT_FOUND => Vec::new(),
        listed => listed?,
    };
    Ok(listed.iter().find(|resource| resource["uri"] == uri).map(ViewUi::of).unwrap_or_default())
}

/// A view that was read, tied to the server that it came from.
#[derive(Debug, Clone)]
pub struct RemoteView {
    /// The document. It is the server's code: show it only in a sandboxed frame, under
    /// [`Csp::policy`](crate::Csp::policy).
    pub html: String,
    /// What it asks of the host.
    pub ui: ViewUi,
    client: Client,
}

impl RemoteView {
    /// Makes a call that the view asked for. It reaches only the view's own server, and only a tool
    /// that the server lists for apps at this moment.
    pub async fn call_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<Response<CallToolResult>, Error> {
        let is_for_apps =
            |tool: &Payload| tool["name"] == name && ToolUi::of(tool).is_visible_to(Audience::App);
        if !self.client.definitions(Kind::Tool).await?.iter().any(is_for_apps) {
            let cause = format!("a view may not call the tool {name:?}");
            return Err(Error::local(ErrorKind::NotAllowed, cause));
        }
        self.client.call_tool(name, arguments).await
    }
}
