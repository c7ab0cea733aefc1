//! Who is measured, and which program each one is.

use std::{fmt, time::Duration};

use clap::ValueEnum;

use crate::workload::Workload;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Contender {
    Native,
    Mounted,
    Floor,
    Rmcp,
    RustMcpSdk,
    Typescript,
    Python,
    Client,
    RmcpClient,
    Proxy,
    TowerMcpProxy,
    FastmcpProxy,
}

/// A contender's place in the exchange, which also decides its command line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Takes `stdio` or `http ADDR`.
    Server,
    /// Is a mode of `bench-client`.
    Client,
    /// Takes `[--http ADDR] -- COMMAND…`.
    Proxy,
}

pub enum Program {
    /// A Rust binary and its first arguments.
    Rust(&'static str, &'static [&'static str]),
    /// A script in `peers/typescript`.
    Typescript(&'static str),
    /// A script in `peers/python`.
    Python(&'static str),
}

impl Program {
    /// What `bench/build` calls it.
    pub fn part(&self) -> &'static str {
        match self {
            Self::Rust(binary, _) => binary,
            Self::Typescript(_) => "typescript",
            Self::Python(_) => "python",
        }
    }
}

impl Contender {
    pub fn program(self) -> Program {
        match self {
            Self::Native => Program::Rust("bench-native", &[]),
            Self::Mounted => Program::Rust("bench-mounted", &[]),
            Self::Floor => Program::Rust("bench-floor", &[]),
            Self::Rmcp => Program::Rust("bench-rmcp", &[]),
            Self::RustMcpSdk => Program::Rust("peer-rust-mcp-sdk", &[]),
            Self::Typescript => Program::Typescript("echo.ts"),
            Self::Python => Program::Python("echo.py"),
            Self::Client => Program::Rust("bench-client", &["native"]),
            Self::RmcpClient => Program::Rust("bench-client", &["rmcp"]),
            Self::Proxy => Program::Rust("mcp-extend", &["proxy"]),
            Self::TowerMcpProxy => Program::Rust("peer-tower-mcp", &[]),
            Self::FastmcpProxy => Program::Python("proxy.py"),
        }
    }

    pub fn role(self) -> Role {
        match self {
            Self::Client | Self::RmcpClient => Role::Client,
            Self::Proxy | Self::TowerMcpProxy | Self::FastmcpProxy => Role::Proxy,
            _ => Role::Server,
        }
    }

    pub fn is_ours(self) -> bool {
        matches!(self, Self::Native | Self::Mounted | Self::Client | Self::Proxy)
    }

    /// A client's large result comes from the floor server, which has only one size of it. And a
    /// client chooses its child's streams itself. Three servers know how to be slow.
    pub fn runs(self, workload: Workload) -> bool {
        if workload.is_mixed() {
            return matches!(self, Self::Native | Self::Mounted | Self::Rmcp);
        }
        self.role() != Role::Client
            || !matches!(workload, Workload::HttpHuge | Workload::StdioHuge | Workload::StdioSocket)
    }

    /// How long it works before it is measured. Node's compiler needs a while.
    pub fn warm_up(self, workload: Workload) -> Duration {
        match self.program() {
            Program::Typescript(_) if workload.is_http() => Duration::from_secs(10),
            Program::Typescript(_) => Duration::from_secs(4),
            _ => Duration::from_millis(300),
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
