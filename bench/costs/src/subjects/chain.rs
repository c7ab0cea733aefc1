//! The middleware chain itself.

use std::hint::black_box;

use mcp_extend::{Builder, Call, Error, Next, Payload, Reply, Server};
use serde::de::IgnoredAny;

use crate::{
    input,
    measure::{Case, Meter, Outcome, check, heading, show, verdict},
    rig::{self, connect},
};

const MIB: usize = 1 << 20;
const LAYER_TARGET: f64 = 50.0;
/// How often a request goes through the chain, so that the layers outweigh the transport.
const PASSES: u32 = 2000;

async fn pass(call: Call, next: Next) -> Result<Reply, Error> {
    next.run(call).await
}

/// Sends the call through the rest of the chain many times. A clone shares its payload.
async fn repeat(call: Call, next: Next) -> Result<Reply, Error> {
    for _ in 1..PASSES {
        next.clone().run(call.clone()).await?;
    }
    next.run(call).await
}

/// A call whose params and result both have about `bytes`.
async fn through(layers: usize, bytes: usize) -> Outcome<Case> {
    let mirror = |params: Payload, _| async move {
        Ok(Payload::object().with("data", params["data"].clone()))
    };
    let repeat = mcp_extend::Layer::new(repeat).only_named("com.example/mirror");
    let server =
        rig::server().on_named_request("com.example/mirror", mirror).receiving("repeat", repeat);
    let server =
        (0..layers).fold(server, |server, index| server.receiving(&format!("pass-{index}"), pass));
    let data = Payload::parse(&input::tool_result(bytes))?;
    let case = connect(server, rig::client()).await?.case("", async move |client| {
        let request = mcp_extend::Message::raw(
            "com.example/mirror",
            Payload::object().with("data", data.clone()),
        );
        check(client.request(request).await?["data"].to_json() == data.to_json(), "mirror")
    });
    Ok(case.per(PASSES))
}

pub async fn pass_through(meter: Meter) -> Outcome {
    let target = format!("Target ({LAYER_TARGET} ns)");
    heading(
        "A pass-through layer",
        &["Payload", "Each of 10 layers", "Each of 100 layers", &target],
    );
    for (label, bytes) in [("Small", 0), ("1 MiB", MIB)] {
        let cases =
            vec![through(0, bytes).await?, through(10, bytes).await?, through(100, bytes).await?];
        let timings = meter.time(cases).await?;
        let (few, many) =
            (timings[1].over(&timings[0]) / 10.0, timings[2].over(&timings[0]) / 100.0);
        println!("| {label} | {} | {} | {} |", show(few), show(many), verdict(many, LAYER_TARGET));
    }
    Ok(())
}

async fn stamp(call: Call, next: Next) -> Result<Reply, Error> {
    let mut reply = next.run(call).await?;
    reply.meta_mut().insert("com.example/stamp", 7)?;
    Ok(reply)
}

/// A call whose handler gives `json` unread, as an upstream server's result would be.
async fn fetch(
    label: &str,
    json: &str,
    server: Builder<Server>,
    stamp: Option<i64>,
) -> Outcome<Case> {
    let (json, records) = (json.to_owned(), Payload::parse(json)?["structuredContent"].clone());
    let handler = move |(), _| std::future::ready(Payload::parse(&json));
    let pair =
        connect(server.on_named_request("com.example/fetch", handler), rig::client()).await?;
    Ok(pair.case(label, async move |client| {
        let result = client.call_named::<Payload>("com.example/fetch", ()).await?;
        let is_whole = result["structuredContent"].to_json() == records.to_json();
        check(is_whole && result.meta()["com.example/stamp"].as_i64() == stamp, "result")
    }))
}

pub async fn meta(meter: Meter) -> Outcome {
    let json = input::tool_result(MIB);
    let (scanned, copied, edited) = (json.clone(), json.clone(), json.clone());
    let cases = vec![
        Case::new("One scan, by serde_json", async move || {
            serde_json::from_str::<IgnoredAny>(black_box(&scanned))?;
            Ok(())
        }),
        Case::new("One copy", async move || {
            check(black_box(copied.clone()).len() == copied.len(), "copy")
        }),
        Case::new("Parse it, set the key, and write it out", async move || {
            let mut result = Payload::parse(&edited)?;
            result.meta_mut().insert("k", 7)?;
            check(result.to_json().len() == edited.len() + r#","_meta":{"k":7}"#.len(), "edit")
        }),
        fetch("A call without the layer", &json, rig::server(), None).await?,
        fetch(
            "A call with a layer that sets the key",
            &json,
            rig::server().receiving("stamp", stamp),
            Some(7),
        )
        .await?,
    ];
    let timings = meter.time(cases).await?;
    heading(
        "Setting one `_meta` key on a 1 MiB result",
        &["Case", "CPU time", "Target (a scan and a copy)"],
    );
    for timing in &timings {
        println!("| {} | {} | |", timing.label, show(timing.median()));
    }
    let (added, target) = (timings[4].over(&timings[3]), timings[0].median() + timings[1].median());
    println!("| What the layer adds | {} | {} |", show(added), verdict(added, target));
    Ok(())
}
