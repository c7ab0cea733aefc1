//! What is measured.

mod auth;
mod chain;
mod experimental;
mod gateway;
mod layers;
mod official;
mod protocol;
mod together;

use futures_util::future::LocalBoxFuture;

use crate::measure::{Meter, Outcome};

type Subject = fn(Meter) -> LocalBoxFuture<'static, Outcome>;

macro_rules! subjects {
    ($($name:literal => $run:path,)*) => { &[$(($name, |meter| Box::pin($run(meter)))),*] };
}

pub const SUBJECTS: &[(&str, Subject)] = subjects! {
    "pass-through" => chain::pass_through,
    "meta" => chain::meta,
    "custom" => protocol::custom,
    "stream" => protocol::stream,
    "tools" => protocol::tools,
    "resource" => protocol::resource,
    "sessions" => protocol::sessions,
    "start-up" => together::start_up,
    "tasks" => official::tasks,
    "skills" => official::skills,
    "apps" => official::apps,
    "interceptors" => experimental::interceptors,
    "events" => experimental::events,
    "variants" => experimental::variants,
    "groups" => experimental::groups,
    "annotations" => experimental::annotations,
    "auth" => auth::tokens,
    "together" => together::plain_call,
    "layers" => layers::each,
    "cache" => layers::cache,
    "gateway" => gateway::calls,
};
