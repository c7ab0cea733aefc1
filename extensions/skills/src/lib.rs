//! mcp-extend-skills
