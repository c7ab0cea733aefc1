//! Content that several tools, prompts and resources share.

use base64::{Engine, prelude::BASE64_STANDARD};
use mcp_extend::model::{ContentBlock, ResourceContents};

pub(super) const PIXEL: &[u8] = include_bytes!("pixel.png");
const SILENCE: &[u8] = include_bytes!("silence.wav");

pub(super) fn image() -> ContentBlock {
    ContentBlock::image(BASE64_STANDARD.encode(PIXEL), "image/png")
}

pub(super) fn audio() -> ContentBlock {
    ContentBlock::audio(BASE64_STANDARD.encode(SILENCE), "audio/wav")
}

pub(super) fn embedded(uri: &str, mime_type: &str, text: &str) -> ContentBlock {
    ContentBlock::resource(ResourceContents::text(text, uri).with_mime_type(mime_type))
}
