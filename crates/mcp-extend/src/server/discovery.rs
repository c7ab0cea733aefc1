//! `server/discover` and `initialize`.

use std::sync::Arc;

use super::routing::ask_all;
use crate::{
    base::{Error, Payload, key},
    call::{Call, Reply},
    protocol::{Revision, method::Initialize},
    server::CoreMethods,
};

pub(super) async fn describe(core: Arc<CoreMethods>, call: Call) -> Result<Reply, Error> {
    let (endpoint, revision) = (call.endpoint(), call.revision());
    let table = endpoint.table(revision);
    let mut result = match call.is::<Initialize>() {
        true => Payload::object()
            .with("protocolVersion", revision.as_str())
            .with("serverInfo", endpoint.info.clone()),
        false => Payload::object().with(
            "supportedVersions",
            endpoint.revisions.iter().map(Revision::as_str).collect::<Payload>(),
        ),
    };
    result.set("capabilities", table.capabilities.clone());

    let replies = ask_all(&core, &call).await?;
    let mut instructions: Vec<String> = core.instructions.iter().cloned().collect();
    for mounted in &core.providers {
        let Some((_, reply)) = replies.iter().find(|(other, _)| std::ptr::eq(*other, mounted))
        else {
            instructions.extend(mounted.manifest.instructions.clone());
            continue;
        };
        instructions.extend(reply["instructions"].as_str().map(String::from));
        // Who we are and how long this may be cached is ours to say; the rest is carried.
        let mut extra = Payload::clone(reply);
        for own in ["instructions", "serverInfo", "ttlMs", "cacheScope"] {
            extra.remove(own);
        }
        extra.get_mut(&key::META).map(|meta| meta.remove(&key::SERVER_INFO));
        result.supplement(&extra);
    }
    if !instructions.is_empty() {
        result.set("instructions", instructions.join("\n\n"));
    }
    Ok(result.into())
}
