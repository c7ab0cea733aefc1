//! The load on a server or a proxy.
//!
//! It writes the wire directly, because it has one core with which to keep the fastest server busy.

mod http;
mod messages;
mod stdio;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bench_common::{Sample, Stopwatch};
use tokio::process::Child;

use self::messages::Messages;
pub use self::{http::Endpoint, stdio::Streams};
use crate::workload::Workload;

pub struct Load {
    pid: u32,
    in_flight: usize,
    messages: Messages,
    wire: Wire,
}

pub enum Wire {
    Http(Endpoint),
    Stdio(Streams),
}

impl Load {
    /// Returns once `server` has answered a first call.
    pub async fn connect(workload: Workload, wire: Wire, server: &Child) -> Result<Self> {
        let in_session = matches!(&wire, Wire::Http(endpoint) if endpoint.has_session());
        let mut load = Self {
            pid: server.id().context("it has exited")?,
            in_flight: 1,
            messages: Messages::new(workload, in_session)?,
            wire,
        };
        load.run(Duration::ZERO).await?;
        load.in_flight = workload.in_flight();
        Ok(load)
    }

    /// Keeps calls in flight for `length`, then waits for the last, so that all work done is counted.
    pub async fn run(&mut self, length: Duration) -> Result<Sample> {
        match &mut self.wire {
            Wire::Http(endpoint) => {
                // Servers close idle connections while the others have their turns.
                let mut connections = endpoint.connect(self.in_flight).await?;
                let stopwatch = Stopwatch::start(self.pid)?;
                let until = Instant::now() + length;
                stopwatch.stop(http::run(&mut connections, &self.messages, until).await?)
            }
            Wire::Stdio(streams) => {
                let stopwatch = Stopwatch::start(self.pid)?;
                let until = Instant::now() + length;
                stopwatch.stop(streams.run(&self.messages, self.in_flight, until).await?)
            }
        }
    }
}
