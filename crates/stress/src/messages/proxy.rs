//! Hostile requests to `mcp-extend proxy`, and hostile responses from the server behind it.

use std::{io::Write, net::SocketAddr, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use mcp_extend::{Limits, Revision};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::Instant,
};

use super::{
    Hostile, Shape,
    client::{self, Framing},
    server,
};
use crate::{
    due, gauges,
    subject::{Act, Carrier, Job},
    wire::{Message, Socket},
};

#[derive(Debug, Clone, Copy)]
enum Side {
    Front(Carrier),
    Back(Framing),
}

const SIDES: [Side; 4] = [
    Side::Front(Carrier::ByteStream),
    Side::Front(Carrier::Http),
    Side::Back(Framing::Json),
    Side::Back(Framing::Events),
];

pub(crate) async fn run(binary: &Path, shapes: &[Shape]) -> Result<()> {
    for &shape in shapes {
        for side in SIDES {
            let hostile = Hostile { shape, limit: Limits::default().message_size };
            refuses(binary, hostile, side)
                .await
                .with_context(|| format!("proxy, {side:?}, {shape:?}"))?;
        }
    }
    Ok(())
}

async fn refuses(binary: &Path, hostile: Hostile, side: Side) -> Result<()> {
    let framing = if let Side::Back(framing) = side { framing } else { Framing::Json };
    let (upstream, _serving) = client::serve(hostile, framing).await?;
    // An upstream may send larger messages than a client, which would only make this take longer.
    let mut config = NamedTempFile::new()?;
    writeln!(config, "upstream.limits.message_size = {}", hostile.limit)?;
    let mut command = Command::new(binary);
    command
        .args(["proxy", "--url", &format!("http://{upstream}/mcp")])
        .arg("--config")
        .arg(config.path())
        .env("NO_PROXY", "127.0.0.1");
    if let Side::Front(Carrier::Http) = side {
        command.args(["--http", "127.0.0.1:0"]).stderr(Stdio::piped());
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut proxy =
        command.spawn().with_context(|| format!("cannot start {}", binary.display()))?;
    let (input, output) = proxy.stdin.take().zip(proxy.stdout.take()).expect("both are piped");
    let mut stdio = Socket::new(Box::new(output), Box::new(input));

    let took = match side {
        Side::Front(Carrier::ByteStream) => server::on_lines(hostile, &mut stdio).await?,
        Side::Front(Carrier::Http) => {
            server::on_http(hostile, due("the proxy's address", address(&mut proxy)).await?).await?
        }
        Side::Back(_) => due("the proxy's replies", from_behind(&mut stdio)).await?,
    };
    let peak = gauges::memory(proxy.id().context("the proxy has ended")?, "VmHWM")?;
    hostile.report(&format!("proxy, {side:?}"), took, peak)
}

pub(crate) async fn address(proxy: &mut Child) -> Result<SocketAddr> {
    let (mut log, mut said) =
        (BufReader::new(proxy.stderr.as_mut().expect("it is piped")), String::new());
    while log.read_line(&mut said).await? > 0 {
        if let Some((_, url)) = said.split_once("Serving http://") {
            return Ok(url.trim_end().trim_end_matches("/mcp").parse()?);
        }
    }
    anyhow::bail!("the proxy ended: {said}")
}

/// The call fails, and the next one is served.
async fn from_behind(stdio: &mut Socket) -> Result<Duration> {
    let job = Job::untracked(Act::Echo);
    let mut call = async |tool| {
        stdio.send(&Message::call(Revision::LATEST, tool, job).framed(Carrier::ByteStream)).await?;
        stdio.reader.expect().await
    };
    let start = Instant::now();
    let (reply, took) = (call("hostile").await?, start.elapsed());
    ensure!(reply["error"].is_object(), "the call gave {reply:.300}");
    job.check_result(&call("native").await?["result"])?;
    Ok(took)
}
