//! mcp-extend-middleware
