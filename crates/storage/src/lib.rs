//! mcp-extend-storage
