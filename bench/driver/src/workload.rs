//! The shapes of load.

use std::fmt;

use bench_common::{LARGE_BYTES, Text};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Workload {
    HttpSmall,
    HttpLarge,
    StdioSmall,
    StdioSingle,
    StdioLarge,
    StdioFile,
    StdioImage,
    HttpMixed,
    StdioMixed,
    HttpSingle,
    StdioSocket,
    HttpCrowd,
    HttpHuge,
    StdioHuge,
}

impl Workload {
    /// The workloads that have targets, in the order of the tables.
    pub const MAIN: [Self; 9] = [
        Self::HttpSmall,
        Self::HttpLarge,
        Self::StdioSmall,
        Self::StdioSingle,
        Self::StdioLarge,
        Self::StdioFile,
        Self::StdioImage,
        Self::HttpMixed,
        Self::StdioMixed,
    ];

    pub fn is_http(self) -> bool {
        use Workload::*;
        matches!(self, HttpSmall | HttpLarge | HttpMixed | HttpSingle | HttpCrowd | HttpHuge)
    }

    /// Whether some calls are slow, and what counts is how long the others take.
    pub fn is_mixed(self) -> bool {
        matches!(self, Self::HttpMixed | Self::StdioMixed)
    }

    pub fn text(self) -> Text {
        match self {
            Self::StdioFile => Text::File,
            Self::StdioImage => Text::Image,
            _ => Text::Short,
        }
    }

    /// Connections over HTTP, and unanswered requests on stdio.
    pub fn in_flight(self) -> usize {
        match self {
            Self::HttpSingle | Self::StdioSingle | Self::StdioSocket => 1,
            Self::StdioFile | Self::StdioImage => 1,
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
            Self::StdioFile => "stdio file",
            Self::StdioImage => "stdio image",
            Self::HttpMixed => "HTTP mixed",
            Self::StdioMixed => "stdio mixed",
            Self::HttpSingle => "HTTP, one in flight",
            Self::StdioSocket => "stdio on sockets, one in flight",
            Self::HttpCrowd => "HTTP, 320 callers",
            Self::HttpHuge => "HTTP, 640 KiB",
            Self::StdioHuge => "stdio, 640 KiB",
        })
    }
}
