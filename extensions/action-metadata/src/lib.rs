//! mcp-extend-action-metadata
