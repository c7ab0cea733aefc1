//! Messages past the limits, and one that is within them but costly to index.

mod client;
pub(crate) mod proxy;
mod server;

use std::{iter, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::{gauges::Size, subject::Carrier};

const PIECE: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Shape {
    /// A string that takes the message just past the limit.
    Oversized,
    /// Half a million arrays in each other.
    Deep,
    /// A string of eight times the limit, which is never closed.
    Endless,
    /// An array of zeros that fills the limit, and stands where an object must.
    Wide,
}

impl Shape {
    pub(crate) const ALL: [Self; 4] = [Self::Oversized, Self::Deep, Self::Endless, Self::Wide];

    /// The value, as what opens it, pieces with how often each comes, and what closes it.
    fn parts(self, limit: usize) -> (&'static str, Vec<(String, usize)>, &'static str) {
        let (run, pieces) = (|text: &str| text.repeat(PIECE / text.len()), limit / PIECE);
        match self {
            Self::Oversized => (r#"{"a":""#, vec![(run("x"), pieces)], r#""}"#),
            Self::Deep => (r#"{"a":"#, vec![(run("["), 7), (run("]"), 7)], "}"),
            Self::Endless => (r#"{"a":""#, vec![(run("x"), 8 * pieces)], ""),
            Self::Wide => ("[", vec![(run("0,"), pieces - 1)], "0]"),
        }
    }
}

/// A message of some shape, which is written piece by piece and never held.
#[derive(Clone, Copy)]
struct Hostile {
    shape: Shape,
    limit: usize,
}

impl Hostile {
    /// `opening` is the envelope up to the value. With `is_chunked`, this is an HTTP body of unknown length.
    async fn write(
        self,
        out: &mut (impl AsyncWrite + Unpin),
        opening: &str,
        ending: &str,
        is_chunked: bool,
    ) -> Result<()> {
        let (open, pieces, close) = self.shape.parts(self.limit);
        let middle =
            pieces.iter().flat_map(|(piece, times)| iter::repeat_n(piece.as_str(), *times));
        let end = format!("{close}}}{ending}");
        // The empty piece is the last chunk.
        let end = [end.as_str(), ""].into_iter().filter(|_| self.shape != Shape::Endless);
        for piece in [opening, open].into_iter().chain(middle).chain(end) {
            match is_chunked {
                true => {
                    out.write_all(format!("{:x}\r\n{piece}\r\n", piece.len()).as_bytes()).await?
                }
                false => out.write_all(piece.as_bytes()).await?,
            }
        }
        Ok(())
    }

    /// A buffer that has doubled past the limit, and a copy of the message.
    fn cap(self) -> usize {
        4 * self.limit + (4 << 20)
    }

    fn report(self, victim: &str, took: Duration, peak: usize) -> Result<()> {
        println!("{victim}, {:?}: refused in {took:.0?}, with {} at most", self.shape, Size(peak));
        ensure!(peak <= self.cap(), "it held more than {}", Size(self.cap()));
        Ok(())
    }
}

pub(crate) async fn run(limit: usize) -> Result<()> {
    for hostile in Shape::ALL.map(|shape| Hostile { shape, limit }) {
        let name = |victim: String| format!("{victim}, {:?}", hostile.shape);
        for carrier in Carrier::ALL {
            server::refuses(hostile, carrier)
                .await
                .with_context(|| name(format!("server, {carrier:?}")))?;
        }
        for framing in client::Framing::ALL {
            client::refuses(hostile, framing)
                .await
                .with_context(|| name(format!("client, {framing:?}")))?;
        }
    }
    Ok(())
}
