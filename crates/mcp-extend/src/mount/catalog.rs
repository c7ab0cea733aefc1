//! What a handler offers: as `build()` finds it, and tool by tool while serving.

use std::{
    future::ready,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Mutex,
};

use foldhash::HashMap;
use futures_util::FutureExt;
use rmcp::{
    RoleClient, RoleServer,
    model::{ProtocolVersion, RequestId, Tool},
    service::{RequestContext, RxJsonRpcMessage, TxJsonRpcMessage, serve_directly},
    transport::Transport,
};

use super::{codec::Codec, convert::Instance, line::Callbacks};
use crate::{
    base::{Error, Payload, Reason, lock},
    call::Manifest,
    protocol::{Kind, Message, Revision},
};

/// What a handler says of itself before any caller has come.
pub(super) struct Survey {
    versions: Vec<ProtocolVersion>,
    pub(super) capabilities: Payload,
    instructions: Option<String>,
    tools: Vec<Payload>,
}

impl Survey {
    pub(super) fn of_client(handler: &Instance<RoleClient>) -> Result<Self, Error> {
        Ok(Self {
            versions: handler.supported_protocol_versions().into_owned(),
            capabilities: Payload::encode(&handler.get_info().capabilities)?,
            instructions: None,
            tools: Vec::new(),
        })
    }

    pub(super) fn of_server(
        handler: &Instance<RoleServer>,
        is_dynamic: bool,
    ) -> Result<Self, Error> {
        let info = handler.get_info();
        let mut survey = Self {
            versions: handler.supported_protocol_versions().into_owned(),
            capabilities: Payload::encode(&info.capabilities)?,
            instructions: info.instructions,
            tools: Vec::new(),
        };
        if is_dynamic {
            return Ok(survey);
        }
        let peer = closed_peer(handler)?;
        let list = |kind| list_at_once(handler, kind, peer.clone()).unwrap_or_default();

        // `get_tool` knows no caller, so a tool that it confirms is there for all of them.
        let listed = list(Kind::Tool);
        let tools = listed.iter().filter_map(|tool| handler.tool(&tool["name"].as_str()?));
        survey.tools = tools.map(|tool| Payload::encode(&tool)).collect::<Result<_, _>>()?;

        // `rmcp` serves what a handler forgot to advertise, and we serve only what is advertised.
        for kind in Kind::ALL {
            if survey.capabilities.get(kind.capability()).is_none() && !list(kind).is_empty() {
                survey.capabilities.set(kind.capability(), Payload::object());
            }
        }
        Ok(survey)
    }

    /// The newest version under which it takes `resources/subscribe`.
    pub(super) fn subscribes_under(&self) -> Option<Revision> {
        let is_advertised = self.capabilities["resources"]["subscribe"].as_bool() == Some(true);
        let handshakes = Revision::ALL.into_iter().filter(|revision| revision.has_handshake());
        let newest = handshakes.filter(|&revision| self.versions.contains(&revision.into())).max();
        newest.filter(|_| is_advertised)
    }

    pub(super) fn complete(&self, manifest: Manifest, revision: Revision) -> Option<Manifest> {
        self.versions.contains(&revision.into()).then(|| Manifest {
            capabilities: self.capabilities.clone(),
            instructions: self.instructions.clone(),
            entries: self.tools.iter().map(|tool| (Kind::Tool, tool.clone())).collect(),
            ..manifest
        })
    }
}

/// A peer that leads nowhere. `build()` may run outside a runtime, so its loop gets one that never runs.
fn closed_peer(handler: &Instance<RoleServer>) -> Result<rmcp::Peer<RoleServer>, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let peer = {
        let _entered = runtime.enter();
        serve_directly(Callbacks(handler.clone()), Nowhere, None).peer().clone()
    };
    runtime.shutdown_background();
    Ok(peer)
}

/// An empty byte stream would do, but it would link all of `rmcp`'s codec into the program.
struct Nowhere;

impl Transport<RoleServer> for Nowhere {
    type Error = Error;

    fn send(
        &mut self,
        _: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = Result<(), Error>> + Send + 'static {
        ready(Err(Reason::Disconnected.into()))
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        None
    }

    async fn close(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// The first page of a list, if the handler has it without waiting and without a caller.
fn list_at_once(
    handler: &Instance<RoleServer>,
    kind: Kind,
    peer: rmcp::Peer<RoleServer>,
) -> Option<Vec<Payload>> {
    let (request, _) =
        RoleServer::request(&Message::raw(kind.list_method(), Payload::object())).ok()?;
    let context = RequestContext::new(RequestId::Number(0), peer);
    let list = AssertUnwindSafe(|| handler.handle_request(request, context).now_or_never());
    let page = Payload::encode(&catch_unwind(list).ok()??.ok()?).ok()?;
    Some(page[kind.list_key()].items().to_vec())
}

/// Tools as JSON. An entry is used only for a tool that equals the one it was made from, so it is
/// never stale, whoever asks. Tools share their schemas, which makes comparing them cheap.
#[derive(Default)]
pub(super) struct Definitions(Mutex<HashMap<String, (Tool, Payload)>>);

impl Definitions {
    /// A handler may know a tool for any name that a caller makes up.
    const CAPACITY: usize = 4096;

    pub(super) fn encode(&self, tool: Tool) -> Result<Payload, Error> {
        if let Some((known, definition)) = lock(&self.0).get(&*tool.name)
            && *known == tool
        {
            return Ok(definition.share_text());
        }
        let definition = Payload::encode(&tool)?;
        let mut known = lock(&self.0);
        if known.len() >= Self::CAPACITY {
            known.clear();
        }
        known.insert(tool.name.to_string(), (tool, definition.clone()));
        Ok(definition)
    }
}
