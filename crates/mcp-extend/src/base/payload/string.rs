//! Finds the end of a JSON string, with vector instructions.

use wide::u8x16;

/// Where the quotes, backslashes and control bytes are, among 64 bytes of a text. Most strings are
/// keys and names, so one window serves several.
#[derive(Default)]
pub(super) struct Window {
    start: usize,
    specials: u64,
}

impl Window {
    /// The place of the quote that closes a string whose text starts `at`, and whether there was an
    /// escape on the way. The error is the place where the string is not valid.
    #[inline(always)]
    pub(super) fn end(&mut self, bytes: &[u8], at: usize) -> Result<(usize, bool), usize> {
        let mut hits = self.specials.unbounded_shr(at.wrapping_sub(self.start) as u32);
        if hits == 0 {
            hits = specials_in_block(bytes, at);
            *self = Self { start: at, specials: hits };
        }
        let first = at + hits.trailing_zeros() as usize;
        if bytes.get(first) == Some(&b'"') {
            Ok((first, false))
        } else {
            end_in_blocks(bytes, first)
        }
    }
}

/// Whether the text of a valid string has an escape.
#[inline]
pub(super) fn has_escape(text: &str) -> bool {
    memchr::memchr(b'\\', text.as_bytes()).is_some()
}

fn end_in_blocks(bytes: &[u8], mut block: usize) -> Result<(usize, bool), usize> {
    let mut escaped = false;
    loop {
        let (mut hits, mut next_block) = (specials_in_block(bytes, block), block + 64);
        while hits != 0 {
            let at = block + hits.trailing_zeros() as usize;
            match bytes.get(at) {
                Some(b'"') => return Ok((at, escaped)),
                Some(b'\\') => escaped = true,
                _ => return Err(at),
            }
            let after = at + escape_length(&bytes[at + 1..]).ok_or(at)?;
            hits &= u64::MAX.unbounded_shl((after - block) as u32);
            next_block = next_block.max(after);
        }
        block = next_block;
    }
}

/// The length of an escape, given what follows its backslash.
#[inline]
fn escape_length(rest: &[u8]) -> Option<usize> {
    match rest.first()? {
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Some(2),
        b'u' => rest.get(1..5)?.iter().all(u8::is_ascii_hexdigit).then_some(6),
        _ => None,
    }
}

/// [`specials`] for 64 bytes. What lies past the end counts as control bytes.
#[inline]
fn specials_in_block(bytes: &[u8], at: usize) -> u64 {
    let of_block = |block: &[u8; 64]| {
        let vectors = block.as_chunks().0.iter().rev();
        vectors.fold(0, |hits, vector| hits << 16 | u64::from(specials(*vector)))
    };
    let rest = &bytes[at..];
    rest.first_chunk().map_or_else(
        || {
            let mut padded = [0; 64];
            padded[..rest.len()].copy_from_slice(rest);
            of_block(&padded)
        },
        of_block,
    )
}

/// A bit for each quote, backslash and control byte.
#[inline(always)]
fn specials(vector: [u8; 16]) -> u32 {
    const QUOTE: u8x16 = u8x16::from_array([b'"'; 16]);
    const BACKSLASH: u8x16 = u8x16::from_array([b'\\'; 16]);
    const LAST_CONTROL: u8x16 = u8x16::from_array([0x1f; 16]);

    let vector = u8x16::from_array(vector);
    let is_control = vector.min(LAST_CONTROL).simd_eq(vector);
    (is_control | vector.simd_eq(QUOTE) | vector.simd_eq(BACKSLASH)).to_bitmask()
}
