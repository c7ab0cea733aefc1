//! The gateway's parts, through their public API.

mod absence;
mod login;
mod names;
mod reload;
mod routing;
mod servers;
mod support;
mod unlisted;
