//! Finds out who serves a core request.

use std::sync::{Arc, atomic::Ordering};

use crate::{
    base::{Error, Payload, code},
    call::{
        Call, Context, Reply,
        handler::{Handled, fail},
        provider::Mounted,
    },
    protocol::{
        Kind, core,
        headers::{self, Mirror},
        input,
    },
    server::CoreMethods,
};

/// A method whose capability is not advertised does not exist.
pub(super) fn require(cx: &Context, capability: &str) -> Result<(), Error> {
    let advertised = cx.table().capabilities.get(capability);
    advertised.map(drop).ok_or_else(|| Error::method_not_found(cx.method()))
}

pub(super) fn unknown(kind: Kind, id: &str) -> Error {
    match kind {
        Kind::Resource => Error::resource_not_found(id),
        _ => Error::invalid_params(format!("Unknown {kind}: {id}")),
    }
}

/// The name or URI that a request is about.
pub(super) fn subject(kind: Kind, params: &Payload) -> Result<std::borrow::Cow<'_, str>, Error> {
    let key = kind.id_key();
    params[key].as_str().ok_or_else(|| Error::invalid_params(format!("`{key}` must be a string")))
}

pub(super) fn invoke(core: &Arc<CoreMethods>, kind: Kind, call: Call) -> Handled {
    let registered = || {
        require(&call, kind.capability())?;
        input::check_params(call.params())?;
        let arguments = &call.params()["arguments"];
        if !(arguments.is_null() || arguments.is_object()) {
            return Err(Error::invalid_params("`arguments` must be an object"));
        }
        Ok(core.registry.resolve(kind, &subject(kind, call.params())?, call.revision()))
    };
    match registered() {
        Ok(Some(entry)) => entry.call(call.into_context()),
        Ok(None) => Box::pin(invoke_provider(core.clone(), kind, call)),
        Err(error) => fail(error),
    }
}

/// Checks the `Mcp-Param-*` headers against the arguments as they arrived.
pub(super) fn check_mirrored(cx: &Context, mirrored: &[Mirror]) -> Result<(), Error> {
    let (Some(http), Some(request)) = (cx.http(), cx.exchange().received()) else { return Ok(()) };
    headers::mirrors_arguments(&http.headers, mirrored, &request.arguments)
}

/// The transport has checked the headers of a registered tool. Those of a provider's are checked here.
async fn check_provider_headers(core: &CoreMethods, cx: &Context) -> Result<(), Error> {
    let has_headers = cx.http().is_some() && !cx.revision().has_handshake() && !cx.is_subrequest();
    let request = cx.exchange().received().filter(|_| has_headers && !cx.is_mounted());
    if let Some(name) = request.and_then(|request| request.subject.as_str())
        && core.registry.get(Kind::Tool, &name, cx.revision()).is_none()
        && let Some(tool) = find(core, Kind::Tool, &name, cx).await?
        && headers::is_annotated(&tool)
    {
        check_mirrored(cx, &Mirror::all(&tool["inputSchema"]).unwrap_or_default())?;
    }
    Ok(())
}

async fn invoke_provider(core: Arc<CoreMethods>, kind: Kind, call: Call) -> Result<Reply, Error> {
    if kind == Kind::Tool {
        check_provider_headers(&core, &call).await?;
    }
    let id = subject(kind, call.params())?;
    if kind == Kind::Resource {
        return ask_in_turn(&core, &call, "resources")
            .await
            .unwrap_or_else(|| Err(unknown(kind, &id)));
    }
    let providers = &core.providers;
    let last = providers.iter().rposition(|mounted| mounted.offers(kind.capability()));
    let last = last.ok_or_else(|| unknown(kind, &id))?;
    // A tool is never tried: only the one provider that has it may see the call.
    for mounted in &providers[..last] {
        if mounted.offers(kind.capability())
            && mounted.provider.look_up(kind, &id, &call).await?.is_some()
        {
            return mounted.provider.serve(call).await;
        }
    }
    providers[last].provider.serve(call).await
}

/// Asks the providers until one knows what the request is about. `None` if none serves the method.
pub(super) async fn ask_in_turn(
    core: &CoreMethods,
    call: &Call,
    capability: &str,
) -> Option<Result<Reply, Error>> {
    let mut refusal = None;
    for mounted in core.offering(capability) {
        match mounted.provider.serve(call.clone()).await {
            Err(error) if error.declines(call.method()) => {}
            Err(error)
                if matches!(error.code(), code::RESOURCE_NOT_FOUND | code::INVALID_PARAMS) =>
            {
                refusal = Some(Err(error))
            }
            outcome => return Some(outcome),
        }
    }
    refusal
}

/// The definition that a call would be routed to.
pub(super) async fn find(
    core: &CoreMethods,
    kind: Kind,
    id: &str,
    cx: &Context,
) -> Result<Option<Payload>, Error> {
    if let Some(entry) = core.registry.get(kind, id, cx.revision()) {
        return Ok(Some(entry.definition.clone()));
    }
    for mounted in core.offering(kind.capability()) {
        if let Some(definition) = mounted.provider.look_up(kind, id, cx).await? {
            return Ok(Some(definition));
        }
    }
    Ok(None)
}

pub(super) async fn complete(core: Arc<CoreMethods>, call: Call) -> Result<Reply, Error> {
    require(&call, "completions")?;
    let reference = &call.params()["ref"];
    let (kind, id) = match reference["type"].as_str().as_deref() {
        Some("ref/prompt") => (Kind::Prompt, subject(Kind::Prompt, reference)?),
        Some("ref/resource") => (Kind::Template, subject(Kind::Resource, reference)?),
        _ => {
            return Err(Error::invalid_params(
                "`ref` must refer to a prompt or a resource template",
            ));
        }
    };
    match core.registry.get(kind, &id, call.revision()) {
        Some(entry) => entry.complete(call.into_context()).await,
        None => ask_in_turn(&core, &call, "completions")
            .await
            .unwrap_or_else(|| Err(unknown(kind, &id))),
    }
}

pub(super) async fn set_level(core: Arc<CoreMethods>, call: Call) -> Result<Reply, Error> {
    let level = &call.params()["level"];
    let severity = core::severity(level)
        .ok_or_else(|| Error::invalid_params(format!("Unknown log level {level}")))?;
    if ask_all(&core, &call).await?.is_empty() {
        require(&call, "logging")?;
    }
    if let Some(session) = call.exchange().connection_state() {
        session.log_level.store(severity, Ordering::Relaxed);
    }
    Ok(Reply::empty())
}

/// The replies of all providers that serve the method.
pub(super) async fn ask_all<'a>(
    core: &'a CoreMethods,
    call: &Call,
) -> Result<Vec<(&'a Mounted, Reply)>, Error> {
    let mut replies = Vec::new();
    for mounted in &core.providers {
        match mounted.provider.serve(call.clone()).await {
            Err(error) if error.declines(call.method()) => {}
            outcome => replies.push((mounted, outcome?)),
        }
    }
    Ok(replies)
}
