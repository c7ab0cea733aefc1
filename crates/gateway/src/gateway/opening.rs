//! `server/discover` and `initialize`: one description from those of all members.

use futures_util::future::join_all;
use mcp_extend::{Call, Context, Payload, Reply};
use serde_json::json;

use super::{Shared, absence::Need};

/// Extensions whose messages are routed, so that several members may have them.
const ROUTED: [&str; 2] = ["io.modelcontextprotocol/tasks", "io.modelcontextprotocol/ui"];

/// What a member that has not answered yet may turn out to have.
pub(super) fn possible_capabilities() -> Payload {
    Payload::from(json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "completions": {},
        "logging": {},
    }))
}

impl Shared {
    pub(super) async fn open(&self, call: &Call) -> Reply {
        let openings = self
            .sources
            .iter()
            .map(|source| source.attempt(Need::Opening, call, Box::pin(source.call(call.clone()))));
        let (mut capabilities, mut instructions) = (Payload::object(), Vec::new());
        let mut extensions = Vec::new();
        for (source, reply) in self.sources.iter().zip(join_all(openings).await) {
            let Some(reply) = reply else {
                unite(&mut capabilities, &possible_capabilities());
                continue;
            };
            let offered = reply["capabilities"].members().filter(|(_, it)| it.is_object());
            for (name, settings) in offered {
                unite(capabilities.entry(&name), settings);
            }
            let ids = reply["capabilities"]["extensions"].members();
            extensions.extend(ids.map(|(id, _)| (id.into_owned(), &source.name)));
            if let Some(text) = reply["instructions"].as_str().filter(|it| !it.trim().is_empty()) {
                let name = &source.name;
                instructions.push(format!("# {name} (its tools start with `{name}_`)\n\n{text}"));
            }
        }
        // Members come and go, whether or not their own lists change.
        for list in ["tools", "prompts", "resources"] {
            if let Some(settings) = capabilities.get_mut(list) {
                settings.set("listChanged", true);
            }
        }
        for (id, second) in &extensions {
            let (_, first) = extensions.iter().find(|(other, _)| other == id).expect("it is there");
            let clashes = first != second && !ROUTED.contains(&id.as_str());
            if clashes {
                self.report(format!(
                    "the upstreams `{first}` and `{second}` both have the extension {id:?}, so it is not advertised"
                ));
            }
            if clashes || self.hidden_extensions.contains(id) {
                capabilities.entry("extensions").remove(id);
            }
        }
        let mut description = Payload::object().with("capabilities", capabilities);
        if !instructions.is_empty() {
            description.set("instructions", instructions.join("\n\n"));
        }
        description.into()
    }

    /// The places of the members that can serve this caller now, each with its capabilities.
    pub(super) async fn reachable(&self, cx: &Context) -> Vec<(usize, Payload)> {
        let offers = self.sources.iter().map(|source| {
            source.attempt(Need::Opening, cx, Box::pin(source.upstream.capabilities(cx)))
        });
        let offers = join_all(offers).await.into_iter().enumerate();
        offers.filter_map(|(place, capabilities)| Some((place, capabilities?))).collect()
    }
}

/// Adds to an object what another has besides. A flag is on if it is on in either.
pub(super) fn unite(all: &mut Payload, other: &Payload) {
    if !all.is_object() {
        *all = Payload::object();
    }
    for (name, value) in other.members() {
        match all.get_mut(&name) {
            Some(present) if present.is_object() => unite(present, value),
            Some(present) if present.is_array() => {
                let known: std::collections::HashSet<_> =
                    present.items().iter().map(Payload::to_string).collect();
                let new = value.items().iter().filter(|item| !known.contains(&*item.to_json()));
                present.items_mut().expect("it is an array").extend(new.cloned());
            }
            Some(_) if value.as_bool() != Some(true) => {}
            _ => all.set(&name, value.clone()),
        }
    }
}
