//! mcp-extend-variants
