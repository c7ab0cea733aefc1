//! The desk of `examples/all-extensions`, with none, one or all of its extensions.

use std::path::Path;

use all_extensions::Part;
use mcp_extend::{Builder, Server};

use crate::{
    input,
    measure::{Case, Meter, Outcome},
    rig::{self, call_echo, connect},
};

fn desk(on: &[Part], folder: &Path) -> Outcome<Builder<Server>> {
    Ok(all_extensions::desk(on, folder)?.entry(rig::echo_tool("echo")))
}

pub async fn plain_call(meter: Meter) -> Outcome {
    let alone = Part::ALL.map(|part| (format!("{part:?}"), vec![part]));
    let subsets = [("None".to_owned(), Vec::new())]
        .into_iter()
        .chain(alone)
        .chain([("All nine".to_owned(), Part::ALL.into())]);
    let (mut cases, mut folders) = (Vec::new(), Vec::new());
    for (label, on) in subsets {
        let folder = tempfile::tempdir()?;
        cases.push(
            connect(desk(&on, folder.path())?, all_extensions::client(&on)).await?.echo(&label, 20),
        );
        folders.push(folder);
    }
    meter.compare("A plain tool call, with extensions on at both ends", cases).await
}

async fn first_call(server: Builder<Server>, on: &[Part]) -> Outcome {
    let pair = connect(server, all_extensions::client(on)).await?;
    call_echo(&pair.client, "Hello").await?;
    pair.client.close().await;
    pair.server.shutdown().await;
    Ok(())
}

pub async fn start_up(meter: Meter) -> Outcome {
    let mut cases = Vec::new();
    for count in [10, 500, 5000] {
        let names = input::names(count - 1);
        let case = Case::new("No extension", async move || {
            first_call(rig::server_with(&names).entry(rig::echo_tool("echo")), &[]).await
        });
        cases.push(case.size(count));
    }
    let folder = tempfile::tempdir()?;
    cases.push(Case::new("All nine, with their two databases there", async move || {
        first_call(desk(&Part::ALL, folder.path())?, &Part::ALL).await
    }));
    meter.grow("Building both ends, connecting, one call, and shutting down", "Tools", cases).await
}
