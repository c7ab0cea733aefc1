//! Clients that send a head or a body so slowly that it never ends.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use mcp_extend::Revision;
use rand::{RngExt, rngs::StdRng};
use tokio::{
    io::AsyncWriteExt,
    time::{Instant, sleep},
};

use crate::{
    due,
    gauges::Size,
    subject::{Act, Job, Settings, Subject},
    wire::{Message, Socket},
};

const READ_TIMEOUT: Duration = Duration::from_secs(3);
/// What a connection may hold, though its body is announced as 32 MiB.
const CAP: usize = 64 << 10;

pub(crate) async fn run(size: usize, mut rng: StdRng) -> Result<()> {
    let mut subject =
        Subject::start(Settings { read_timeout: Some(READ_TIMEOUT), ..Settings::default() })
            .await?;
    let call = Message::call(Revision::LATEST, "native", Job::untracked(Act::Echo));
    let head = call.head(&format!("content-length: {}", 32 << 20));
    let openings = [(head.as_str(), Some(408)), ("POST /mcp HTTP/1.1\r\nx-slow: ", None)];

    let (ports, mut clients) = (subject.ports, Vec::new());
    for (opening, expected) in openings.into_iter().cycle().take(size) {
        let (start, pause) = (Instant::now(), Duration::from_millis(rng.random_range(100..1000)));
        let mut socket = Socket::connect(ports.http).await?;
        socket.send(opening).await?;
        clients.push(tokio::spawn(due("a slow client to be cut off", async move {
            let trickle = async {
                while socket.writer.write_all(b" ").await.is_ok() {
                    sleep(pause).await;
                }
                std::future::pending().await
            };
            let status = tokio::select! {
                status = socket.reader.status() => status,
                status = trickle => status,
            };
            ensure!(status == expected, "expected the status {expected:?}, and got {status:?}");
            ensure!(start.elapsed() >= READ_TIMEOUT, "a client was cut off early");
            Ok(start.elapsed())
        })));
    }
    ports.serve_a_bystander().await?;
    let waits = try_join_all(clients).await?.into_iter().collect::<Result<Vec<_>>>()?;
    let longest = waits.into_iter().max().unwrap_or_default();
    let after = subject.restored().await?;
    let each = (after.peak_heap - subject.idle.heap) / size;
    println!("{size} slow clients held {} each, and were cut off within {longest:.1?}", Size(each));
    ensure!(each <= CAP, "a slow client holds more than {}", Size(CAP));
    Ok(())
}
