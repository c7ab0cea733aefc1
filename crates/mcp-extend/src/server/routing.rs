//! Finds out who serves a core request.

use std::sync::{Arc, atomic::Ordering};

use tokio::time::timeout;

use crate::{
    base::{Error, Payload, code},
    call::{
        Call, Context, Reply,
        handler::{Handled, fail},
        provider::{KnownOnly, Mounted},
    },
    protocol::{Kind, core, input, method::SetLevel},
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

/// The definition that a tool call's headers are checked against.
///
/// Behind a relay it costs a request that the call itself does not need. So it is asked for only if
/// there are headers to check, and the call goes on without it if that fails.
async fn find_for_headers(
    mounted: &Mounted,
    name: &str,
    cx: &Context,
) -> Result<Option<Payload>, Error> {
    if !mounted.manifest.relays {
        return mounted.provider.look_up(Kind::Tool, name, cx).await;
    }
    let mut cx = cx.clone();
    let mut headers = cx.http().into_iter().flat_map(|http| http.headers.keys());
    if !headers.any(|header| header.as_str().starts_with("mcp-param-")) {
        cx.inner.extensions.insert(KnownOnly);
    }
    let found = timeout(cx.limits().stall_timeout, mounted.provider.look_up(Kind::Tool, name, &cx));
    Ok(found.await.ok().and_then(Result::ok).flatten())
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
        && let Some(tool) = find_for_headers(mounted, &name, &call).await?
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
            Err(error) if error.lacks_method(call.method()) => {
                refusal = refusal.or(Some(Err(error)));
            }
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
    let replies = ask_all(&core, &call).await?;
    if replies.is_empty() && call.table().capabilities.get("logging").is_none() {
        return Err(Error::method_not_found(call.method()));
    }
    if let Some(session) = call.exchange().connection_state() {
        session.log_level.store(severity, Ordering::Relaxed);
    }
    let mut replies = replies.into_iter().map(|(_, reply)| reply);
    Ok(replies.find(Reply::is_carried).unwrap_or_else(Reply::empty))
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
            Err(error)
                if call.is::<SetLevel>()
                    && error.lacks_method(call.method())
                    && core.own_capabilities.get("logging").is_some() => {}
            outcome => replies.push((mounted, outcome?)),
        }
    }
    Ok(replies)
}
