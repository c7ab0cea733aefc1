//! `com.example/search`, the extension that SEP-3371 takes as its example.
//!
//! It searches whatever resources the application serves, so it needs some.

mod client;
mod server;

use mcp_extend::{Notification, Request};
use serde::{Deserialize, Serialize};

pub use self::{client::SearchClient, server::SOURCE};

/// The extension's identifier.
pub const ID: &str = "com.example/search";

/// The extension, for a server or a client: `.extension(Search)`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Search;

/// What a server advertises.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// It wants to hear of [`Selected`].
    pub selection_notifications: bool,
}

/// Finds the resources whose name or text contains the query, in any letter case.
#[derive(Debug)]
pub enum Query {}

impl Request for Query {
    const METHOD: &'static str = "com.example/search";
    type Params = SearchParams;
    type Result = SearchResult;
}

/// Tells the server which hit the user chose.
#[derive(Debug)]
pub enum Selected {}

impl Notification for Selected {
    const METHOD: &'static str = "com.example/search-selected";
    type Params = Selection;
}

/// The params of [`Query`].
#[derive(Debug, Serialize, Deserialize)]
pub struct SearchParams {
    /// The text to look for.
    pub query: String,
}

impl SearchParams {
    /// A search for `query`.
    pub fn new(query: impl Into<String>) -> Self {
        Self { query: query.into() }
    }
}

/// The result of [`Query`].
#[derive(Debug, Serialize, Deserialize)]
pub struct SearchResult {
    /// One for each resource that matches, in the order of the server's list.
    pub hits: Vec<Hit>,
}

/// A resource that matches.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hit {
    /// Where to read it.
    pub uri: String,
    /// Its name.
    pub name: String,
}

/// The params of [`Selected`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Selection {
    /// What was searched for.
    pub query: String,
    /// The chosen hit, if the client tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uri: Option<String>,
}
