//! One contender at one workload: its processes, and how a round is run on them.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use bench_common::Sample;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
    time::{sleep, timeout},
};

use crate::{
    contender::{Contender, Role},
    issuer,
    load::{Endpoint, Load, Streams, Wire},
    machine::{Core, Machine},
    workload::Workload,
};

/// How long a program may take to start, or to finish a round once its time is up.
const GRACE: Duration = Duration::from_secs(60);

pub enum Trial {
    /// A server or a proxy, which lives through all rounds and is loaded by the driver.
    Serving { process: Child, load: Box<Load> },
    /// A client, which is started for each round and times itself.
    Calling { command: Vec<String>, to: Vec<String>, floor: Option<Child>, per_second: f64 },
}

impl Trial {
    pub async fn warm_up(
        contender: Contender,
        workload: Workload,
        machine: &Machine,
        length: Duration,
    ) -> Result<Self> {
        let start = timeout(GRACE, Self::start(contender, workload, machine));
        let mut trial = start.await.context("it did not start in time")??;
        trial.round(length).await?;
        Ok(trial)
    }

    async fn start(contender: Contender, workload: Workload, machine: &Machine) -> Result<Self> {
        let addr = workload.is_http().then(free_address).transpose()?;
        let listen = match addr {
            Some(addr) => vec!["http".into(), addr.to_string()],
            None => vec!["stdio".into()],
        };
        let mut command = machine.command_line(contender, Core::Measured);
        let floor = machine.command_line(Contender::Floor, Core::Load);

        match contender.role() {
            Role::Server => command.extend(listen),
            Role::Proxy => {
                command.extend(configure(contender, machine).await?);
                let upstream = [floor, vec!["stdio".into()]].concat();
                command.extend(contender.proxy_arguments(addr, upstream));
            }
            Role::Client => {
                command.push(format!("--concurrency={}", workload.in_flight()));
                command.extend(workload.data_bytes().map(|_| "--large".into()));
                let text = format!("--text={:?}", workload.text());
                command.push(text.to_lowercase());
                let floor = [floor, listen].concat();
                let (to, floor) = match addr {
                    Some(addr) => (
                        vec!["http".into(), format!("http://{addr}/mcp")],
                        Some(spawn(prepare(&floor), Some(addr)).await?),
                    ),
                    None => ([vec!["stdio".into()], floor].concat(), None),
                };
                // A low guess at the speed, which each round corrects for the next.
                return Ok(Self::Calling { command, to, floor, per_second: 200.0 });
            }
        }
        let mut command = prepare(&command);
        let token = (contender == Contender::TokenProxy).then(|| issuer::TOKEN.as_str());
        command.envs(token.map(|_| (issuer::SECRET_VARIABLE, "secret")));
        let mut wire = match addr {
            Some(addr) => Wire::Http(Endpoint::new(addr, token)),
            None => Wire::Stdio(Streams::attach(&mut command, workload == Workload::StdioSocket)?),
        };
        let process = spawn(command, addr).await?;
        if let Wire::Http(endpoint) = &mut wire
            && contender.has_session()
        {
            endpoint.open_session().await?;
        }
        let load = Box::new(Load::connect(workload, wire, &process).await?);
        Ok(Self::Serving { process, load })
    }

    pub async fn round(&mut self, length: Duration) -> Result<Sample> {
        let round = async {
            match self {
                Self::Serving { load, .. } => load.run(length).await,
                Self::Calling { command, to, per_second, .. } => {
                    let calls = format!("--calls={}", (*per_second * length.as_secs_f64()).ceil());
                    let client = prepare(command).arg(calls).args(to).spawn()?;
                    let output = client.wait_with_output().await?;
                    ensure!(output.status.success(), "it ended with {}", output.status);
                    let sample: Sample = serde_json::from_slice(&output.stdout)?;
                    *per_second = sample.per_second;
                    Ok(sample)
                }
            }
        };
        timeout(length + GRACE, round).await.context("it stopped answering")?
    }

    /// Ends its processes. A floor server behind a proxy ends when its input closes.
    pub async fn stop(&mut self) {
        if let Self::Serving { process, .. } | Self::Calling { floor: Some(process), .. } = self {
            // This fails only if the process has gone already.
            process.kill().await.ok();
        }
    }
}

/// Writes the configuration of a proxy that has one, and gives the option that names it.
async fn configure(contender: Contender, machine: &Machine) -> Result<Option<String>> {
    let auth = match contender {
        Contender::GuardedProxy => String::new(),
        Contender::TokenProxy => issuer::start().await?,
        _ => return Ok(None),
    };
    let folder = machine.folder_for(contender);
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("audit.jsonl"), "")?;
    let config = folder.join("proxy.toml");
    fs::write(&config, auth + include_str!("../../peers/guarded.toml"))?;
    Ok(Some(format!("--config={}", config.display())))
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

fn prepare(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    command
}

/// Starts a program and, if it has an address, waits until it listens there.
async fn spawn(mut command: Command, addr: Option<SocketAddr>) -> Result<Child> {
    let mut process =
        command.spawn().with_context(|| format!("starting {:?}", command.as_std()))?;
    let Some(addr) = addr else { return Ok(process) };
    while TcpStream::connect(addr).await.is_err() {
        if let Some(status) = process.try_wait()? {
            bail!("it ended with {status}");
        }
        sleep(Duration::from_millis(20)).await;
    }
    Ok(process)
}
