//! The least that a server can do: decode with serde_json, answer, and check nothing.
//!
//! It is also what clients and proxies are measured against, so it describes itself in both
//! protocol eras, and has a second tool, `records`, whose result is large.

use std::{
    io::{self, BufRead, BufReader, BufWriter, Write},
    sync::LazyLock,
};

use anyhow::{Context, Result};
use bench_common::{EchoArgs, LARGE_BYTES, Listen, Records, block_on};
use bench_server::http;
use bytes::Bytes;
use clap::Parser;
use http_body_util::{BodyExt, Full};
use hyper::{
    Request, Response, StatusCode, body::Incoming, header::CONTENT_TYPE, service::service_fn,
};
use schemars::schema_for;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

const PIPE_BYTES: usize = 64 * 1024;

static RECORDS: LazyLock<String> = LazyLock::new(|| {
    serde_json::to_string(&Records::filling(LARGE_BYTES)).expect("records are valid JSON")
});

#[derive(Deserialize)]
struct Envelope<'a> {
    id: Option<&'a RawValue>,
    method: &'a str,
    params: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Call<'a> {
    name: &'a str,
    arguments: EchoArgs,
}

fn main() -> Result<()> {
    block_on(serve(Listen::parse()))
}

async fn serve(listen: Listen) -> Result<()> {
    match listen {
        Listen::Stdio => serve_stdio(),
        Listen::Http { addr } => http::serve(addr, service_fn(respond)).await,
    }
}

/// Blocks the thread, which has nothing else to do.
fn serve_stdio() -> Result<()> {
    let mut input = BufReader::with_capacity(PIPE_BYTES, io::stdin().lock());
    let mut output = BufWriter::with_capacity(PIPE_BYTES, io::stdout().lock());
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        answer(&line, &mut output)?;
        line.clear();
        if !input.buffer().contains(&b'\n') {
            output.flush()?;
        }
    }
    Ok(())
}

async fn respond(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let message = request.into_body().collect().await?.to_bytes();
    let mut reply = Vec::with_capacity(256);
    answer(&message, &mut reply)?;
    let status = if reply.is_empty() { StatusCode::ACCEPTED } else { StatusCode::OK };
    let response = Response::builder().status(status).header(CONTENT_TYPE, "application/json");
    Ok(response.body(reply.into())?)
}

/// Writes the reply to `message` as one line, or nothing if it is a notification.
fn answer(message: &[u8], out: &mut impl Write) -> Result<()> {
    let Envelope { id, method, params } = serde_json::from_slice(message)?;
    let Some(id) = id else { return Ok(()) };
    write!(out, r#"{{"jsonrpc":"2.0","id":{id},"#)?;
    if method == "tools/call" {
        let call: Call = serde_json::from_str(params.context("a call has params")?.get())?;
        out.write_all(br#""result":{"resultType":"complete","content":[{"type":"text","text":"#)?;
        serde_json::to_writer(&mut *out, &call.arguments.answer())?;
        match call.name {
            "records" => write!(out, r#"}}],"structuredContent":{}}}"#, *RECORDS)?,
            _ => out.write_all(b"}]}")?,
        }
    } else if let Some(result) = describe(method) {
        write!(out, r#""result":{result}"#)?;
    } else {
        out.write_all(br#""error":{"code":-32601,"message":"Method not found"}"#)?;
    }
    Ok(out.write_all(b"}\n")?)
}

fn describe(method: &str) -> Option<Value> {
    let info = json!({"name": "floor", "version": "1"});
    let tool = |name| json!({"name": name, "inputSchema": schema_for!(EchoArgs)});
    let mut result = match method {
        "initialize" => {
            return Some(json!({
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": info,
            }));
        }
        "server/discover" => json!({
            "supportedVersions": ["2026-07-28"],
            "capabilities": {"tools": {}},
            "_meta": {"io.modelcontextprotocol/serverInfo": info},
        }),
        "tools/list" => json!({"tools": [tool("echo"), tool("records")]}),
        _ => return None,
    };
    result["resultType"] = json!("complete");
    result["cacheScope"] = json!("public");
    result["ttlMs"] = json!(3_600_000);
    Some(result)
}
