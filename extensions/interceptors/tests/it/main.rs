//! The extension, against real peers over both transports and in both eras.

mod chain;
mod foreign;
mod host;
mod input;
mod messages;
mod remote;
mod support;
mod tasks;
