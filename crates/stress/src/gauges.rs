//! What a process holds.

use std::{
    alloc::System,
    fmt, fs,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use cap::Cap;
use serde::{Deserialize, Serialize};
use tokio::{runtime::Handle, time::Instant};

/// Resident memory would hide a leak among the pages that the allocator keeps, so bytes are counted.
#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);
static GUARDS: AtomicUsize = AtomicUsize::new(0);

/// What tables and the runtime's pools may keep once they have grown.
const RETAINED: usize = 256 << 10;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Gauges {
    pub(crate) heap: usize,
    pub(crate) peak_heap: usize,
    pub(crate) resident: usize,
    pub(crate) tasks: usize,
    pub(crate) descriptors: usize,
    pub(crate) guards: usize,
}

impl Gauges {
    pub(crate) fn read() -> Result<Self> {
        Ok(Self {
            heap: HEAP.allocated(),
            peak_heap: HEAP.max_allocated(),
            resident: memory("self", "VmRSS")?,
            tasks: Handle::current().metrics().num_alive_tasks(),
            descriptors: fs::read_dir("/proc/self/fd")?.count(),
            guards: GUARDS.load(Ordering::Relaxed),
        })
    }

    /// Waits until `read` shows no more than these.
    pub(crate) async fn restored(
        self,
        patience: Duration,
        mut read: impl AsyncFnMut() -> Result<Self>,
    ) -> Result<Self> {
        let deadline = Instant::now() + patience;
        loop {
            let now = read().await?;
            let is_idle = now.tasks <= self.tasks && now.descriptors <= self.descriptors;
            if is_idle && now.guards <= self.guards && now.heap <= self.heap + RETAINED {
                return Ok(now);
            }
            if Instant::now() > deadline {
                bail!(
                    "it should hold {self}, and is left with {now} and {} unfinished guards",
                    now.guards
                );
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

impl fmt::Display for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} of heap, {} tasks, {} descriptors",
            Size(self.heap),
            self.tasks,
            self.descriptors
        )
    }
}

/// A figure of a process's status, in bytes.
pub(crate) fn memory(process: impl fmt::Display, field: &str) -> Result<usize> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let line = status.lines().find(|line| line.starts_with(field));
    let kib =
        line.and_then(|line| line.split_whitespace().nth(1)).context("the process has ended")?;
    Ok(kib.parse::<usize>()? << 10)
}

/// Stands for what a layer or handler has to clean up.
pub(crate) struct Guard(());

impl Guard {
    pub(crate) fn new() -> Self {
        GUARDS.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        GUARDS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Bytes, for reading.
pub(crate) struct Size(pub(crate) usize);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 as f64 / 1024.0 {
            kib if kib < 1024.0 => write!(f, "{kib:.1} KiB"),
            kib => write!(f, "{:.1} MiB", kib / 1024.0),
        }
    }
}
