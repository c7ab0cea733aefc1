//! `server/discover` and `initialize`.

use std::sync::Arc;

use super::routing::ask_all;
use crate::{
    base::{Error, Payload, key},
    call::{Call, Context, Reply},
    protocol::{Revision, method::Initialize},
    server::CoreMethods,
};

/// Describes the server with its providers. Where one passes on another server's answer, that answer
/// is kept as it is, and only what this server has besides is added to it.
pub(super) async fn describe(core: Arc<CoreMethods>, call: Call) -> Result<Reply, Error> {
    let mut replies = ask_all(&core, &call).await?.into_iter().peekable();
    let mut instructions: Vec<String> = core.instructions.iter().cloned().collect();
    let (mut relayed, mut additions) = (None, Payload::object());
    let mut capabilities = core.own_capabilities.clone();
    for mounted in &core.providers {
        if !mounted.manifest.relays {
            capabilities.supplement(&mounted.manifest.capabilities);
        }
        let Some((_, reply)) = replies.next_if(|(other, _)| std::ptr::eq(*other, mounted)) else {
            instructions.extend(mounted.manifest.instructions.clone());
            continue;
        };
        instructions.extend(reply["instructions"].as_str().map(String::from));
        if mounted.manifest.relays {
            check_extensions(&core, &reply["capabilities"])?;
        }
        if relayed.is_none() && !reply.is_local() {
            relayed = Some(reply);
            continue;
        }
        // We supply the server's identity and the cache hints ourselves, and pass on the rest.
        let mut extra = reply.into_payload();
        for own in ["instructions", "serverInfo", "ttlMs", "cacheScope"] {
            extra.remove(own);
        }
        extra.get_mut(&key::META).map(|meta| meta.remove(&key::SERVER_INFO));
        additions.supplement(&extra);
    }

    let mut reply = relayed.unwrap_or_else(|| own_description(&call).into());
    let result = reply.payload_mut();
    if capabilities.members().len() > 0 {
        result.entry("capabilities").supplement(&capabilities);
    }
    result.supplement(&additions);
    let joined = instructions.join("\n\n");
    if !instructions.is_empty() && result["instructions"] != *joined {
        result.set("instructions", joined);
    }
    if let Some(versions) = result.get_mut("supportedVersions").and_then(Payload::items_mut) {
        let known = |version: &Payload| Revision::find(&version.as_str()?);
        versions.retain(|it| known(it).is_none_or(|it| call.endpoint().revisions.contains(it)));
    }
    Ok(reply)
}

fn own_description(cx: &Context) -> Payload {
    let endpoint = cx.endpoint();
    let description = match cx.is::<Initialize>() {
        true => Payload::object()
            .with("protocolVersion", cx.revision().as_str())
            .with("serverInfo", endpoint.info.clone()),
        false => Payload::object().with(
            "supportedVersions",
            endpoint.revisions.iter().map(Revision::as_str).collect::<Payload>(),
        ),
    };
    description.with("capabilities", Payload::object())
}

/// What `build()` checks for other providers: two servers cannot both serve one extension.
fn check_extensions(core: &CoreMethods, theirs: &Payload) -> Result<(), Error> {
    let mut own = core.own_capabilities["extensions"].members();
    let Some((id, _)) = own.find(|(id, _)| theirs["extensions"].get(id).is_some()) else {
        return Ok(());
    };
    tracing::error!(
        "the extension `{id}` is added here and advertised by the upstream; remove it here"
    );
    Err(Error::internal(format!("The extension `{id}` is both the proxy's and its upstream's"))
        .disclosed())
}
