//! mcp-extend-groups
