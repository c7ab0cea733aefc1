//! A response's body, decompressed and within the size limit.

use std::{io, pin::Pin};

use async_compression::tokio::bufread::{GzipDecoder, ZlibDecoder};
use bytes::{Bytes, BytesMut};
use futures_util::TryStreamExt;
use http::header::CONTENT_ENCODING;
use reqwest::Response;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::StreamReader;

use crate::base::{Error, Limits};

/// The error with all of its causes, and without the URL, which may hold a secret.
pub(super) fn transport_error(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    Error::transport(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

pub(super) fn too_large(limit: usize) -> Error {
    Error::invalid(format!("the server's message is larger than the limit of {limit} bytes"))
}

/// reqwest can decompress too, but its features would turn that on for every client in the program.
pub(super) enum DecodedBody {
    Plain(Response),
    Compressed(Pin<Box<dyn AsyncRead + Send>>),
}

impl DecodedBody {
    pub(super) fn new(response: Response) -> Self {
        let reader = |response: Response| {
            let chunks = response.bytes_stream();
            StreamReader::new(chunks.map_err(|error| io::Error::other(transport_error(error))))
        };
        let encoding = response.headers().get(CONTENT_ENCODING);
        match encoding.map(|encoding| encoding.as_bytes().to_ascii_lowercase()).as_deref() {
            Some(b"gzip" | b"x-gzip") => {
                let mut decoder = GzipDecoder::new(reader(response));
                decoder.multiple_members(true);
                Self::Compressed(Box::pin(decoder))
            }
            Some(b"deflate") => Self::Compressed(Box::pin(ZlibDecoder::new(reader(response)))),
            _ => Self::Plain(response),
        }
    }

    /// A broken connection is a `Transport` error, and bad compression an `Invalid` one.
    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        match self {
            Self::Plain(response) => response.chunk().await.map_err(transport_error),
            Self::Compressed(reader) => {
                let mut chunk = BytesMut::with_capacity(16 << 10);
                let length = reader.read_buf(&mut chunk).await.map_err(|error| {
                    error.downcast().unwrap_or_else(|cause| {
                        Error::invalid(format!("the response cannot be decompressed: {cause}"))
                    })
                })?;
                Ok((length > 0).then(|| chunk.freeze()))
            }
        }
    }

    async fn read_into(mut self, out: &mut Vec<u8>, limit: usize) -> Result<(), Error> {
        while let Some(chunk) = self.chunk().await? {
            if out.len() + chunk.len() > limit {
                return Err(too_large(limit));
            }
            out.extend_from_slice(&chunk);
        }
        Ok(())
    }
}

pub(super) async fn read(response: Response, limits: &Limits) -> Result<Vec<u8>, Error> {
    let (mut body, limit) = (Vec::new(), limits.message_size);
    if response.content_length().is_some_and(|length| length > limit as u64) {
        return Err(too_large(limit));
    }
    DecodedBody::new(response).read_into(&mut body, limit).await?;
    Ok(body)
}

/// As much of the body as arrives before it ends, breaks, stalls or passes the limit.
pub(super) async fn read_available(response: Response, limits: &Limits) -> Vec<u8> {
    let mut body = Vec::new();
    let reading = DecodedBody::new(response).read_into(&mut body, limits.message_size);
    let _ = tokio::time::timeout(limits.stall_timeout, reading).await;
    body
}
