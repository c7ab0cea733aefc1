//! A client that writes as fast as it can, and reads nothing.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mcp_extend::{Limits, Revision};
use serde_json::json;
use tokio::{
    io::AsyncWriteExt,
    time::{Instant, sleep, timeout},
};

use crate::{
    due,
    gauges::Size,
    subject::{Act, Carrier, Job, NAP, NOTE, Order, Settings, Subject},
    wire::{Message, Socket},
};

/// Room for the 10,000 calls that may be in flight.
const CAP: usize = 256 << 20;
/// A write that waits this long shows that the server has stopped reading.
const STALLED: Duration = Duration::from_secs(1);

pub(crate) async fn run(most: usize) -> Result<()> {
    let call = |tool, act, carrier| {
        move |token| Message::call(Revision::LATEST, tool, Job { token, act }).framed(carrier)
    };
    let note = Message::notification(Revision::LATEST, NOTE, json!({})).framed(Carrier::ByteStream);
    let floods: [(_, _, &dyn Fn(usize) -> String); 6] = [
        ("native calls", Carrier::ByteStream, &call("native", Act::Yield, Carrier::ByteStream)),
        ("mounted calls", Carrier::ByteStream, &call("mounted", Act::Yield, Carrier::ByteStream)),
        ("lines that are not JSON", Carrier::ByteStream, &|_| "?\n".into()),
        ("pipelined calls", Carrier::Http, &call("native", Act::Yield, Carrier::Http)),
        ("notifications for a slow handler", Carrier::ByteStream, &|_| note.clone()),
        ("slow calls", Carrier::ByteStream, &call("native", Act::Nap, Carrier::ByteStream)),
    ];
    for (what, carrier, message) in floods {
        print!("{carrier:?}, {what}: ");
        flood(carrier, message, most).await.with_context(|| format!("a flood of {what}"))?;
    }
    Ok(())
}

async fn flood(carrier: Carrier, message: impl Fn(usize) -> String, most: usize) -> Result<()> {
    let mut subject =
        Subject::start(Settings { send_buffer: Some(64 << 10), ..Settings::default() }).await?;
    let (mut socket, mut written) = (Socket::connect(subject.ports.of(carrier)).await?, 0);
    for first in (0..).step_by(100) {
        let batch: String = (first..first + 100).map(&message).collect();
        match timeout(STALLED, socket.writer.write_all(batch.as_bytes())).await {
            Ok(outcome) => outcome?,
            Err(_) => break,
        }
        written += batch.len();
        ensure!(written <= most, "the server was still reading after {}", Size(most));
    }
    // Calls that run may use up the limit on calls. Answers that nobody reads must not.
    due("the handlers to end", async {
        while subject.gauges().await?.guards > subject.idle.guards {
            sleep(NAP / 30).await;
        }
        Ok(())
    })
    .await?;
    let deadline = Instant::now() + 2 * Limits::default().stall_timeout;
    while let Err(error) = subject.ports.serve_a_bystander().await {
        ensure!(Instant::now() < deadline, error);
        sleep(STALLED).await;
    }
    let peak = subject.gauges().await?.peak_heap;
    println!("held back after {}, with {} of heap at most", Size(written), Size(peak));
    ensure!(peak <= CAP, "the server held more than {}", Size(CAP));

    drop(socket);
    subject.order::<()>(Order::Release).await?;
    subject.restored().await.map(drop)
}
