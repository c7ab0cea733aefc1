//! The server's own process: two listeners on loopback, and orders on standard input.

use std::{future::pending, net::Ipv4Addr, time::Duration};

use anyhow::Result;
use mcp_extend::{
    Caller, Cancellation, Context, Entry, Message, Notification, Payload, Reason, Server,
    method::ResourceUpdated,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader, stdin},
    net::{TcpListener, TcpSocket},
    task::{JoinSet, yield_now},
    time::{Instant, sleep},
};

use super::{Order, Ports, Settings, Stopped, tools};
use crate::gauges::{Gauges, Guard};

pub(crate) async fn serve(settings: Settings) -> Result<()> {
    let (released, ledger) = (Cancellation::new(), tools::Ledger::new(settings.tokens));
    let held = released.clone();
    let hold = move |_: Payload, _: Context| {
        let held = held.clone();
        async move {
            held.cancelled().await;
            Ok(())
        }
    };
    let server = tools::server(&ledger)
        .entry(Entry::text("stress:news", "news", "None"))
        .on_notification::<tools::Note>(hold)
        // It pays no heed to a shutdown.
        .background(|_| async {
            let _guard = Guard::new();
            pending().await
        })
        .limits(|limits| settings.apply(limits))
        .build()?;
    server.start().await?;

    let mut service = server.http();
    if let Some(timeout) = settings.read_timeout {
        service = service.read_timeout(timeout);
    }
    if let Some(sessions) = settings.max_sessions {
        service = service.max_sessions(sessions);
    }
    if settings.has_callers {
        service = service.authenticate(|request| {
            let token = request.headers.get("authorization")?.to_str().ok()?;
            token.strip_prefix("Bearer ").map(Caller::new)
        });
    }
    let (lines, http) = (bind(&settings)?, bind(&settings)?);
    let ports = Ports { lines: lines.local_addr()?, http: http.local_addr()? };
    let (closing, mut listeners) = (Cancellation::new(), JoinSet::new());
    listeners.spawn(serve_lines(server.clone(), lines, closing.clone()));
    listeners.spawn(async { Ok(service.serve(http).await?) });
    // The first reading of the gauges is the baseline, so start-up's own tasks get time to end.
    sleep(Duration::from_millis(200)).await;
    println!("{}", json!(ports));

    let (mut orders, mut serials) = (BufReader::new(stdin()).lines(), 0_u64..);
    while let Some(order) = orders.next_line().await? {
        let answer = match serde_json::from_str(&order)? {
            Order::Gauges => json!(Gauges::read()?),
            Order::Audit => json!(ledger.audit()),
            Order::Publish { uri, times, padding } => {
                for serial in serials.by_ref().take(times) {
                    let meta = json!({"com.example/serial": format!("{serial:padding$}")});
                    let change = Message::named(
                        ResourceUpdated::METHOD,
                        json!({"uri": uri, "_meta": meta}),
                    )?;
                    server.notifier().publish_message(&change)?;
                    yield_now().await;
                }
                Value::Null
            }
            Order::Release => json!(released.cancel(Reason::Cancelled)),
            Order::Shutdown => {
                let start = Instant::now();
                closing.cancel(Reason::Shutdown);
                server.shutdown().await;
                let shutdown = start.elapsed();
                while let Some(served) = listeners.join_next().await {
                    served??;
                }
                json!(Stopped { shutdown, serving: start.elapsed() })
            }
        };
        println!("{answer}");
    }
    Ok(())
}

/// The same tools, as the upstream of a proxy.
pub(crate) async fn serve_stdio() -> Result<()> {
    Ok(tools::server(&tools::Ledger::new(0)).build()?.serve_stdio().await?)
}

fn bind(settings: &Settings) -> Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    settings.send_buffer.map(|size| socket.set_send_buffer_size(size)).transpose()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    Ok(socket.listen(4096)?)
}

async fn serve_lines(server: Server, listener: TcpListener, closing: Cancellation) -> Result<()> {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                let (server, (socket, _)) = (server.clone(), accepted?);
                socket.set_nodelay(true)?;
                let (reader, writer) = socket.into_split();
                // It fails where a client has stopped reading, as some are meant to.
                connections.spawn(async move { drop(server.serve(reader, writer).await) });
            }
            Some(served) = connections.join_next() => served?,
            _ = closing.cancelled() => break,
        }
    }
    drop(listener);
    connections.join_all().await;
    Ok(())
}
