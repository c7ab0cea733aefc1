//! mcp-extend-tasks
