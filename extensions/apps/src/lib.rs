#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod csp;
mod host;
mod server;
mod tool;
mod view;

pub use self::{
    csp::Csp,
    host::{AppsClient, AppsHost, RemoteView},
    server::{Apps, shows_views},
    tool::{Audience, Entrypoint, ToolUi},
    view::{DisplayMode, Permission, View, ViewUi},
};

/// The extension's identifier.
pub const ID: &str = "io.modelcontextprotocol/ui";

/// The MIME type of a view.
pub const MIME_TYPE: &str = "text/html;profile=mcp-app";

/// The key in the `_meta` of tools and views. It has no prefix.
pub const META_KEY: &str = "ui";

/// The items of a list that are a `T`. The others are skipped, and do not spoil what encloses them.
fn known<T: serde::de::DeserializeOwned, C: FromIterator<T>>(list: &mcp_extend::Payload) -> C {
    list.items().iter().filter_map(|item| item.decode().ok()).collect()
}

/// MIME types ignore letter case, and spaces around their parameters.
fn is_view_type(mime_type: &mcp_extend::Payload) -> bool {
    mime_type.as_str().is_some_and(|it| it.replace([' ', '"'], "").eq_ignore_ascii_case(MIME_TYPE))
}

fn check_uri(uri: &str) -> Result<(), String> {
    match uri.strip_prefix("ui://") {
        Some(rest) if !rest.is_empty() => Ok(()),
        _ => {
            Err(format!("{uri:?} is not a view's URI; use a form such as `ui://weather/forecast`"))
        }
    }
}
