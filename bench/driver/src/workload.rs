//! The shapes of load.

use std::fmt;

use bench_common::LARGE_BYTES;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Workload {
    HttpSmall,
    HttpLarge,
    StdioSmall,
    StdioSingle,
    StdioLarge,
    HttpSingle,
    StdioSocket,
    HttpCrowd,
    HttpHuge,
    StdioHuge,
}

impl Workload {
    /// The workloads that have targets, in the order of the tables.
    pub const MAIN: [Self; 5] =
        [Self::HttpSmall, Self::HttpLarge, Self::StdioSmall, Self::StdioSingle, Self::StdioLarge];

    pub fn is_http(self) -> bool {
        matches!(
            self,
            Self::HttpSmall | Self::HttpLarge | Self::HttpSingle | Self::HttpCrowd | Self::HttpHuge
        )
    }

    /// Connections over HTTP, and unanswered requests on stdio.
    pub fn in_flight(self) -> usize {
        match self {
            Self::HttpSingle | Self::StdioSingle | Self::StdioSocket => 1,
            Self::HttpCrowd => 320,
            _ if self.is_http() => 32,
            _ => 64,
        }
    }

    /// The size of the records in each message, if it has any.
    pub fn data_bytes(self) -> Option<usize> {
        match self {
            Self::HttpLarge | Self::StdioLarge => Some(LARGE_BYTES),
            Self::HttpHuge | Self::StdioHuge => Some(10 * LARGE_BYTES),
            _ => None,
        }
    }

    /// The workload that has a tenth of this one's payload or callers.
    pub fn tenfold_of(self) -> Option<Self> {
        match self {
            Self::HttpCrowd => Some(Self::HttpSmall),
            Self::HttpHuge => Some(Self::HttpLarge),
            Self::StdioHuge => Some(Self::StdioLarge),
            _ => None,
        }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HttpSmall => "HTTP small",
            Self::HttpLarge => "HTTP large",
            Self::StdioSmall => "stdio small",
            Self::StdioSingle => "stdio, one in flight",
            Self::StdioLarge => "stdio large",
            Self::HttpSingle => "HTTP, one in flight",
            Self::StdioSocket => "stdio on sockets, one in flight",
            Self::HttpCrowd => "HTTP, 320 callers",
            Self::HttpHuge => "HTTP, 640 KiB",
            Self::StdioHuge => "stdio, 640 KiB",
        })
    }
}
