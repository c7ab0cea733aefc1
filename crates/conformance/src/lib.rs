#![doc = include_str!("../README.md")]

mod checks;
mod combination;
mod failure;
mod link;
mod local;
mod manifest;
mod opening;
mod probe;
mod process;
mod report;
mod seed;
mod session;
mod suite;

pub use checks::{Check, Group, checks};
pub use combination::{Combination, Direction, Role, Transport, Version};
pub use failure::Failure;
pub use local::LocalArea;
pub use manifest::{Fixture, Manifest, ManifestError, Sdk};
pub use report::{Entry, Report, Verdict};
pub use seed::Seed;
pub use suite::{Suite, SuiteError};
