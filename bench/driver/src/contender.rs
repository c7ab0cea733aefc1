//! Who is measured, and which program each one is.

use std::{fmt, net::SocketAddr, time::Duration};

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
    Go,
    Java,
    Client,
    RmcpClient,
    Proxy,
    GuardedProxy,
    TokenProxy,
    TowerMcpProxy,
    FastmcpProxy,
    McpProxy,
    McpProxySession,
    Supergateway,
}

/// A contender's place in the exchange, which also decides its command line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Takes `stdio` or `http ADDR`.
    Server,
    /// Is a mode of `bench-client`.
    Client,
    /// Takes [`Contender::proxy_arguments`].
    Proxy,
}

pub enum Program {
    /// A Rust binary and its first arguments.
    Rust(&'static str, &'static [&'static str]),
    /// A script in `peers/typescript`.
    Typescript(&'static str),
    /// A script in `peers/python`.
    Python(&'static str),
    /// The server in `peers/go`.
    Go,
    /// The server in `peers/java`.
    Java,
    /// A command that `peers/npm` installs.
    Npm(&'static str),
}

impl Program {
    /// What `bench/build` calls it.
    pub fn part(&self) -> &'static str {
        match self {
            Self::Rust(binary, _) => binary,
            Self::Typescript(_) => "typescript",
            Self::Python(_) => "python",
            Self::Go => "go",
            Self::Java => "java",
            Self::Npm(_) => "npm",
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
            Self::Go => Program::Go,
            Self::Java => Program::Java,
            Self::Client => Program::Rust("bench-client", &["native"]),
            Self::RmcpClient => Program::Rust("bench-client", &["rmcp"]),
            Self::Proxy | Self::GuardedProxy | Self::TokenProxy => {
                Program::Rust("mcp-extend", &["proxy"])
            }
            Self::TowerMcpProxy => Program::Rust("peer-tower-mcp", &[]),
            Self::FastmcpProxy => Program::Python("proxy.py"),
            Self::McpProxy | Self::McpProxySession => Program::Npm("mcp-proxy"),
            Self::Supergateway => Program::Npm("supergateway"),
        }
    }

    /// What makes a proxy start `upstream`, and serve it at `addr` or else on stdio.
    pub fn proxy_arguments(self, addr: Option<SocketAddr>, upstream: Vec<String>) -> Vec<String> {
        let options = match (self, addr) {
            (_, None) => String::new(),
            (Self::McpProxy | Self::McpProxySession, Some(addr)) => format!(
                "--host {} --port {} --server stream --no-eventStore",
                addr.ip(),
                addr.port()
            ),
            (Self::Supergateway, Some(addr)) => format!(
                "--port {} --outputTransport streamableHttp --stateful --logLevel none",
                addr.port()
            ),
            (_, Some(addr)) => format!("--http {addr}"),
        };
        let upstream = match self {
            Self::Supergateway => vec!["--stdio".into(), shell_command(&upstream)],
            _ => [vec!["--".into()], upstream].concat(),
        };
        options.split_whitespace().map(String::from).chain(upstream).collect()
    }

    /// Whether it is called in a session of 2025-11-25. Without one, `mcp-proxy` builds a server for
    /// each request, and `supergateway` starts a process.
    pub fn has_session(self) -> bool {
        matches!(self, Self::McpProxySession | Self::Supergateway)
    }

    pub fn role(self) -> Role {
        match self {
            Self::Client | Self::RmcpClient => Role::Client,
            Self::Proxy | Self::GuardedProxy | Self::TokenProxy => Role::Proxy,
            Self::TowerMcpProxy | Self::FastmcpProxy => Role::Proxy,
            Self::McpProxy | Self::McpProxySession | Self::Supergateway => Role::Proxy,
            _ => Role::Server,
        }
    }

    pub fn is_ours(self) -> bool {
        matches!(self, Self::Native | Self::Mounted | Self::Client)
            || matches!(self.program(), Program::Rust("mcp-extend", _))
    }

    /// A client's large result comes from the floor server, which has only one size of it. And a
    /// client chooses its child's streams itself. Three servers know how to be slow. The
    /// proxies from npm serve a child only over HTTP, and `supergateway` takes at most 100 KiB. Only HTTP
    /// has tokens.
    pub fn runs(self, workload: Workload) -> bool {
        if workload.is_mixed() {
            return matches!(self, Self::Native | Self::Mounted | Self::Rmcp);
        }
        if self == Self::TokenProxy || matches!(self.program(), Program::Npm(_)) {
            return workload.is_http()
                && (self, workload) != (Self::Supergateway, Workload::HttpHuge);
        }
        self.role() != Role::Client
            || !matches!(workload, Workload::HttpHuge | Workload::StdioHuge | Workload::StdioSocket)
    }

    /// How long it works before it is measured. The compilers of Node and Java need a while.
    pub fn warm_up(self, workload: Workload) -> Duration {
        match self.program() {
            Program::Java => Duration::from_secs(20),
            Program::Typescript(_) | Program::Npm(_) if workload.is_http() => {
                Duration::from_secs(10)
            }
            Program::Typescript(_) => Duration::from_secs(4),
            _ => Duration::from_millis(300),
        }
    }
}

fn shell_command(words: &[String]) -> String {
    let quoted: Vec<_> =
        words.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
    quoted.join(" ")
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
