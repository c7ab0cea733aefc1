//! mcp-extend-events
