//! The resource server, against an issuer that the tests control.

mod callers;
mod challenges;
mod issuer;
mod keys;
mod opaque;
mod settings;
mod support;
mod tokens;
