//! mcp-extend-interceptors
