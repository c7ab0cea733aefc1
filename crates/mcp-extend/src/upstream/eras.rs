//! What the upstream offers in each era, and how a message changes on its way into the other.

use crate::{
    base::{Payload, key},
    call::Context,
    client::Client,
    protocol::{Message, Revision},
};

/// The capabilities that mean the same in both eras.
const COMMON: [&str; 5] = ["tools", "prompts", "resources", "completions", "logging"];
const INPUT: [&str; 3] = ["elicitation", "sampling", "roots"];

pub(super) struct Eras {
    pub(super) info: Payload,
    pub(super) is_byte_stream: bool,
    /// One for each era that it speaks.
    greetings: Vec<(Revision, Payload)>,
    bridged_extensions: Vec<String>,
}

impl Eras {
    pub(super) fn new(greeted: &[Client], bridged_extensions: Vec<String>) -> Self {
        let greetings = greeted.iter().map(|client| (client.revision(), client.greeting().clone()));
        let connection = greeted[0].exchange.connection.as_ref();
        Self {
            info: greeted[0].info().clone(),
            is_byte_stream: connection.is_some_and(|connection| connection.outbox().is_some()),
            greetings: greetings.collect(),
            bridged_extensions,
        }
    }

    /// The greeting in the era of `revision`, or else in the other.
    fn nearest(&self, revision: Revision) -> &(Revision, Payload) {
        let mut greetings = self.greetings.iter();
        let native = greetings.find(|(own, _)| own.has_handshake() == revision.has_handshake());
        native.unwrap_or(&self.greetings[0])
    }

    /// Whether a caller on `revision` is served through a handshake with the upstream.
    pub(super) fn needs_handshake(&self, revision: Revision) -> bool {
        self.nearest(revision).0.has_handshake()
    }

    pub(super) fn speaks(&self, revision: Revision) -> bool {
        self.needs_handshake(revision) == revision.has_handshake()
    }

    pub(super) fn capabilities(&self, revision: Revision) -> Payload {
        let offered = &self.nearest(revision).1["capabilities"];
        if self.speaks(revision) { offered.clone() } else { self.bridgeable(offered, &COMMON) }
    }

    pub(super) fn bridged_greeting(&self, revision: Revision) -> Payload {
        let greeting = &self.nearest(revision).1;
        select(greeting, &["instructions"]).with("capabilities", self.capabilities(revision))
    }

    fn bridgeable(&self, capabilities: &Payload, names: &[&str]) -> Payload {
        let kept = select(capabilities, names);
        let extensions = select(&capabilities["extensions"], &self.bridged_extensions);
        if extensions.members().len() == 0 { kept } else { kept.with("extensions", extensions) }
    }

    /// The caller's capabilities, as a stateless upstream is told them.
    pub(super) fn caller_capabilities(&self, cx: &Context) -> Payload {
        let declared = cx.peer().capabilities();
        match cx.revision().has_handshake() {
            true => self.bridgeable(declared, &INPUT),
            false => declared.clone(),
        }
    }

    /// The caller's message, with the `_meta` of the upstream's era.
    pub(super) fn convert(&self, cx: &Context) -> Message {
        let mut message = cx.message().clone();
        let (params, info) = (message.params_mut(), cx.peer().info());
        match (self.speaks(cx.revision()), cx.revision().has_handshake()) {
            (false, true) if info.is_object() => {
                params.entry(&key::META).set(&key::CLIENT_INFO, info.clone());
            }
            (false, false) => remove_meta(
                params,
                &[&key::VERSION, &key::CLIENT_CAPABILITIES, &key::CLIENT_INFO, &key::LOG_LEVEL],
            ),
            _ => {}
        }
        message
    }
}

fn select(object: &Payload, names: &[impl AsRef<str>]) -> Payload {
    let members = names.iter().filter_map(|name| Some((name.as_ref(), object.get(name.as_ref())?)));
    members.fold(Payload::object(), |kept, (name, value)| kept.with(name, value.clone()))
}

/// Takes keys out of `_meta`, and `_meta` itself with the last of them.
pub(super) fn remove_meta(payload: &mut Payload, keys: &[&str]) {
    let Some(meta) = payload.get_mut(&key::META) else { return };
    let removed = keys.iter().filter_map(|key| meta.remove(key)).count();
    if removed > 0 && meta.members().len() == 0 {
        payload.remove(&key::META);
    }
}
