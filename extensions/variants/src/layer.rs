//! Selects a request's variant, and marks what is answered with it.

use std::sync::Arc;

use mcp_extend::{
    Call, Context, Error, Kind, Next, Payload, Reply, Request, code,
    method::{CallTool, Complete, Discover, GetPrompt, Initialize, ReadResource, Subscribe},
};

use crate::{
    ID, META_KEY, Variant, capabilities, cursor,
    offer::{Catalog, Selection, header_of},
};

/// The requests whose name or URI is looked up in the variant.
const LOOK_UPS: [&str; 5] = [
    CallTool::METHOD,
    GetPrompt::METHOD,
    ReadResource::METHOD,
    Subscribe::METHOD,
    Complete::METHOD,
];

/// The variant that a request is served in, for the handlers and layers inside the extension's.
pub fn active(cx: &Context) -> Option<&Variant> {
    Some(&cx.extensions().get::<Selection>()?.slot()?.variant)
}

pub(crate) async fn select(
    catalog: Arc<Catalog>,
    mut call: Call,
    next: Next,
) -> Result<Reply, Error> {
    if call.is_notification() {
        return next.run(call).await;
    }
    let selection = catalog.select(&call)?;
    call.extensions_mut().insert(selection.clone());
    if catalog.slots().is_empty() {
        return next.run(call).await;
    }
    let id = selection.slot().map(|slot| slot.variant.id.as_str());
    let by_header = call.meta().get(META_KEY).is_none() && header_of(&call).is_some();
    if by_header {
        // So that layers further in, caches above all, have one place to look.
        call.meta_mut().insert(META_KEY, id)?;
    }
    let method = call.method();
    let (is_list, is_look_up) = (method.ends_with("/list"), LOOK_UPS.contains(&method));
    let is_cacheable =
        Kind::listed_by(method).is_some() || call.is::<ReadResource>() || call.is::<Discover>();
    let greeting =
        (call.is::<Discover>() || call.is::<Initialize>()).then(|| Context::clone(&call));
    if let Some(id) = id.filter(|_| is_list && !call.params()["cursor"].is_null()) {
        let cursor = cursor::unbind(id, &call.params()["cursor"])?;
        call.params_mut().set("cursor", cursor);
    }

    let mut reply = next.run(call).await.map_err(|error| match id {
        Some(id) if is_look_up => name_variant(error, id),
        _ => error,
    })?;
    if let Some((id, cursor)) = id.filter(|_| is_list).zip(reply["nextCursor"].as_str()) {
        let cursor = cursor::bind(id, &cursor);
        reply.payload_mut().set("nextCursor", cursor);
    }
    if reply.is_complete() && (is_cacheable || reply.get("cacheScope").is_some()) {
        // The variant depends on the caller and its hints, and no cache has the header in its key.
        reply.payload_mut().set("cacheScope", "private");
        if by_header {
            reply.payload_mut().set("ttlMs", 0);
        }
    }
    if let Some(cx) = greeting {
        let advertised = reply.payload_mut().entry("capabilities");
        capabilities::conceal(advertised, catalog.slots(), &selection.offered(), cx.revision());
        let offer = Payload::encode(&selection.offer())?;
        if cx.peer().capabilities()["experimental"].get(ID).is_some() {
            advertised.entry("experimental").set(ID, offer.clone());
        }
        advertised.entry("extensions").set(ID, offer);
        selection.keep_for_session(&cx);
    }
    Ok(reply)
}

fn name_variant(mut error: Error, id: &str) -> Error {
    if is_not_found(&error) && error.data().is_none_or(|data| data.is_object() || data.is_null()) {
        error.payload_mut().entry("data").set("activeVariant", id);
    }
    error
}

pub(crate) fn is_not_found(error: &Error) -> bool {
    matches!(error.code(), code::INVALID_PARAMS | code::RESOURCE_NOT_FOUND)
}
