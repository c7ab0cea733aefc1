//! Takes the denied out of results and notifications.

use mcp_extend::{Error, Kind, Payload};

use super::{
    rewrite::Rewrite,
    uri,
    view::{Verdict, View},
};
use crate::common::json;

/// Members that hold the application's data, and name nothing of ours.
const OPAQUE: [&str; 7] = [
    "_meta",
    "capabilities",
    "data",
    "frontmatter",
    "inputSchema",
    "outputSchema",
    "structuredContent",
];

/// The keys under which entries are named or listed, and the most that one takes with escapes.
const KEYS: [&str; 6] =
    ["prompts", "resourceTemplates", "resources", "tools", "uri", "uriTemplate"];
const LONGEST_KEY: usize = 128;

/// What stands in place of a block of content, and of a resource's contents.
const BLOCK_NOTICE: &str =
    r#"{"type":"text","text":"[A resource was withheld here by an access rule.]"}"#;
const CONTENTS_NOTICE: &str =
    r#"{"uri":"about:blank","text":"[A resource was withheld here by an access rule.]"}"#;

impl View<'_> {
    /// `value` without the denied, or `None` if it holds none, so that it goes on untouched.
    pub(super) fn filtered(&self, value: &Payload) -> Result<Option<Payload>, Error> {
        if !Kind::all().any(|kind| self.restricts(kind)) {
            return Ok(None);
        }
        Rewrite::of(value, |copy| self.filter_object(value, copy))
    }

    /// The same for the params of a request to the client. Of those, only messages hold resources.
    pub(super) fn filtered_question(&self, params: &Payload) -> Result<Option<Payload>, Error> {
        Rewrite::of(params, |copy| self.filter_at(params, &["messages"], copy))
    }

    /// Filters the content that `path` leads to, in which `*` stands for any key.
    fn filter_at(&self, value: &Payload, path: &[&str], copy: &mut Rewrite) {
        let Some((step, rest)) = path.split_first() else {
            return self.filter_content(value, copy);
        };
        if !(value.is_object() && self.policy.names_resources()) {
            return copy.keep(value);
        }
        copy.push("{");
        for (key, member) in value.clone().iter_members() {
            copy.key(&key);
            match *step == "*" || key == *step {
                true => self.filter_at(&member, rest, copy),
                false => copy.keep(&member),
            }
        }
        copy.close('}');
    }

    fn filter_object(&self, object: &Payload, copy: &mut Rewrite) {
        let fails = copy.is_writing() && self.is_incomplete(object);
        copy.push("{");
        for (key, member) in object.iter_members() {
            if fails && (key == "structuredContent" || key == "isError") {
                continue;
            }
            copy.key(&key);
            match Kind::all().find(|kind| kind.list_key() == key) {
                Some(kind) if member.is_array() => self.filter_list(kind, &member, copy),
                _ if OPAQUE.contains(&&*key) => copy.keep(&member),
                _ if key == "input" && object["type"] == "tool_use" => copy.keep(&member),
                _ if key == "inputRequests" => {
                    self.filter_at(&member, &["*", "params", "messages"], copy)
                }
                _ if key == "content" || key == "messages" => self.filter_content(&member, copy),
                _ => self.filter_within(&member, copy),
            }
        }
        if fails {
            copy.push(r#""isError":true"#);
        }
        copy.close('}');
    }

    fn filter_list(&self, kind: Kind, list: &Payload, copy: &mut Rewrite) {
        if !self.restricts(kind) {
            return copy.keep(list);
        }
        each_item(list, copy, |item, copy| {
            let id = item.get(kind.id_key()).unwrap_or(item).as_str();
            match id.is_none_or(|id| self.entry(kind, &id).is_listed()) {
                true => copy.keep(item),
                false => copy.leave_out(),
            }
        });
    }

    /// Puts a notice in place of each denied link or embedded resource in content or messages.
    fn filter_content(&self, content: &Payload, copy: &mut Rewrite) {
        // With no rule on resources, what an allowed call returns is allowed.
        let names_resources = self.policy.names_resources();
        if !names_resources && content.is_object() {
            self.filter_within(content, copy);
        } else if !(names_resources && may_name_entries(content)) {
            copy.keep(content);
        } else if content.is_array() {
            each_item(content, copy, |item, copy| self.filter_content(item, copy));
        } else {
            // The index that is made for a clone goes with it.
            let block = content.clone();
            match self.points_at_denied(&block) {
                true => copy.replace(&block, BLOCK_NOTICE),
                false => self.filter_object(&block, copy),
            }
        }
    }

    /// Looks through a member whose shape we do not know.
    fn filter_within(&self, value: &Payload, copy: &mut Rewrite) {
        if !may_name_entries(value) {
            return copy.keep(value);
        }
        if !value.is_array() {
            return self.filter_object(&value.clone(), copy);
        }
        each_item(value, copy, |item, copy| {
            if !self.points_at_denied(item) {
                self.filter_within(item, copy);
            } else if item.get("text").or(item.get("blob")).is_some() {
                // An entry of a list is left out, but the reader of contents must learn of the gap.
                copy.replace(item, CONTENTS_NOTICE);
            } else {
                copy.leave_out();
            }
        });
    }

    /// Whether a tool's result must become an error, because nothing of its content is left or its
    /// structured content has to go. That repeats the content, by the protocol's advice.
    fn is_incomplete(&self, result: &Payload) -> bool {
        let blocks = || result["content"].iter_items();
        let is_denied = |block: &Payload| self.points_at_denied(block);
        let is_empty = || blocks().next().is_some() && blocks().all(|it| is_denied(&it));
        let loses_body = || blocks().any(|it| it["type"] == "resource" && is_denied(&it));
        self.policy.names_resources()
            && result.get("role").is_none()
            && (is_empty() || (result.get("structuredContent").is_some() && loses_body()))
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
        let kept = json::retain_items(&completion["values"], |value| {
            let uri = uri::expand(&template, |name| match params["argument"]["name"] == name {
                true => value.as_str(),
                false => params["context"]["arguments"][name].as_str(),
            });
            self.entry(Kind::Resource, &uri).is_listed()
        });
        if let Some(kept) = kept {
            completion.set("values", kept);
            completion.remove("total");
        }
    }

    pub(super) fn denies(&self, kind: Kind, id: &Payload) -> bool {
        id.as_str().is_some_and(|id| self.entry(kind, &id) != Verdict::Allow)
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

fn each_item(list: &Payload, copy: &mut Rewrite, write: impl Fn(&Payload, &mut Rewrite)) {
    copy.push("[");
    list.iter_items().for_each(|item| write(&item, copy));
    copy.close(']');
}
