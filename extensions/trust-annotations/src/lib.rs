//! mcp-extend-trust-annotations
