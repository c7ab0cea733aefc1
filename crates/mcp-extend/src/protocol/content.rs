//! Encodes the results that carry files and images, without copying or scanning those again.

use std::mem;

use rmcp::model::{CallToolResult, ContentBlock, ReadResourceResult, ResourceContents};
use serde::Serialize;

use crate::base::{Error, Payload, payload::LONG_STRING};

/// A long string that was taken out of a result, and the JSON Pointer to its place.
type Taken = (String, String);

pub(crate) fn tool_result(mut result: CallToolResult) -> Result<Payload, Error> {
    let take = |(index, block): (usize, &mut ContentBlock)| {
        let (within, (member, string)) = match block {
            ContentBlock::Text(block) => ("", ("text", &mut block.text)),
            ContentBlock::Image(block) => ("", ("data", &mut block.data)),
            ContentBlock::Audio(block) => ("", ("data", &mut block.data)),
            ContentBlock::Resource(block) => ("resource/", body_of(&mut block.resource)?),
            _ => return None,
        };
        Some((take_long(string)?, format!("/content/{index}/{within}{member}")))
    };
    let taken = result.content.iter_mut().enumerate().filter_map(take).collect();
    encode_with(&result, taken)
}

pub(crate) fn resource_result(mut result: ReadResourceResult) -> Result<Payload, Error> {
    let take = |(index, contents): (usize, &mut ResourceContents)| {
        let (member, string) = body_of(contents)?;
        Some((take_long(string)?, format!("/contents/{index}/{member}")))
    };
    let taken = result.contents.iter_mut().enumerate().filter_map(take).collect();
    encode_with(&result, taken)
}

fn body_of(contents: &mut ResourceContents) -> Option<(&'static str, &mut String)> {
    match contents {
        ResourceContents::TextResourceContents { text, .. } => Some(("text", text)),
        ResourceContents::BlobResourceContents { blob, .. } => Some(("blob", blob)),
        _ => None,
    }
}

fn take_long(string: &mut String) -> Option<String> {
    (string.len() >= LONG_STRING).then(|| mem::take(string))
}

fn encode_with(result: &impl Serialize, taken: Vec<Taken>) -> Result<Payload, Error> {
    let mut payload = Payload::encode(result)?;
    for (string, pointer) in taken {
        let missing = || Error::internal(format!("a result has no {pointer}"));
        *payload.pointer_mut(&pointer).ok_or_else(missing)? = string.into();
    }
    Ok(payload)
}
