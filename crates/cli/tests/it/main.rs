//! Tests of the `mcp-extend` command, run as a user runs it.

#[cfg(unix)]
mod conformance;
