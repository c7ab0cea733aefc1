use mcp_extend::{BoxError, Builder, Client, Error, Payload};
use mcp_extend_action_metadata::{Action, ActionHost};
use mcp_extend_apps::{AppsClient, AppsHost};
use mcp_extend_events::{EventsClient, EventsHost, Update};
use mcp_extend_groups::{Groups, GroupsClient};
use mcp_extend_interceptors::{Interceptor, Interceptors, Invocation, Validation};
use mcp_extend_skills::{SkillsClient, SkillsHost};
use mcp_extend_tasks::TasksHost;
use mcp_extend_trust_annotations::{Marks, TrustHost};
use mcp_extend_variants::{InVariant, VariantsHost};
use search::{Search, SearchClient};

use crate::{CARD, CLOSED, Part, Ticket, VIEW};

/// A client with search and the parts that are `on`.
pub fn client(on: &[Part]) -> Builder<Client> {
    on.iter().fold(Client::builder("assistant", "1.0").extension(Search), |client, part| match part
    {
        Part::Tasks => client.extension(TasksHost),
        Part::Skills => client.extension(SkillsHost),
        Part::Apps => client.extension(AppsHost),
        Part::Interceptors => {
            let guard = Interceptor::validator("no-cards", no_cards).on_request(["tools/call"]);
            client.extension(Interceptors::new().run(guard))
        }
        Part::Variants => client.extension(VariantsHost::new()),
        Part::Events => client.extension(EventsHost),
        Part::TrustAnnotations => client.extension(TrustHost),
        Part::ActionMetadata => client.extension(ActionHost),
        Part::Groups => client.extension(Groups::new()),
    })
}

async fn no_cards(invocation: Invocation) -> Result<Validation, Error> {
    Ok(match invocation.payload.to_json().contains(CARD) {
        true => Validation::error("Do not send card numbers"),
        false => Validation::pass(),
    })
}

/// Works one ticket with the parts that are `on` at both ends, and tells what it saw.
pub async fn tour(client: &Client, on: &[Part]) -> Result<Vec<String>, BoxError> {
    let ticket = Ticket { number: 7 };
    let text = |result: &Payload| result["content"][0]["text"].decode::<String>();
    let mut seen = Vec::new();

    let mut tools = client.pages("tools/list", "tools").await?;
    if on.contains(&Part::Groups) {
        let group = client.get_group("wrap-up").await?.ok_or("the group is missing")?;
        seen.push(format!("group: {} listed, {} in wrap-up", tools.len(), group.tools.len()));
        tools.extend(group.tools);
    }
    for tool in tools.iter().filter(|tool| Action::of(tool).is_some()) {
        seen.push(format!("action: {} declares its effect", tool["name"]));
    }

    // Tasks, the interceptors and the marks need no call of their own.
    let read = client.call_tool("read", ticket).await?;
    seen.push(format!("read: {}", text(read.payload())?));
    if Marks::of_result(read.payload()).untrusted == Some(true) {
        seen.push("trust: a stranger wrote that".to_owned());
    }
    if on.contains(&Part::Apps) {
        seen.push(format!("view: {}", client.read_view(VIEW).await?.html));
    }

    for hit in &client.search("refund").await?.hits {
        seen.push(format!("found: {}", hit.uri));
    }
    if on.contains(&Part::Skills) {
        for skill in client.skills("desk").list().await?.skills {
            seen.push(format!("skill: {}", skill.load().await?.body().trim()));
        }
    }

    let feed = match on.contains(&Part::Events) {
        true => Some(client.events(&CLOSED, Payload::object()).await?),
        false => None,
    };
    seen.push(format!("close: {}", text(client.call_tool("close", ticket).await?.payload())?));
    if let Some(mut feed) = feed {
        while let Some(update) = feed.update().await {
            if let Update::Event(event) = update? {
                seen.push(format!("event: #{} was closed", event.data.number));
                break;
            }
        }
    }

    let mut export = client.call_tool("export", ());
    if on.contains(&Part::Variants) {
        export = export.in_variant("manager");
    }
    seen.push(format!("export: {}", text(export.await?.payload())?));
    Ok(seen)
}
