//! Finds the tools, prompts and resources that a message names.

use mcp_extend::{Context, Error, Kind, Payload};

use super::{rule::View, uri};

/// Members that hold the application's data, or what the client is asked, and name nothing of ours.
const OPAQUE: [&str; 8] = [
    "_meta",
    "capabilities",
    "data",
    "frontmatter",
    "inputRequests",
    "inputSchema",
    "outputSchema",
    "structuredContent",
];

impl View<'_> {
    pub(super) fn check_request(&self, call: &Context) -> Result<(), Error> {
        let (method, params) = (call.method(), call.params());
        if !self.allows_method(call) {
            return Err(Error::method_not_found(method));
        }
        let named = match method.split_once('/') {
            Some(("tools", _)) => Some(Kind::Tool),
            Some(("prompts", _)) => Some(Kind::Prompt),
            _ => None,
        };
        self.check_members(params, named, Kind::Resource)?;
        like(params, "ref").try_for_each(|reference| {
            self.check_members(reference, Some(Kind::Prompt), Kind::Template)
        })
    }

    fn check_members(&self, object: &Payload, name: Option<Kind>, uri: Kind) -> Result<(), Error> {
        let members = [
            ("name", name),
            ("uri", Some(uri)),
            ("uris", Some(uri)),
            ("tool", Some(Kind::Tool)),
            ("toolName", Some(Kind::Tool)),
            ("promptName", Some(Kind::Prompt)),
        ];
        for (key, kind) in members.into_iter().filter_map(|(key, kind)| Some((key, kind?))) {
            let values = like(object, key).flat_map(|value| value.items().iter().chain([value]));
            if let Some(id) = values.filter_map(Payload::as_str).find(|id| !self.allows(kind, id)) {
                return Err(match kind {
                    Kind::Resource => Error::resource_not_found(&id),
                    _ => Error::invalid_params(format!("Unknown {kind}: {id}")),
                });
            }
        }
        Ok(())
    }

    pub(super) fn narrow_listen(&self, params: &mut Payload) {
        let uris = params.pointer_mut("/notifications/resourceSubscriptions");
        if let Some(uris) = uris.and_then(Payload::items_mut) {
            uris.retain(|uri| !self.denies(Kind::Resource, uri));
        }
    }

    /// Takes the denied out of a notification, and tells whether it may go on.
    pub(super) fn screen(&self, params: &mut Payload) -> bool {
        // Editing would turn params that were left out into `{}`.
        if params.members().len() > 0 {
            self.hide(params);
        }
        !self.points_at_denied(params)
    }

    /// Takes the denied out of every list within `value`.
    pub(super) fn hide(&self, value: &mut Payload) {
        self.hide_within(value, None);
    }

    fn hide_within(&self, value: &mut Payload, listed: Option<Kind>) {
        if let Some(items) = value.items_mut() {
            let is_denied =
                |item: &Payload, kind| self.denies(kind, item.get("name").unwrap_or(item));
            items.retain(|item| {
                !(listed.is_some_and(|kind| is_denied(item, kind)) || self.points_at_denied(item))
            });
            items.iter_mut().for_each(|item| self.hide(item));
        }
        for (key, member) in value.members_mut().filter(|(key, _)| !OPAQUE.contains(&&**key)) {
            let listed = [Kind::Tool, Kind::Prompt].into_iter().find(|kind| kind.list_key() == key);
            self.hide_within(member, listed);
        }
    }

    /// Whether this is a denied resource or template, or a block or prompt message that holds one.
    fn points_at_denied(&self, item: &Payload) -> bool {
        [item, &item["content"]].into_iter().any(|item| {
            self.denies(Kind::Resource, &item["uri"])
                || self.denies(Kind::Resource, &item["resource"]["uri"])
                || self.denies(Kind::Template, &item["uriTemplate"])
        })
    }

    pub(super) fn hide_completions(&self, params: &Payload, result: &mut Payload) {
        let Some(template) = params["ref"]["uri"].as_str() else { return };
        let Some(completion) = result.get_mut("completion") else { return };
        let Some(values) = completion.get_mut("values").and_then(Payload::items_mut) else {
            return;
        };
        let offered = values.len();
        values.retain(|value| {
            let uri = uri::expand(&template, |name| match params["argument"]["name"] == name {
                true => value.as_str(),
                false => params["context"]["arguments"][name].as_str(),
            });
            self.allows(Kind::Resource, &uri)
        });
        if values.len() < offered {
            completion.remove("total");
        }
    }

    fn denies(&self, kind: Kind, id: &Payload) -> bool {
        id.as_str().is_some_and(|id| !self.allows(kind, &id))
    }
}

/// The members called `key` in any case, since some JSON decoders take `Name` for `name`.
fn like<'a>(object: &'a Payload, key: &'a str) -> impl Iterator<Item = &'a Payload> {
    object.members().filter(move |(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value)
}
