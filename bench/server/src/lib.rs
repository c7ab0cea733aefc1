//! What the servers share. Each is a program of its own, so that its memory holds no other's code.

pub mod handler;
pub mod http;
mod ours;

pub use ours::serve_extended;
