#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod action;
mod host;
mod server;

pub use self::{
    action::{Action, Cost, InputMetadata, Outcome, ReturnMetadata, Term, Undo},
    host::{ActionHost, Claims, UndoCall, UndoError},
    server::{ActionEditor, ActionMetadata},
};

/// The extension's identifier, and its key in a tool's `annotations`.
pub const ID: &str = "io.modelcontextprotocol/action-metadata";
