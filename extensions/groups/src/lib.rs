#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod client;
mod graph;
mod group;
mod server;
mod view;
mod wire;

use std::time::Duration;

pub use self::{
    client::{GroupsClient, Walk},
    group::Group,
    wire::{Contents, Get, GetParams, List, ListParams, Page, Summary},
};

/// The extension's identifier.
pub const ID: &str = "io.modelcontextprotocol/groups";

/// The extension: with its groups for a server, and as [`Groups::new`] alone for a client.
#[derive(Debug, Clone)]
#[must_use]
pub struct Groups {
    groups: Vec<Group>,
    is_dynamic: bool,
    ttl: Duration,
    page_size: usize,
}

impl Groups {
    /// None yet.
    pub fn new() -> Self {
        Self { groups: Vec::new(), is_dynamic: false, ttl: Duration::ZERO, page_size: 1000 }
    }

    /// Adds a group. It is top-level unless another names it among its [`groups`](Group::groups).
    pub fn group(mut self, group: Group) -> Self {
        self.groups.push(group);
        self
    }

    /// Allows members that `build()` cannot see: those that a mount does not declare, and those
    /// added later. By default such a name is taken for a mistake.
    pub fn dynamic(mut self) -> Self {
        self.is_dynamic = true;
        self
    }

    /// Sets how long a client may keep a listing or a group. By default they are stale at once.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.ttl = ttl;
        self
    }

    /// Sets how many groups a page of `groups/list` has. The default is 1,000.
    pub fn page_size(mut self, page_size: usize) -> Self {
        self.page_size = page_size;
        self
    }
}

impl Default for Groups {
    fn default() -> Self {
        Self::new()
    }
}
