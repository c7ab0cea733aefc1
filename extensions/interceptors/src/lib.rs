#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod chain;
mod extension;
mod host;
mod interceptor;
mod layer;
mod link;
mod member;
mod outcome;
mod remote;
mod shape;
mod verdict;
mod wire;

pub use self::{
    chain::{Chain, Direction, Event},
    extension::Interceptors,
    interceptor::Interceptor,
    member::Overrides,
    outcome::{Abort, Outcome, Report, Status, Summary},
    remote::Remote,
    shape::Shape,
    verdict::{Finding, Mutation, Severity, Suggestion, Validation, Verdict},
    wire::{
        Compat, Descriptor, Hook, Invocation, InvocationContext, Invoke, List, ListParams,
        ListResult, Mode, Phase, Principal, Priority, Type,
    },
};

/// The extension's identifier.
pub const ID: &str = "io.modelcontextprotocol/interceptors";

/// The error code for an interceptor, or a chain, that ran out of time.
pub const TIMEOUT: i32 = -32000;
