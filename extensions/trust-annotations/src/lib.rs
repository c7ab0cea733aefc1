#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod host;
mod marks;
mod server;
mod tasks;

pub use self::{
    host::TrustHost,
    marks::{EvidenceRef, Marked, Marks},
    server::TrustAnnotations,
};

/// The extension's identifier, and its key in `_meta`.
pub const ID: &str = "io.modelcontextprotocol/trust-annotations";
