//! Finds out who serves a core request.

use std::sync::atomic::Ordering;

use super::{greeting, listen, listing};
use crate::{
    Call, Context, Error, Kind, Payload, Reply, Request, code,
    handler::{Handled, fail},
    input,
    method::{
        CallTool, Complete, Discover, GetPrompt, Initialize, Listen, ReadResource, SetLevel,
        Subscribe, Unsubscribe,
    },
    protocol::{
        core,
        headers::{self, Mirror},
    },
    provider::{Mounted, is_declined},
};

pub(crate) fn dispatch(call: Call) -> Handled {
    match call.method() {
        CallTool::METHOD => invoke(Kind::Tool, call),
        GetPrompt::METHOD => invoke(Kind::Prompt, call),
        ReadResource::METHOD => invoke(Kind::Resource, call),
        Complete::METHOD => Box::pin(complete(call)),
        Discover::METHOD | Initialize::METHOD => Box::pin(greeting::greet(call)),
        Listen::METHOD => Box::pin(listen::listen(call)),
        Subscribe::METHOD | Unsubscribe::METHOD => Box::pin(listen::subscribe(call)),
        SetLevel::METHOD => Box::pin(set_level(call)),
        method => match Kind::listed_by(method) {
            Some(kind) => Box::pin(listing::list(kind, call)),
            None => fail(Error::method_not_found(method)),
        },
    }
}

/// A method whose capability is not advertised does not exist.
pub(super) fn require(cx: &Context, capability: &str) -> Result<(), Error> {
    let advertised = cx.endpoint().table(cx.revision()).capabilities.get(capability);
    advertised.map(drop).ok_or_else(|| Error::method_not_found(cx.method()))
}

pub(super) fn offering<'a>(
    cx: &'a Context,
    capability: &'a str,
) -> impl Iterator<Item = &'a Mounted> {
    cx.endpoint()
        .table(cx.revision())
        .providers
        .iter()
        .filter(move |mounted| mounted.offers(capability))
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

fn invoke(kind: Kind, call: Call) -> Handled {
    let registered = || {
        require(&call, kind.capability())?;
        input::check_params(call.params())?;
        let arguments = &call.params()["arguments"];
        if !(arguments.is_null() || arguments.is_object()) {
            return Err(Error::invalid_params("`arguments` must be an object"));
        }
        Ok(call.endpoint().serving.registry.resolve(
            kind,
            &subject(kind, call.params())?,
            call.revision(),
        ))
    };
    match registered() {
        Ok(Some(entry)) => entry.call(call.into_context()),
        Ok(None) => Box::pin(invoke_provider(kind, call)),
        Err(error) => fail(error),
    }
}

/// Checks the mirrored arguments of a registered tool. Those of a provider's tool are checked once
/// the call has passed the chain, since the provider has to be asked for the schema.
#[cfg(feature = "http-server")]
pub(crate) fn check_tool_headers(call: &mut Call) -> Result<(), Error> {
    let (name, arguments) = (&call.params()["name"], &call.params()["arguments"]);
    let registry = &call.endpoint().serving.registry;
    match name.as_str().and_then(|name| registry.get(Kind::Tool, &name, call.revision())) {
        Some(tool) => check_arguments(call, &tool.mirrors, arguments),
        None => {
            call.0.0.unchecked = Some(Box::new((name.clone(), arguments.share_text())));
            Ok(())
        }
    }
}

fn check_arguments(cx: &Context, mirrored: &[Mirror], arguments: &Payload) -> Result<(), Error> {
    let given = &cx.http().expect("the request came by HTTP").headers;
    headers::mirrors_arguments(given, mirrored, arguments)
}

async fn invoke_provider(kind: Kind, mut call: Call) -> Result<Reply, Error> {
    if let Some((name, arguments)) = call.0.0.unchecked.take().as_deref()
        && let Some(tool) = find(kind, &name.as_str().unwrap_or_default(), &call).await?
        && headers::is_annotated(&tool)
    {
        check_arguments(&call, &Mirror::all(&tool["inputSchema"]).unwrap_or_default(), arguments)?;
    }
    let endpoint = call.endpoint().clone();
    let id = subject(kind, call.params())?;
    if kind == Kind::Resource {
        return ask_in_turn(&call, "resources").await.unwrap_or_else(|| Err(unknown(kind, &id)));
    }
    let providers = &endpoint.table(call.revision()).providers;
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
pub(super) async fn ask_in_turn(call: &Call, capability: &str) -> Option<Result<Reply, Error>> {
    let mut refusal = None;
    for mounted in offering(call, capability) {
        match mounted.provider.serve(call.clone()).await {
            Err(error) if is_declined(&error) => {}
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
pub(crate) async fn find(kind: Kind, id: &str, cx: &Context) -> Result<Option<Payload>, Error> {
    if let Some(entry) = cx.endpoint().serving.registry.get(kind, id, cx.revision()) {
        return Ok(Some(entry.definition.clone()));
    }
    for mounted in offering(cx, kind.capability()) {
        if let Some(definition) = mounted.provider.look_up(kind, id, cx).await? {
            return Ok(Some(definition));
        }
    }
    Ok(None)
}

async fn complete(call: Call) -> Result<Reply, Error> {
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
    match call.endpoint().serving.registry.get(kind, &id, call.revision()) {
        Some(entry) => entry.complete(call.into_context()).await,
        None => ask_in_turn(&call, "completions").await.unwrap_or_else(|| Err(unknown(kind, &id))),
    }
}

async fn set_level(call: Call) -> Result<Reply, Error> {
    let level = &call.params()["level"];
    let severity = core::severity(level)
        .ok_or_else(|| Error::invalid_params(format!("Unknown log level {level}")))?;
    if ask_all(&call).await?.is_empty() {
        require(&call, "logging")?;
    }
    if let Some(session) = &call.exchange().connection {
        session.log_level.store(severity, Ordering::Relaxed);
    }
    Ok(Reply::empty())
}

/// The replies of all providers that serve the method.
pub(super) async fn ask_all(call: &Call) -> Result<Vec<(&Mounted, Reply)>, Error> {
    let mut replies = Vec::new();
    for mounted in &call.endpoint().table(call.revision()).providers {
        match mounted.provider.serve(call.clone()).await {
            Err(error) if is_declined(&error) => {}
            outcome => replies.push((mounted, outcome?)),
        }
    }
    Ok(replies)
}
