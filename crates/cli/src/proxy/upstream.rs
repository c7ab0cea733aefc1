//! How the proxy talks to an upstream.

use mcp_extend::{Revision, Upstream, UpstreamBuilder};
use mcp_extend_middleware::trace::Trace;

use crate::{
    config::Config,
    target::{self, Target},
};

/// The extensions that need nothing of either era.
const BRIDGED: [&str; 2] = [mcp_extend_skills::ID, mcp_extend_interceptors::ID];

pub(super) fn builder(config: &Config, target: Target) -> UpstreamBuilder {
    let settings = &config.upstream;
    let (limits, own_limits) = (config.limits.clone(), settings.limits.clone());
    let mut upstream = Upstream::builder(move || target.transport()).client(move |client| {
        target::with_task_headers(client)
            .limits(|it| limits.apply(it))
            .limits(|it| own_limits.apply(it))
    });
    for id in settings.bridge_extensions.iter().map(String::as_str).chain(BRIDGED) {
        upstream = upstream.bridge_extension(id);
    }
    if let Some(sessions) = settings.max_sessions {
        upstream = upstream.max_sessions(sessions.get());
    }
    if settings.always_translate {
        upstream = upstream.always_translate();
    }
    if settings.handshake_only {
        upstream = upstream.client(|client| client.revisions(..Revision::V2026_07_28));
    }
    if config.uses("trace") {
        upstream = upstream.client(|client| client.sending("trace", Trace::new()));
    }
    upstream
}
