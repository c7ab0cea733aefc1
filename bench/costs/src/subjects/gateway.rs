//! What several upstreams cost a call.

use mcp_extend::{Payload, Server, Transport, Upstream, UpstreamBuilder};
use mcp_extend_gateway::{Gateway, Member};

use crate::{
    input,
    measure::{Meter, Outcome, check},
    rig::{self, Pair, connect},
};

const TOOLS: usize = 250;

fn upstream(names: &[String]) -> Outcome<UpstreamBuilder> {
    let server = rig::server_with(names).build()?;
    Ok(Upstream::builder(move || Transport::from(&server)))
}

/// A gateway to `count` upstreams, and the names of all their tools.
async fn gateway(count: usize) -> Outcome<(Pair, Vec<String>)> {
    let (mut gateway, mut all) = (Gateway::builder(), Vec::new());
    for number in 0..count {
        let (member, names) = (format!("server{number:02}"), input::names(TOOLS));
        all.extend(names.iter().map(|name| format!("{member}_{name}")));
        gateway = gateway.member(Member::new(member, upstream(&names)?));
    }
    let server = Server::builder("costs", "1.0").mount(gateway.build()?);
    Ok((connect(server, rig::client()).await?, all))
}

pub async fn calls(meter: Meter) -> Outcome {
    let names = input::names(TOOLS);
    let single = Server::builder("costs", "1.0").mount(upstream(&names)?.transparent().build());
    let single = (connect(single, rig::client()).await?, names);
    // Each case has the number of upstreams that its calls go to.
    let setups = [
        ("A gateway to one upstream of 250 tools", gateway(1).await?, 1),
        ("A gateway to twenty, with the same calls", gateway(20).await?, 1),
        ("A gateway to twenty, with calls to each in turn", gateway(20).await?, 20),
        ("One upstream, with no gateway", single, 1),
    ];
    let mut cases = Vec::new();
    for (label, (pair, mut names), called) in setups {
        check(pair.client.list_tools().await?.len() == names.len(), "tools")?;
        names.truncate(called * TOOLS);
        let (text, mut place) = (input::prose(20), 0);
        cases.push(pair.case(label, async move |client| {
            // Each call goes to another tool, of the next upstream if several are called.
            place = (place + TOOLS + 1) % names.len();
            let arguments = Payload::object().with("text", text.as_str());
            let result = client.call_tool(&names[place], arguments).await?;
            check(result.payload()["content"][0]["text"] == text.as_str(), "echo")
        }));
    }
    meter.compare("A call through twenty upstreams, against one", cases).await
}
