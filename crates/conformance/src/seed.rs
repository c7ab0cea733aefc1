//! The names that change from run to run, so that a fixture cannot be written around them.

use std::fmt;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// The source of a run's method name and nonce. The same seed gives the same ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seed(pub u64);

impl Seed {
    /// A random seed, short enough to type and to survive any JSON parser.
    pub fn random() -> Self {
        Self(rand::random::<u32>().into())
    }

    /// The name of the custom request.
    pub fn method(self) -> String {
        format!("test.sep3371/m{:08x}", self.draw().0)
    }

    /// A value that the fixture must put in its settings and its edits.
    pub fn nonce(self) -> String {
        format!("n{:016x}", self.draw().1)
    }

    fn draw(self) -> (u32, u64) {
        Xoshiro256PlusPlus::seed_from_u64(self.0).random()
    }
}

impl fmt::Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
