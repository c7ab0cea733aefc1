use std::fmt;

use crate::{base::Payload, config::Config, protocol::Revision};

type Test = Box<dyn Fn(&Config, Revision) -> bool + Send>;

/// Something local that an extension cannot work without. It adds nothing to the wire, and enables
/// nothing.
pub struct Requirement {
    pub(super) description: String,
    pub(super) fix: String,
    pub(super) test: Test,
    pub(super) in_every_version: bool,
}

impl Requirement {
    /// The `tools` capability.
    pub fn tools() -> Self {
        Self {
            fix: "add a tool, or mount a handler that has tools".to_owned(),
            ..Self::capability("tools")
        }
    }

    /// The `resources` capability.
    pub fn resources() -> Self {
        Self {
            fix: "add a resource, or mount a handler that has resources".to_owned(),
            ..Self::capability("resources")
        }
    }

    /// The `prompts` capability.
    pub fn prompts() -> Self {
        Self {
            fix: "add a prompt, or mount a handler that has prompts".to_owned(),
            ..Self::capability("prompts")
        }
    }

    /// The capability at a dotted path, such as `tools.listChanged`: an object, or `true`.
    pub fn capability(path: &str) -> Self {
        let keys: Vec<String> = path.split('.').map(String::from).collect();
        Self::on_capabilities(format!("the capability `{path}`"), move |capabilities| {
            let found = keys.iter().fold(capabilities, |value, key| &value[key.as_str()]);
            found.is_object() || found.as_bool() == Some(true)
        })
    }

    /// Capabilities in the form of the SEP: `{"tools": {"listChanged": true}}`. An empty object asks
    /// for presence, and any other value for equality. Under `extensions`, only advertised ones count.
    pub fn matching(pattern: impl Into<Payload>) -> Self {
        fn fits(pattern: &Payload, value: &Payload) -> bool {
            match pattern.is_object() {
                true => {
                    value.is_object()
                        && pattern.members().all(|(key, pattern)| fits(pattern, &value[&*key]))
                }
                false => pattern == value,
            }
        }
        let pattern = pattern.into();
        Self::on_capabilities(format!("the capabilities {pattern}"), move |capabilities| {
            fits(&pattern, capabilities)
        })
    }

    /// Another MCP extension on this side: installed, with or without advertising, or advertised by a mount.
    pub fn extension(id: &str) -> Self {
        let wanted = id.to_owned();
        Self {
            description: format!("the extension `{id}`"),
            fix: "add it with `.extension(…)`".to_owned(),
            test: Box::new(move |config, revision| config.has_extension(&wanted, revision)),
            in_every_version: true,
        }
    }

    /// Any condition on the finished configuration. The error quotes `description`.
    pub fn predicate(
        description: impl Into<String>,
        test: impl Fn(&Config, Revision) -> bool + Send + 'static,
    ) -> Self {
        Self {
            description: description.into(),
            fix: "provide it, or remove the extension".to_owned(),
            test: Box::new(test),
            in_every_version: true,
        }
    }

    /// Requires it only in the protocol versions where it exists, of which there must be at least
    /// one. Tasks, for example, exists only on 2026-07-28.
    ///
    /// The extension that requires it stays on in the other versions too, so that a client cannot get
    /// around its layers by choosing one of them.
    #[must_use]
    pub fn where_available(mut self) -> Self {
        self.in_every_version = false;
        self
    }

    fn on_capabilities(
        description: String,
        test: impl Fn(&Payload) -> bool + Send + 'static,
    ) -> Self {
        Self::predicate(description, move |config, revision| test(config.capabilities(revision)))
    }
}

impl fmt::Debug for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Requirement").field(&self.description).finish()
    }
}
