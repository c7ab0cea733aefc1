//! The six experimental extensions.

use mcp_extend::{Kind, Payload};
use mcp_extend_action_metadata::{Action, ActionHost, ActionMetadata, Claims};
use mcp_extend_events::{
    Definition, EventType, Events, EventsClient, EventsHost, Mode, Storage, Update,
};
use mcp_extend_groups::{Group, Groups, GroupsClient};
use mcp_extend_interceptors::{
    Interceptor, Interceptors, Invocation, Mutation, Remote, Validation,
};
use mcp_extend_trust_annotations::{Marks, TrustAnnotations, TrustHost};
use mcp_extend_variants::{Variant, Variants, VariantsHost};

use crate::{
    input,
    measure::{Case, Meter, Outcome, check},
    rig::{self, Text, connect},
};

/// Reads the request's text.
fn validator(name: &str) -> Interceptor {
    let judge = |invocation: Invocation| async move {
        let has_text = invocation.payload["params"]["arguments"]["text"].is_string();
        Ok(if has_text { Validation::pass() } else { Validation::error("No text") })
    };
    Interceptor::validator(name, judge).on_request(["tools/call"])
}

/// Counts itself in the result's `_meta`.
fn mutator(name: &str) -> Interceptor {
    let change = |Invocation { mut payload, .. }| async move {
        let result = payload.entry("result");
        let count = result.meta()["com.example/count"].as_i64().unwrap_or(0);
        result.meta_mut().insert("com.example/count", count + 1)?;
        Ok(Mutation::replace(payload))
    };
    Interceptor::mutator(name, change).on_response(["tools/call"])
}

async fn intercepted(label: &str, chain: Interceptors, pairs: usize) -> Outcome<Case> {
    let (pair, text) =
        (connect(rig::server().extension(chain), rig::client()).await?, input::prose(20));
    let case = pair.case(label, async move |client| {
        let result = client.call_tool("echo", Text { text: text.clone() }).await?;
        let is_counted = result.meta()["com.example/count"].as_i64() == Some(pairs as i64);
        check(is_counted && result.payload()["content"][0]["text"] == text.as_str(), "mutation")
    });
    Ok(case.size(2 * pairs))
}

pub async fn interceptors(meter: Meter) -> Outcome {
    let all =
        |pairs| (0..pairs).flat_map(|n| [validator(&format!("v{n}")), mutator(&format!("m{n}"))]);
    let mut cases = vec![connect(rig::server(), rig::client()).await?.echo("None", 20)];
    for pairs in [1, 10, 100] {
        cases.push(
            intercepted("Local", all(pairs).fold(Interceptors::new(), Interceptors::run), pairs)
                .await?,
        );
    }
    let mut hosts = Vec::new();
    for pairs in [1, 10] {
        let hosted = all(pairs).fold(Interceptors::new(), Interceptors::host);
        let host = connect(rig::server().extension(hosted), rig::client()).await?;
        let chain = Interceptors::new().run_remote(Remote::connected("host", host.client));
        cases.push(intercepted("Remote, the host's time included", chain, pairs).await?);
        hosts.push(host.server);
    }
    meter
        .grow("A call through a chain, half validators and half mutators", "Interceptors", cases)
        .await
}

pub async fn events(meter: Meter) -> Outcome {
    const NOTE: EventType<Payload, Text> = EventType::new("note");
    let (folder, mut cases) = (tempfile::tempdir()?, Vec::new());
    for streams in [10, 100, 1000] {
        let events = Events::new(Storage::sqlite(folder.path().join(format!("{streams}.db"))));
        events.define(Definition::new(&NOTE, "A note").public())?;
        let pair =
            connect(rig::server().extension(events.clone()), rig::client().extension(EventsHost))
                .await?;
        let mut feeds = Vec::new();
        for _ in 0..streams {
            feeds.push(pair.client.events(&NOTE, Payload::object()).mode(Mode::Push).await?);
        }
        let case = pair.case("One event, stored in SQLite and pushed to all", async move |_| {
            let text = input::prose(200);
            events.emit(&NOTE, Text { text: text.clone() }).await?;
            for feed in &mut feeds {
                loop {
                    match feed.update().await.ok_or("a feed ended")?? {
                        Update::Event(event) => break check(event.data.text == text, "event")?,
                        Update::Cursor(_) => {}
                        Update::Gap => return Err("a feed has a gap".into()),
                    }
                }
            }
            Ok(())
        });
        cases.push(case.size(streams));
    }
    meter.grow("Event fan-out", "Streams", cases).await
}

pub async fn variants(meter: Meter) -> Outcome {
    let mut cases = vec![connect(rig::server(), rig::client()).await?.echo("None", 20)];
    for count in [2, 20, 200] {
        let (names, mut variants) = (input::names(count), Variants::new());
        // Only the last has the tool, so a call in another fails.
        for (index, name) in names.iter().enumerate() {
            let server = if index + 1 == count { rig::server() } else { rig::server_with(&[]) };
            variants = variants
                .variant(Variant::new(name, "One of many").hint("useCase", name), server.build()?);
        }
        let client =
            rig::client().extension(VariantsHost::new().prefer("useCase", [&names[count - 1]]));
        let pair = connect(rig::server_with(&[]).extension(variants), client).await?;
        cases.push(pair.echo("A call in the variant that its hints rank first", 20).size(count));
    }
    meter.grow("Variants", "Variants", cases).await
}

pub async fn groups(meter: Meter) -> Outcome {
    let (mut gets, mut walks) = (Vec::new(), Vec::new());
    for count in [10, 100, 1000] {
        let names = input::names(count);
        let groups = names.chunks(10).map(|tools| Group::new(&tools[0], "Ten tools").tools(tools));
        let server = rig::server_with(&names).extension(groups.fold(Groups::new(), Groups::group));
        let pair = connect(server, rig::client().extension(Groups::new())).await?;
        let client = pair.client.clone();
        let get = Case::new("Getting one group of ten", async move || {
            let group = client.get_group(&names[0]).await?.ok_or("no such group")?;
            check(
                group
                    .tools
                    .iter()
                    .map(|tool| tool["name"].as_str())
                    .eq(names[..10].iter().map(|it| Some(it.into()))),
                "group",
            )
        });
        gets.push(get.size(count));
        let walk = pair.case("Walking all groups", async move |client| {
            check(client.walk_groups().await?.entries(Kind::Tool).count() == count, "walk")
        });
        walks.push(walk.size(count));
    }
    gets.extend(walks);
    meter.grow("Groups", "Tools", gets).await
}

pub async fn annotations(meter: Meter) -> Outcome {
    use mcp_extend::model::{CallToolResult, ContentBlock};
    let mut cases = Vec::new();
    for count in [1, 100, 1000] {
        let result = CallToolResult::success(
            (0..count).map(|_| ContentBlock::text(input::prose(80))).collect(),
        );
        let server = rig::server()
            .tool("blocks", "Gives blocks", move |(), _| std::future::ready(Ok(result.clone())));
        let server =
            server.extension(TrustAnnotations::new().tool("blocks", Marks::new().untrusted()));
        let pair = connect(server, rig::client().extension(TrustHost)).await?;
        let case = pair.case("A call whose blocks get trust marks", async move |client| {
            let result = client.call_tool("blocks", ()).await?;
            let marked =
                Marks::of_blocks(result.payload()).filter(|marks| marks.untrusted == Some(true));
            check(marked.count() == count, "marks")
        });
        cases.push(case.size(count));
    }
    let action = Action::new(mcp_extend_action_metadata::Outcome::Irreversible)
        .input("external", "personal");
    for count in [50, 500, 5000] {
        let (names, action) = (input::names(count), action.clone());
        let actions =
            names.iter().fold(ActionMetadata::new(), |all, name| all.tool(name, action.clone()));
        let pair = connect(
            rig::server_with(&names).extension(actions),
            rig::client().extension(ActionHost),
        )
        .await?;
        let case =
            pair.case("Listing tools, and reading the action of each", async move |client| {
                let claims = Claims::fetch(client).await?;
                check(
                    names.iter().all(|name| claims.action(name).as_ref() == Some(&action)),
                    "actions",
                )
            });
        cases.push(case.size(count));
    }
    meter.grow("Trust annotations and action metadata", "Blocks or tools", cases).await
}
