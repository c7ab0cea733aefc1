//! A server that knows two callers, in a process that is short of memory and descriptors.

use std::{env::current_exe, io::Write, net::SocketAddr, path::Path, process::Stdio};

use anyhow::{Context, Result};
use mcp_extend::Revision;
use reqwest::header::{AUTHORIZATION, HeaderMap};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncBufReadExt, BufReader, copy, sink},
    process::{Child, Command},
};

use crate::{
    due, gauges,
    messages::proxy,
    subject::{Ports, Settings},
    wire::{Endpoint, Message},
};

const MEMORY_KIB: usize = 2 << 20;

/// Dropping it kills it.
pub(super) struct Target {
    pub(super) address: SocketAddr,
    process: Child,
}

impl Target {
    pub(super) async fn start(descriptors: usize, proxy: Option<&Path>) -> Result<Self> {
        let limits = format!(r#"ulimit -d {MEMORY_KIB} && ulimit -n {descriptors} && exec "$@""#);
        let mut command = Command::new("sh");
        command.args(["-c", &limits, "sh"]).stdin(Stdio::piped()).kill_on_drop(true);
        let max_sessions = descriptors / 2;
        let started = async {
            match proxy {
                Some(binary) => Self::proxy(command, binary, max_sessions).await,
                None => Self::library(command, max_sessions).await,
            }
        };
        due("the server's address", started).await
    }

    async fn library(mut command: Command, max_sessions: usize) -> Result<Self> {
        let settings =
            Settings { has_callers: true, max_sessions: Some(max_sessions), ..Settings::default() };
        command.arg(current_exe()?).args(["serve", &json!(settings).to_string()]);
        let mut process = command.stdout(Stdio::piped()).spawn()?;
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().expect("it is piped")).read_line(&mut line).await?;
        Ok(Self { address: serde_json::from_str::<Ports>(&line)?.http, process })
    }

    async fn proxy(mut command: Command, binary: &Path, max_sessions: usize) -> Result<Self> {
        let mut config = NamedTempFile::new()?;
        writeln!(config, "callers = {{ good = 'GOOD_TOKEN', greedy = 'GREEDY_TOKEN' }}")?;
        writeln!(config, "http.max_sessions = {max_sessions}")?;
        // Each of its upstream processes takes some descriptors.
        writeln!(config, "upstream.max_sessions = {}", max_sessions / 16)?;
        command.arg(binary).args(["proxy", "--http", "127.0.0.1:0", "--config"]).arg(config.path());
        command.arg("--").arg(current_exe()?).arg("serve-stdio");
        command.envs([("GOOD_TOKEN", "good"), ("GREEDY_TOKEN", "greedy")]);
        let mut process = command.stderr(Stdio::piped()).spawn()?;
        let address = proxy::address(&mut process).await?;
        let mut log = process.stderr.take().expect("it is piped");
        tokio::spawn(async move { copy(&mut log, &mut sink()).await });
        Ok(Self { address, process })
    }

    /// The endpoint as `caller` has it, on connections of its own.
    pub(super) async fn open(&self, caller: &str, revision: Revision) -> Result<Endpoint> {
        let token = HeaderMap::from_iter([(AUTHORIZATION, format!("Bearer {caller}").parse()?)]);
        let client = reqwest::Client::builder().no_proxy().default_headers(token).build()?;
        let url = format!("http://{}/mcp", self.address);
        let endpoint = Endpoint::open(&client, url, revision).await?;
        if revision.has_handshake() {
            let ready = Message::notification(revision, "notifications/initialized", json!({}));
            endpoint.post(&ready).await?.error_for_status()?;
        }
        Ok(endpoint)
    }

    pub(super) fn peak_memory(&self) -> Result<usize> {
        gauges::memory(self.process.id().context("the server has died")?, "VmHWM")
    }
}
