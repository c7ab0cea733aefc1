//! Finds out who serves a core request.

use std::sync::{Arc, atomic::Ordering};

use crate::{
    base::{Error, Payload, code},
    call::{
        Call, Context, Reply,
        handler::{Handled, fail},
        provider::Mounted,
    },
    protocol::{Kind, core, input},
    server::CoreMethods,
};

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
        core.require(&call, kind.capability())?;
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

async fn invoke_provider(core: Arc<CoreMethods>, kind: Kind, call: Call) -> Result<Reply, Error> {
    let id = subject(kind, call.params())?;
    if kind == Kind::Resource {
        return ask_in_turn(&core, &call, "resources")
            .await
            .unwrap_or_else(|| Err(unknown(kind, &id)));
    }
    let mounted = owner_of(&core, kind, &id, &call).await?.ok_or_else(|| unknown(kind, &id))?;
    if let Some(name) = call.mirrored_tool().filter(|_| !mounted.manifest.checks_headers)
        && let Some(tool) = mounted.provider.look_up(kind, &name, &call).await?
    {
        call.check_mirrored_arguments(&tool)?;
    }
    mounted.provider.serve(call).await
}

/// The one provider that gets a call for a tool or prompt. A call is never tried on several.
async fn owner_of<'a>(
    core: &'a CoreMethods,
    kind: Kind,
    id: &str,
    cx: &Context,
) -> Result<Option<&'a Mounted>, Error> {
    let candidates = || core.offering(kind.capability());
    // This one gets what no other has, so it need not be asked.
    let advertising = candidates().filter(|mounted| mounted.offers(kind.capability())).last();
    let Some(fallback) = advertising.or_else(|| candidates().last()) else { return Ok(None) };
    let mut is_after_fallback = false;
    for mounted in candidates() {
        if std::ptr::eq(mounted, fallback) {
            is_after_fallback = true;
        } else if mounted.provider.look_up(kind, id, cx).await?.is_some() {
            let is_shadowed =
                is_after_fallback && fallback.provider.look_up(kind, id, cx).await?.is_some();
            return Ok(Some(if is_shadowed { fallback } else { mounted }));
        }
    }
    Ok(Some(fallback))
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
    core.require(&call, "completions")?;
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
    if ask_all(&core, &call).await?.is_empty() && call.table().capabilities.get("logging").is_none()
    {
        return Err(Error::method_not_found(call.method()));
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
