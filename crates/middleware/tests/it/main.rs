//! The layers, through real clients and servers.
