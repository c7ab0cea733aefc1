#![doc = include_str!("../README.md")]
#![warn(missing_debug_implementations)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "access")]
pub mod access;
#[cfg(feature = "audit")]
pub mod audit;
#[cfg(feature = "cache")]
pub mod cache;
#[cfg(feature = "concurrency-limit")]
pub mod concurrency_limit;
#[cfg(feature = "metrics")]
pub mod metrics;
#[cfg(feature = "pins")]
pub mod pins;
#[cfg(feature = "rate-limit")]
pub mod rate_limit;
#[cfg(feature = "redact")]
pub mod redact;
#[cfg(feature = "retry")]
pub mod retry;
#[cfg(feature = "size-limit")]
pub mod size_limit;
#[cfg(feature = "spans")]
pub mod spans;
#[cfg(feature = "timeout")]
pub mod timeout;
#[cfg(feature = "tower")]
pub mod tower;
#[cfg(feature = "trace")]
pub mod trace;
#[cfg(feature = "validate")]
pub mod validate;

#[cfg_attr(not(feature = "full"), allow(dead_code, reason = "each layer uses a part"))]
mod common;
