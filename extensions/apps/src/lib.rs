//! mcp-extend-apps
