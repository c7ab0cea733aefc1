//! The circumstances in which a check runs.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The side that a fixture plays. The suite plays the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The fixture is an MCP server.
    Server,
    /// The fixture is an MCP client.
    Client,
}

impl Role {
    /// The direction, seen from this role, of what a client sends to a server.
    pub(crate) fn client_to_server(self) -> Direction {
        match self {
            Self::Server => Direction::Receiving,
            Self::Client => Direction::Sending,
        }
    }
}

/// Which way a request or notification travels, seen from the fixture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// From the suite to the fixture.
    Receiving,
    /// From the fixture to the suite.
    Sending,
}

impl Direction {
    pub(crate) fn opposite(self) -> Self {
        match self {
            Self::Receiving => Self::Sending,
            Self::Sending => Self::Receiving,
        }
    }
}

/// An MCP transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    /// Lines of JSON on the fixture's standard input and output.
    Stdio,
    /// Streamable HTTP on the loopback interface.
    Http,
}

/// An MCP protocol version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Version {
    /// 2026-07-28: each request carries its version and capabilities.
    #[serde(rename = "2026-07-28")]
    Stateless,
    /// 2025-11-25: a connection opens with `initialize`.
    #[serde(rename = "2025-11-25")]
    Handshake,
}

/// What a fixture installs when it starts. Each mode adds to the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    Plain,
    Middleware,
    Full,
}

/// One role on one transport and protocol version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Combination {
    /// The side that the fixture plays.
    pub role: Role,
    /// The transport between suite and fixture.
    pub transport: Transport,
    /// The protocol version that they speak.
    #[serde(rename = "protocolVersion")]
    pub version: Version,
}

impl Combination {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        [Role::Server, Role::Client].into_iter().flat_map(|role| {
            [Transport::Stdio, Transport::Http].into_iter().flat_map(move |transport| {
                [Version::Stateless, Version::Handshake].map(|version| Self {
                    role,
                    transport,
                    version,
                })
            })
        })
    }

    /// Whether a client cancels by closing the request's stream, rather than by a notification.
    pub(crate) fn cancels_by_closing(self) -> bool {
        (self.transport, self.version) == (Transport::Http, Version::Stateless)
    }
}

impl fmt::Display for Combination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.role, self.transport, self.version)
    }
}

macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )*};
}
pub(crate) use display_as_serialized;

display_as_serialized!(Role, Direction, Transport, Version, Mode);
