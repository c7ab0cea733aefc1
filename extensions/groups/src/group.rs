use mcp_extend::{Kind, Payload};
use serde::Serialize;

use crate::Summary;

/// A named part of what a server has. It refers to entries that the server serves anyway.
#[derive(Debug, Clone)]
#[must_use]
pub struct Group {
    pub(crate) summary: Summary,
    pub(crate) instructions: Option<String>,
    pub(crate) members: Vec<(Kind, String)>,
    pub(crate) children: Vec<String>,
    pub(crate) fault: Option<String>,
}

impl Group {
    /// `name` is 1 to 64 lower-case letters, digits and single inner hyphens. `description` tells a
    /// model when to choose the group.
    pub fn new(name: &str, description: &str) -> Self {
        let (name, description) = (name.to_owned(), description.to_owned());
        Self {
            summary: Summary { name, title: None, description, meta: None },
            instructions: None,
            members: Vec::new(),
            children: Vec::new(),
            fault: None,
        }
    }

    /// Sets the name that people read.
    pub fn title(mut self, title: &str) -> Self {
        self.summary.title = Some(title.to_owned());
        self
    }

    /// Tells a model how to use the group, in Markdown.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.instructions = Some(instructions.into());
        self
    }

    /// Adds a `_meta` entry.
    pub fn meta(mut self, key: &str, value: impl Serialize) -> Self {
        let mut holder = Payload::object().with("_meta", self.summary.meta.unwrap_or_default());
        let fault = holder.meta_mut().insert(key, value).err();
        self.fault = self.fault.or(fault.map(|cause| cause.to_string()));
        self.summary.meta = holder.remove("_meta");
        self
    }

    /// Takes in tools, by name.
    pub fn tools(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.members(Kind::Tool, names)
    }

    /// Takes in prompts, by name.
    pub fn prompts(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.members(Kind::Prompt, names)
    }

    /// Takes in resources, by URI.
    pub fn resources(self, uris: impl IntoIterator<Item: Into<String>>) -> Self {
        self.members(Kind::Resource, uris)
    }

    /// Nests other groups, by name. Several parents and cycles are allowed.
    pub fn groups(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.children.extend(names.into_iter().map(Into::into));
        self
    }

    fn members(mut self, kind: Kind, ids: impl IntoIterator<Item: Into<String>>) -> Self {
        self.members.extend(ids.into_iter().map(|id| (kind, id.into())));
        self
    }
}
