//! Serves a caller whose era the upstream does not speak.

mod questions;
pub(super) mod to_handshake;
mod to_stateless;

pub(super) use self::{
    questions::Questions,
    to_stateless::{StatelessSession, StatelessSessions},
};
use super::builder::Settings;
use crate::{
    base::{Error, Payload, key},
    call::Context,
};

/// The capabilities of a server that mean the same in both eras.
const OF_SERVERS: [&str; 5] = ["tools", "prompts", "resources", "completions", "logging"];
/// The capabilities of a client that mean the same in both eras.
const OF_CLIENTS: [&str; 3] = ["elicitation", "sampling", "roots"];

/// The part of the upstream's capabilities that a caller of the other era can use.
pub(super) fn server_capabilities(settings: &Settings, offered: &Payload) -> Payload {
    bridgeable(settings, offered, &OF_SERVERS)
}

/// The part of a caller's capabilities that an upstream of the other era can use.
pub(super) fn client_capabilities(settings: &Settings, cx: &Context) -> Payload {
    bridgeable(settings, cx.peer().capabilities(), &OF_CLIENTS)
}

/// Whether the caller has roots, or takes elicitation or sampling.
pub(super) fn can_be_asked(cx: &Context) -> bool {
    OF_CLIENTS.iter().any(|name| cx.peer().capabilities().get(name).is_some())
}

fn bridgeable(settings: &Settings, capabilities: &Payload, names: &[&str]) -> Payload {
    let kept = select(capabilities, names);
    let extensions = select(&capabilities["extensions"], &settings.bridged_extensions);
    if extensions.members().len() == 0 { kept } else { kept.with("extensions", extensions) }
}

/// Logs the upstream's capabilities that a translated caller is not offered.
fn report_lost(offered: &Payload, kept: &Payload) {
    let lost = |offered: &Payload, kept: &Payload| -> Vec<String> {
        let is_lost = |name: &str, value: &Payload| match name {
            "extensions" => false,
            "experimental" => value.members().len() > 0,
            _ => kept.get(name).is_none(),
        };
        let members = offered.members().filter(|(name, value)| is_lost(name, value));
        members.map(|(name, _)| name.into_owned()).collect()
    };
    let lost = [lost(offered, kept), lost(&offered["extensions"], &kept["extensions"])].concat();
    if !lost.is_empty() {
        tracing::warn!(
            ?lost,
            "a caller of the other era is not offered all of the upstream's capabilities"
        );
    }
}

/// The answer for a method that the upstream lacks. Unlike [`Error::method_not_found`] it does not
/// decline the call, so the server does not answer in the upstream's place.
pub(super) fn not_offered(method: &str) -> Error {
    Error::from_wire(Error::method_not_found(method).into_wire()).carried()
}

fn select(object: &Payload, names: &[impl AsRef<str>]) -> Payload {
    let members = names.iter().filter_map(|name| Some((name.as_ref(), object.get(name.as_ref())?)));
    members.fold(Payload::object(), |kept, (name, value)| kept.with(name, value.clone()))
}

/// Removes these keys from `_meta`, and removes `_meta` too if that leaves it empty.
pub(super) fn remove_meta(payload: &mut Payload, keys: &[&str]) {
    if !keys.iter().any(|key| payload.meta().get(key).is_some()) {
        return;
    }
    let meta = payload.entry(&key::META);
    for key in keys {
        meta.remove(key);
    }
    if meta.members().len() == 0 {
        payload.remove(&key::META);
    }
}
