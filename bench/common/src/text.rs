//! The texts that calls carry.

/// The size of a file or an image.
const LONG: usize = 1 << 20;

/// What follows the 20 bytes that tell a call from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Text {
    /// Nothing.
    Short,
    /// 1 MiB of source code, with its line breaks and quotes.
    File,
    /// 1 MiB of base64.
    Image,
}

impl Text {
    /// The text itself.
    pub fn body(self) -> String {
        match self {
            Self::Short => String::new(),
            Self::File => {
                let source = [include_str!("echo.rs"), include_str!("sample.rs")].concat();
                source.chars().cycle().take(LONG).collect()
            }
            Self::Image => {
                let digits: Vec<_> =
                    ('A'..='Z').chain('a'..='z').chain('0'..='9').chain(['+', '/']).collect();
                let scrambled =
                    (0..LONG as u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58);
                scrambled.map(|digit| digits[digit as usize]).collect()
            }
        }
    }
}
