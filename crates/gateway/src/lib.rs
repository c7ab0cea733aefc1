#![doc = include_str!("../README.md")]
#![warn(missing_debug_implementations)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod gateway;
#[cfg(feature = "login")]
pub mod login;
#[cfg(feature = "operation")]
pub mod operation;
mod reload;
#[cfg(feature = "servers")]
pub mod servers;

pub use self::{
    gateway::{Gateway, GatewayBuilder, Member, NameError},
    reload::Reloadable,
};
