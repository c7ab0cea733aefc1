#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod checks;
mod combination;
mod driver;
mod failure;
mod gap;
mod local;
mod manifest;
mod process;
mod protocol;
mod report;
mod runner;
mod seed;
mod session;
mod startup;
mod suite;
mod transport;

pub use checks::{Check, Group, checks};
pub use combination::{Combination, Direction, Role, Transport, Version};
pub use failure::Failure;
pub use gap::Gap;
pub use local::LocalArea;
pub use manifest::{Fixture, Manifest, ManifestError, Sdk};
pub use report::{Entry, Report, Verdict};
pub use seed::Seed;
pub use suite::{Suite, SuiteError};
