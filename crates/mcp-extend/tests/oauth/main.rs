//! The OAuth client against an authorization server and a guarded MCP server, both on loopback.

mod secrecy;
mod unattended;
mod user;
mod world;
