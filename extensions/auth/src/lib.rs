#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod auth;
mod authenticator;
mod cache;
mod checks;
mod fetch;
mod identity;
mod introspection;
mod issuer;
mod jwt;
mod refusal;
mod resource;

pub use self::auth::Auth;

/// The extension's identifier. It is not advertised: clients learn of OAuth from a 401.
pub const ID: &str = "mcp-extend/auth";
