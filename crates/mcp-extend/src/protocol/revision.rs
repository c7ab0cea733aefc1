use std::{fmt, ops::RangeBounds, str::FromStr, sync::LazyLock};

use rmcp::model::ProtocolVersion;

use crate::base::{Error, Payload};

/// A protocol version that this library speaks. Later ones compare greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Revision {
    /// 2024-11-05. Our client speaks its HTTP+SSE transport, and our server does not.
    V2024_11_05,
    /// 2025-03-26.
    V2025_03_26,
    /// 2025-06-18.
    V2025_06_18,
    /// 2025-11-25, the last with `initialize`.
    V2025_11_25,
    /// 2026-07-28, where each request stands alone.
    V2026_07_28,
}

impl Revision {
    pub(crate) const ALL: [Self; 5] = [
        Self::V2024_11_05,
        Self::V2025_03_26,
        Self::V2025_06_18,
        Self::V2025_11_25,
        Self::V2026_07_28,
    ];

    /// All that this release knows, oldest first.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> + Clone {
        Self::ALL.into_iter()
    }

    /// The newest.
    pub const LATEST: Self = Self::V2026_07_28;

    /// The version as it stands on the wire.
    pub fn as_str(self) -> &'static str {
        ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"][self as usize]
    }

    pub(crate) fn to_payload(self) -> Payload {
        static ALL: LazyLock<[Payload; Revision::ALL.len()]> =
            LazyLock::new(|| Revision::ALL.map(|revision| revision.as_str().into()));
        ALL[self as usize].share_text()
    }

    /// Whether a session starts with `initialize`, and a server may send requests in it.
    pub fn has_handshake(self) -> bool {
        self < Self::V2026_07_28
    }

    /// The handshake revision that stands for a version which two other peers may have agreed on.
    pub(crate) fn nearest_handshake(version: &str) -> Self {
        let mut older = Revisions::HANDSHAKE.iter().filter(|it| it.as_str() <= version);
        older.next().unwrap_or(Self::V2024_11_05)
    }

    pub(crate) fn find(text: &str) -> Option<Self> {
        Self::ALL.into_iter().rfind(|revision| revision.as_str() == text)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Revision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let unknown = || format!("unknown protocol version {text:?}; known: {}", Revisions::ALL);
        Self::find(text).ok_or_else(|| Error::invalid(unknown()))
    }
}

impl From<Revision> for ProtocolVersion {
    fn from(revision: Revision) -> Self {
        match revision {
            Revision::V2024_11_05 => Self::V_2024_11_05,
            Revision::V2025_03_26 => Self::V_2025_03_26,
            Revision::V2025_06_18 => Self::V_2025_06_18,
            Revision::V2025_11_25 => Self::V_2025_11_25,
            Revision::V2026_07_28 => Self::V_2026_07_28,
        }
    }
}

/// A set of revisions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Revisions(u8);

impl Revisions {
    pub(crate) const HANDSHAKE: Self = Self(0b01111);
    pub(crate) const STATELESS: Self = Self(0b10000);
    pub(crate) const ALL: Self = Self(0b11111);

    pub(crate) fn within(range: impl RangeBounds<Revision>) -> Self {
        Revision::ALL.into_iter().filter(|revision| range.contains(revision)).collect()
    }

    pub(crate) fn contains(self, revision: Revision) -> bool {
        self.0 & (1 << revision as u8) != 0
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// Newest first.
    pub(crate) fn iter(self) -> impl Iterator<Item = Revision> {
        Revision::ALL.into_iter().rev().filter(move |revision| self.contains(*revision))
    }

    pub(crate) fn latest(self) -> Option<Revision> {
        self.iter().next()
    }
}

impl FromIterator<Revision> for Revisions {
    fn from_iter<I: IntoIterator<Item = Revision>>(revisions: I) -> Self {
        Self(revisions.into_iter().fold(0, |set, revision| set | 1 << revision as u8))
    }
}

impl fmt::Display for Revisions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.iter().map(Revision::as_str).collect::<Vec<_>>().join(", "))
    }
}
