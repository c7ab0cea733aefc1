//! Takes the denied out of results and notifications.

use std::collections::HashMap;

use mcp_extend::{Error, Kind, Payload};

use super::{
    uri,
    view::{Verdict, View},
};
use crate::common::json;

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

/// The keys under which entries are named or listed, and the most that one takes with escapes.
const KEYS: [&str; 6] =
    ["prompts", "resourceTemplates", "resources", "tools", "uri", "uriTemplate"];
const LONGEST_KEY: usize = 128;

const NOTICE: &str = "[A resource was withheld here by an access rule.]";

impl View<'_> {
    /// `value` without the denied, or `None` if it holds none, so that it goes on untouched.
    pub(super) fn filtered(&self, value: &Payload) -> Option<Payload> {
        if !Kind::all().any(|kind| self.restricts(kind)) {
            return None;
        }
        let mut replacements = HashMap::new();
        for (key, member) in value.iter_members().filter(|(key, _)| !OPAQUE.contains(&&**key)) {
            let listed = Kind::all().find(|kind| kind.list_key() == key);
            let replacement = match listed {
                Some(kind) if member.is_array() => self.filtered_list(kind, &member),
                _ if key == "content" || key == "messages" => self.filtered_content(&member),
                _ => self.filtered_within(&member),
            };
            replacements.extend(replacement.map(|it| (key, it)));
        }
        if replacements.is_empty() {
            return None;
        }
        let lost_blocks = replacements.get("content").is_some_and(Payload::is_array);
        let mut copy = value.clone();
        for (key, member) in copy.members_mut() {
            if let Some(replacement) = replacements.get(&*key) {
                *member = replacement.clone();
            }
        }
        if lost_blocks {
            fail_if_incomplete(value, &mut copy);
        }
        Some(copy)
    }

    fn filtered_list(&self, kind: Kind, list: &Payload) -> Option<Payload> {
        if !self.restricts(kind) {
            return None;
        }
        let is_listed = |item: &&Payload| {
            let id = item.get(kind.id_key()).unwrap_or(item).as_str();
            id.is_none_or(|id| self.entry(kind, &id).is_listed())
        };
        let kept: Vec<_> = list.items().iter().filter(is_listed).collect();
        (kept.len() < list.items().len()).then(|| kept.into_iter().cloned().collect())
    }

    /// Puts a notice in place of each denied link or embedded resource in content or messages.
    fn filtered_content(&self, content: &Payload) -> Option<Payload> {
        // With no rule on resources, what an allowed call returns is allowed.
        if !self.policy.names_resources() {
            return content.is_object().then(|| self.filtered_within(content))?;
        }
        if !may_name_entries(content) {
            return None;
        }
        if content.is_array() {
            return replace_items(content, |item| self.filtered_content(item).map(Some));
        }
        if self.points_at_denied(content) {
            return Some(Payload::object().with("type", "text").with("text", NOTICE));
        }
        self.filtered(content)
    }

    /// Looks through a member whose shape we do not know.
    fn filtered_within(&self, value: &Payload) -> Option<Payload> {
        if !may_name_entries(value) {
            return None;
        }
        if !value.is_array() {
            return self.filtered(value);
        }
        replace_items(value, |item| {
            if !self.points_at_denied(item) {
                return self.filtered_within(item).map(Some);
            }
            // An entry of a list is left out, but the reader of contents must learn of the gap.
            let has_body = item.get("text").or(item.get("blob")).is_some();
            Some(
                has_body.then(|| Payload::object().with("uri", "about:blank").with("text", NOTICE)),
            )
        })
    }

    /// Fails a read of which nothing may be seen.
    pub(super) fn check_contents(&self, result: &Payload) -> Result<(), Error> {
        if !self.restricts(Kind::Resource) {
            return Ok(());
        }
        let mut contents = result["contents"].iter_items();
        let Some(first) = contents.next().filter(|it| self.points_at_denied(it)) else {
            return Ok(());
        };
        let Some(uri) =
            first["uri"].as_str().filter(|_| contents.all(|it| self.points_at_denied(&it)))
        else {
            return Ok(());
        };
        let error = || Error::invalid_params("The access rules withhold this resource's contents");
        self.enforce(self.entry(Kind::Resource, &uri), error)
    }

    /// Whether this is a denied resource or template, or a block that holds one.
    pub(super) fn points_at_denied(&self, item: &Payload) -> bool {
        self.denies(Kind::Resource, &item["uri"])
            || self.denies(Kind::Resource, &item["resource"]["uri"])
            || self.denies(Kind::Template, &item["uriTemplate"])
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
            self.entry(Kind::Resource, &uri).is_listed()
        });
        if values.len() < offered {
            completion.remove("total");
        }
    }

    pub(super) fn denies(&self, kind: Kind, id: &Payload) -> bool {
        id.as_str().is_some_and(|id| self.entry(kind, &id) != Verdict::Allow)
    }
}

/// Makes a tool's result an error if nothing of its content is left, or its structured content
/// had to go. That repeats the content, by the protocol's advice.
fn fail_if_incomplete(original: &Payload, result: &mut Payload) {
    let pairs = || original["content"].iter_items().zip(result["content"].iter_items());
    let is_empty = pairs().all(|(_, block)| block["text"] == NOTICE);
    let lost_body = pairs().any(|(old, new)| old["type"] == "resource" && new["type"] == "text");
    let lost_structure = (is_empty || lost_body) && result.remove("structuredContent").is_some();
    if is_empty || lost_structure {
        result.set("isError", true);
    }
}

/// One pass over the text, which spares indexing a large value that has none of the [`KEYS`].
fn may_name_entries(value: &Payload) -> bool {
    if !(value.is_object() || value.is_array()) {
        return false;
    }
    let text = value.to_json();
    let (text, mut at) = (text.as_bytes(), 0);
    while let Some(start) = memchr::memchr(b'"', &text[at..]).map(|offset| at + offset) {
        at = json::string_end(text, start);
        if at - start <= LONGEST_KEY && KEYS.contains(&&*json::unquote(&text[start..at])) {
            return true;
        }
    }
    false
}

/// Copies `list` if `replace` gives something for an item: another item, or `None` to drop it.
fn replace_items(
    list: &Payload,
    replace: impl Fn(&Payload) -> Option<Option<Payload>>,
) -> Option<Payload> {
    let mut items = list.iter_items();
    let (index, first) =
        items.by_ref().enumerate().find_map(|(index, item)| Some((index, replace(&item)?)))?;
    let rest = items.filter_map(|item| replace(&item).unwrap_or(Some(item)));
    // As text, since a list of many small items would take many times its size.
    let mut text = String::with_capacity(list.json_len() + NOTICE.len() * 2);
    for item in list.iter_items().take(index).chain(first).chain(rest) {
        text.extend([if text.is_empty() { "[" } else { "," }, &item.to_json()]);
    }
    text += if text.is_empty() { "[]" } else { "]" };
    // A list that cannot be read again is withheld whole.
    Some(Payload::parse(&text).unwrap_or_else(|_| Vec::new().into()))
}
