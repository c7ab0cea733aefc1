use std::{collections::HashMap, sync::Arc, time::Duration};

use mcp_extend::UpstreamBuilder;

use super::{
    Gateway, Shared,
    names::Names,
    resources::Resources,
    source::{Prefixes, Source, ToolSettings},
};

/// One upstream of a [`Gateway`].
#[derive(Debug)]
#[must_use]
pub struct Member {
    name: String,
    upstream: UpstreamBuilder,
    tools: HashMap<String, ToolSettings>,
    prefixes: Prefixes,
}

impl Member {
    /// A member whose tools and prompts start with `name` and `_`. In the name, each run of
    /// characters other than ASCII letters, digits, `_` and `-` becomes one `-`.
    pub fn new(name: impl Into<String>, upstream: UpstreamBuilder) -> Self {
        Self { name: name.into(), upstream, tools: HashMap::new(), prefixes: Prefixes::default() }
    }

    /// Offers the upstream's `tool` as exactly `name`, with no prefix, and under no other name.
    pub fn rename_tool(mut self, tool: impl Into<String>, name: impl Into<String>) -> Self {
        self.tools.entry(tool.into()).or_default().name = Some(name.into());
        self
    }

    /// Replaces the description of the upstream's `tool`.
    pub fn describe_tool(mut self, tool: impl Into<String>, text: impl Into<String>) -> Self {
        self.tools.entry(tool.into()).or_default().description = Some(text.into());
        self
    }

    /// Sends it the URIs that start with `prefix`, unless another member lists them.
    pub fn uri_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefixes.uris.push(prefix.into());
        self
    }

    /// Sends it the custom requests and notifications whose method starts with `prefix`.
    pub fn method_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefixes.methods.push(prefix.into());
        self
    }

    /// Its name as it stands before its tools and prompts.
    pub fn prefix(&self) -> Result<String, NameError> {
        let is_other = |it: char| !(it.is_ascii_alphanumeric() || matches!(it, '_' | '-'));
        let words: Vec<_> = self.name.split(is_other).filter(|word| !word.is_empty()).collect();
        if words.is_empty() {
            return Err(NameError::Unusable(self.name.clone()));
        }
        Ok(words.join("-"))
    }
}

/// Why a [`Gateway`] cannot be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    /// A member's name has nothing that a tool's name may start with.
    #[error("the upstream {0:?} cannot be part of a tool's name; rename it with ASCII letters")]
    Unusable(String),
    /// Two members would have one prefix.
    #[error("two upstreams would both have the prefix `{0}_`; rename one")]
    Repeated(String),
    /// Two tools were given one name.
    #[error("tools of `{first}` and of `{second}` are both renamed to {name:?}; choose another")]
    RenamedAlike {
        /// The new name.
        name: String,
        /// The member with the first of them.
        first: String,
        /// The member with the second.
        second: String,
    },
}

/// The configuration of a [`Gateway`].
#[derive(Debug)]
#[must_use]
pub struct GatewayBuilder {
    members: Vec<Member>,
    wait: Duration,
    hidden_extensions: Vec<String>,
}

impl Default for GatewayBuilder {
    fn default() -> Self {
        Self { members: Vec::new(), wait: Duration::from_secs(5), hidden_extensions: Vec::new() }
    }
}

impl GatewayBuilder {
    /// Adds a member. Of two that list one resource, the first is served.
    pub fn member(mut self, member: Member) -> Self {
        self.members.push(member);
        self
    }

    /// Sets how long an opening or a list waits for a member. The default is 5 s. A member that has
    /// missed it gets a tenth of the time until it answers again. Calls always wait.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = wait;
        self
    }

    /// Does not advertise this extension for any member, since the server has it itself.
    pub fn hide_extension(mut self, id: impl Into<String>) -> Self {
        self.hidden_extensions.push(id.into());
        self
    }

    /// Checks the names. Nothing is started yet.
    pub fn build(self) -> Result<Gateway, NameError> {
        let mut sources = Vec::new();
        for member in self.members {
            let name = member.prefix()?;
            let Member { upstream, tools, prefixes, .. } = member;
            sources.push(Arc::new(Source::new(name, upstream, tools, prefixes, self.wait)));
        }
        Ok(Gateway(Arc::new(Shared {
            names: Names::new(&sources)?,
            sources,
            resources: Resources::new(),
            hidden_extensions: self.hidden_extensions,
            faults: Default::default(),
        })))
    }
}
