//! Unpacks gzip, zlib and zip, a part at a time.

use std::{cell::Cell, io::Read};

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use memchr::memmem;

use super::search::Unchecked;

const PART: usize = 128 << 10;

/// How much of a part is looked at again with the next, for a secret that lies across the cut.
const OVERLAP: usize = 8 << 10;

const ZIP_ENTRY: &[u8] = b"PK\x03\x04";

/// How many more bytes may be unpacked for one message.
pub(super) struct Allowance(Cell<usize>);

impl Allowance {
    pub(super) fn for_message(bytes: usize) -> Self {
        Self(Cell::new(bytes.saturating_mul(100).saturating_add(64 << 10).min(256 << 20)))
    }

    fn spend(&self, bytes: usize) -> Result<(), Unchecked> {
        self.0.set(self.0.get().saturating_sub(bytes));
        if self.0.get() == 0 { Err(Unchecked) } else { Ok(()) }
    }
}

/// Whether `bytes` are compressed, and `is_secret` holds for some part of what they unpack to.
pub(super) fn any_part(
    bytes: &[u8],
    allowance: &Allowance,
    is_secret: impl Fn(&[u8]) -> Result<bool, Unchecked>,
) -> Result<bool, Unchecked> {
    let search = |stream: &mut dyn Read| any_part_of(stream, allowance, &is_secret);
    match bytes {
        [0x1f, 0x8b, 8, ..] => search(&mut MultiGzDecoder::new(bytes)),
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => search(&mut ZlibDecoder::new(bytes)),
        _ if bytes.starts_with(ZIP_ENTRY) => {
            let mut rest = bytes;
            while let Some(start) = memmem::find(rest, ZIP_ENTRY) {
                rest = &rest[start + ZIP_ENTRY.len()..];
                if let Some(data) = deflated_data(rest) {
                    rest = data;
                    if search(&mut DeflateDecoder::new(&mut rest))? {
                        return Ok(true);
                    }
                }
            }
            Ok(false)
        }
        _ => Ok(false),
    }
}

/// What follows the header of a zip entry, given without its signature, if the entry is compressed.
fn deflated_data(entry: &[u8]) -> Option<&[u8]> {
    const DEFLATE: usize = 8;
    let (header, rest) = entry.split_first_chunk::<26>()?;
    let field = |at: usize| usize::from(u16::from_le_bytes([header[at], header[at + 1]]));
    let (method, name_length, extra_length) = (field(4), field(22), field(24));
    rest.get(name_length + extra_length..).filter(|_| method == DEFLATE)
}

fn any_part_of(
    stream: &mut dyn Read,
    allowance: &Allowance,
    is_secret: impl Fn(&[u8]) -> Result<bool, Unchecked>,
) -> Result<bool, Unchecked> {
    let mut part = Vec::new();
    loop {
        let kept = part.len();
        // Of a stream that is damaged or cut short, a reader still gets what comes before the fault.
        let is_last = !matches!(stream.take(PART as u64).read_to_end(&mut part), Ok(PART));
        allowance.spend(part.len() - kept)?;
        if is_secret(&part)? {
            return Ok(true);
        }
        if is_last {
            return Ok(false);
        }
        part.drain(..part.len() - OVERLAP);
    }
}
