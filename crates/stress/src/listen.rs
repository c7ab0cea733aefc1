//! Many listen streams: what an idle one holds, and what those that are never read cost the others.

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use mcp_extend::{Limits, code};
use rand::{rngs::StdRng, seq::SliceRandom};

use crate::{
    due,
    gauges::Size,
    subject::{Carrier, Order, Settings, Subject},
    wire::{Message, Socket, check_error},
};

const IDLE: usize = 32 << 10;
/// Ours and hyper's write buffers, and the queue behind them.
const UNREAD: usize = 2 << 20;
/// A mounted handler's list of listeners is swept by later ones.
const CLOSED: usize = 1 << 10;
const NEWS: &str = "stress:news";
const BULK: &str = "stress:bulk";
const WAVES: usize = 4;

pub(crate) async fn run(size: usize, mut rng: StdRng) -> Result<()> {
    for (carrier, streams_each) in [(Carrier::ByteStream, 20), (Carrier::Http, 1)] {
        let mut unread: Vec<_> = (0..size / streams_each).map(|index| index % 10 == 0).collect();
        unread.shuffle(&mut rng);
        listen(carrier, streams_each, &unread).await.with_context(|| format!("{carrier:?}"))?;
    }
    Ok(())
}

/// `unread` has an entry for each connection.
async fn listen(carrier: Carrier, streams_each: usize, unread: &[bool]) -> Result<()> {
    let mut subject =
        Subject::start(Settings { send_buffer: Some(16 << 10), ..Settings::default() }).await?;
    subject.ports.serve_a_bystander().await?;
    let (before, address) = (subject.restored().await?, subject.ports.of(carrier));

    let open = async |is_unread: &bool| {
        let mut socket = Socket::connect(address).await?;
        let uris = if *is_unread { &[NEWS, BULK][..] } else { &[NEWS] };
        for id in 0..streams_each {
            socket.send(&Message::listen(id, uris).framed(carrier)).await?;
            let first = due("an acknowledgement", socket.reader.expect()).await?;
            ensure!(first["method"] == "notifications/subscriptions/acknowledged", "got {first}");
        }
        Ok((socket, *is_unread))
    };
    let sockets: Vec<_> = stream::iter(unread).map(open).buffered(64).try_collect().await?;
    let (mut stalled, mut readers): (Vec<_>, Vec<_>) =
        sockets.into_iter().partition(|(_, is_unread)| *is_unread);

    let (idle, streams) = (subject.gauges().await?, unread.len() * streams_each);
    let heap = idle.heap.saturating_sub(before.heap) / streams;
    let resident = idle.resident.saturating_sub(before.resident) / streams;
    println!(
        "{carrier:?}: each of {streams} idle streams holds {} of heap, {} resident",
        Size(heap),
        Size(resident)
    );
    ensure!(heap.max(resident) <= IDLE, "an idle stream holds more than {}", Size(IDLE));

    // Each unread stream is sent twice what it may hold.
    for _ in 0..WAVES {
        subject
            .order::<()>(Order::Publish {
                uri: BULK.into(),
                times: Limits::default().stream_buffer / 2,
                padding: 2000,
            })
            .await?;
        subject.order::<()>(Order::Publish { uri: NEWS.into(), times: 1, padding: 0 }).await?;
        for (socket, _) in &mut readers {
            let mut heard = vec![false; streams_each];
            for _ in 0..streams_each {
                let message = due("a change", socket.reader.expect()).await?;
                ensure!(message["params"]["uri"] == NEWS, "a reader got {message:.300}");
                let id: usize =
                    message["params"].meta()["io.modelcontextprotocol/subscriptionId"].decode()?;
                ensure!(!std::mem::replace(&mut heard[id], true), "a stream got a change twice");
            }
        }
    }
    subject.ports.serve_a_bystander().await?;
    let behind = stalled.len() * streams_each;
    let peak = subject.gauges().await?.peak_heap;
    let each = peak.saturating_sub(idle.heap) / behind;
    println!(
        "  {behind} unread ones took {} each, {} in all; the others got every change",
        Size(each),
        Size(peak)
    );
    ensure!(each <= UNREAD, "an unread stream holds more than {}", Size(UNREAD));

    let told =
        stream::iter(&mut stalled).map(Ok).try_for_each_concurrent(16, async |(socket, _)| {
            let mut left = streams_each;
            while left > 0 {
                let message =
                    due("the end of a stream that fell behind", socket.reader.expect()).await?;
                if message.get("id").is_some() {
                    check_error(&message, code::OVERLOADED)?;
                    left -= 1;
                }
            }
            anyhow::Ok(())
        });
    told.await?;
    drop((stalled, readers));
    subject.idle.heap += streams * CLOSED;
    println!("  afterwards: {}", subject.restored().await?);
    Ok(())
}
