//! Finds a secret that is split over several blocks of text. A server may cut its output anywhere,
//! and a host puts the pieces together again.

use std::ops::Range;

use memchr::{memchr, memrchr};

use super::{
    edit::Edit,
    search::{Search, Unchecked},
};

/// How far from each end of a block to look.
const REACH: usize = 8 << 10;

impl<'a> Search<'a> {
    /// The edits for the secrets that lie in more than one of `blocks`, which are the insides of
    /// strings in `json`. The others are left to a search of each block.
    pub(super) fn across(self, json: &[u8], blocks: &[Range<usize>]) -> Vec<Edit<'a>> {
        // Each piece of a block, with where it starts in `joined`.
        let (mut pieces, mut joined) = (Vec::new(), Vec::new());
        for piece in blocks.iter().flat_map(|block| ends(json, block.clone())) {
            if !piece.is_empty() {
                pieces.push((joined.len(), piece.clone()));
                joined.extend_from_slice(&json[piece]);
            }
        }
        // Blocks are as often lines, so a value that runs to the end of its line ends with its block.
        let found = self.members_only().string(&joined);
        let secrets = found.unwrap_or_else(|Unchecked| vec![self.hide(0..joined.len())]);
        let mut edits = Vec::new();
        for Range { start, end } in secrets.into_iter().map(|edit| edit.range) {
            let first = pieces.partition_point(|(offset, _)| *offset <= start) - 1;
            let touched = &pieces[first..pieces.partition_point(|(offset, _)| *offset < end)];
            if touched.len() > 1 {
                edits.extend(touched.iter().map(|(offset, piece)| {
                    let from = piece.start + start.saturating_sub(*offset);
                    let to = piece.end.min(piece.start + (end - offset));
                    Edit::new(from..to, self.replacement.escaped())
                }));
            }
        }
        edits
    }
}

/// A block without its middle, if it is long. It is cut at spaces, which no escape holds.
fn ends(json: &[u8], block: Range<usize>) -> [Range<usize>; 2] {
    let middle = block.start + REACH..block.end.saturating_sub(REACH);
    let text = json.get(middle.clone()).unwrap_or_default();
    match memchr(b' ', text).zip(memrchr(b' ', text)) {
        Some((first, last)) => [block.start..middle.start + first, middle.start + last..block.end],
        None => [block, 0..0],
    }
}
