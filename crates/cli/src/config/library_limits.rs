//! The library's limits: `[limits]` for both sides of the proxy, and `[upstream.limits]` over it.

use std::num::NonZeroUsize;

use mcp_extend::Limits;
use schemars::JsonSchema;
use serde::Deserialize;

use super::limits::Millis;

macro_rules! library_limits {
    (counts: $($count:ident),*; times: $($key:ident => $time:ident),*) => {
        /// The fields of [`Limits`], with times in milliseconds.
        #[derive(Default, Clone, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct LibraryLimits {
            $($count: Option<NonZeroUsize>,)*
            $($key: Option<Millis>,)*
        }

        impl LibraryLimits {
            pub(crate) fn apply(&self, limits: &mut Limits) {
                $(limits.$count = self.$count.map_or(limits.$count, NonZeroUsize::get);)*
                $(limits.$time = self.$key.map_or(limits.$time, Into::into);)*
            }
        }
    };
}

library_limits! {
    counts: message_size, memory, nesting, calls, streams, write_buffer, stream_buffer,
        notification_buffer, input_rounds, input_requests, page_size, pages, subscriptions;
    times: stall_timeout_ms => stall_timeout, request_timeout_ms => request_timeout,
        input_timeout_ms => input_timeout, probe_timeout_ms => probe_timeout,
        shutdown_grace_ms => shutdown_grace, state_lifetime_ms => state_lifetime
}
