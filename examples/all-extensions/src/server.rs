use std::{io::Write, path::Path};

use audit::Audit;
use mcp_extend::{BoxError, Builder, Entry, Error, Payload, Server};
use mcp_extend_action_metadata::{Action, ActionMetadata, Outcome};
use mcp_extend_apps::{Apps, ToolUi, View};
use mcp_extend_events::{Definition, EventType, Events, Storage};
use mcp_extend_groups::{Group, Groups};
use mcp_extend_interceptors::{Interceptor, Interceptors, Invocation, Mutation};
use mcp_extend_skills::Skills;
use mcp_extend_tasks::{Mode, Tasks};
use mcp_extend_trust_annotations::{Marks, TrustAnnotations};
use mcp_extend_variants::{Variant, Variants};
use schemars::JsonSchema;
use search::Search;
use serde::{Deserialize, Serialize};

use crate::Part;

/// What a customer should not have written in a ticket.
pub const CARD: &str = "4111 1111 1111 1111";
/// The view of a ticket.
pub const VIEW: &str = "ui://desk/ticket";
/// A ticket was closed.
pub const CLOSED: EventType<Payload, Ticket> = EventType::new("ticket.closed");

/// Names a ticket.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Ticket {
    /// Its number.
    pub number: u32,
}

/// The [`desk`], with search, and with an audit trail in `log`.
pub fn server(
    on: &[Part],
    folder: &Path,
    log: impl Write + Send + 'static,
) -> Result<Builder<Server>, BoxError> {
    Ok(desk(on, folder)?.extension(Search).extension(Audit::to(log)))
}

/// The desk with the parts that are `on`. Tasks and events are stored in `folder`.
pub fn desk(on: &[Part], folder: &Path) -> Result<Builder<Server>, BoxError> {
    let events =
        on.contains(&Part::Events).then(|| Events::new(Storage::sqlite(folder.join("events.db"))));
    let hours = Entry::text("desk://hours", "hours", "A refund takes three working days.");
    let mut server = Server::builder("desk", "1.0").entry(hours);

    // The tools and their groups differ by variant. All else is on the outer server, for both.
    let named = |name| Server::builder(name, "1.0");
    let staff =
        |server, is_manager| tools(server, is_manager, on.contains(&Part::Groups), events.clone());
    server = if on.contains(&Part::Variants) {
        let variants = Variants::new()
            .variant(
                Variant::new("agent", "Answers tickets"),
                staff(named("agent"), false).build()?,
            )
            .variant(
                Variant::new("manager", "Exports them too"),
                staff(named("manager"), true).build()?,
            );
        server.extension(variants)
    } else {
        staff(server, true)
    };

    if let Some(events) = events {
        events.define(Definition::new(&CLOSED, "A ticket was closed").public())?;
        server = server.extension(events);
    }
    if on.contains(&Part::Interceptors) {
        let redactor = Interceptor::mutator("redact", redact).on_response(["tools/call"]);
        server = server.extension(Interceptors::new().host(redactor.clone()).run(redactor));
    }
    if on.contains(&Part::Tasks) {
        let tasks = Tasks::sqlite(folder.join("tasks.db"))
            .options(|options| options.poll_interval = std::time::Duration::from_millis(20));
        server =
            server.extension(tasks.tool("read", Mode::Optional).tool("export", Mode::Optional));
    }
    if on.contains(&Part::Skills) {
        let skill = include_str!("../skills/refunds/SKILL.md");
        server = server.extension(Skills::files([("refunds/SKILL.md", skill)]));
    }
    if on.contains(&Part::Apps) {
        let view = View::new(
            VIEW,
            "ticket",
            "<!DOCTYPE html><title>Ticket</title><button>Refund</button>",
        );
        server = server.extension(Apps::new().view(view).tool("read", ToolUi::view(VIEW)));
    }
    if on.contains(&Part::TrustAnnotations) {
        server = server.extension(TrustAnnotations::new().tool("read", Marks::new().untrusted()));
    }
    if on.contains(&Part::ActionMetadata) {
        let close = Action::new(Outcome::Irreversible).requires_review();
        server = server.extension(ActionMetadata::new().tool("close", close));
    }
    Ok(server)
}

fn tools(
    server: Builder<Server>,
    is_manager: bool,
    is_grouped: bool,
    events: Option<Events>,
) -> Builder<Server> {
    let read =
        |Ticket { number }, _| async move { Ok(format!("#{number}: You charged {CARD} twice.")) };
    let close = move |ticket: Ticket, _| {
        let events = events.clone();
        async move {
            if let Some(events) = events {
                events.emit(&CLOSED, ticket).await?;
            }
            Ok(format!("#{} is closed.", ticket.number))
        }
    };
    let mut server =
        server.tool("read", "Reads a ticket", read).tool("close", "Closes a ticket", close);
    let mut groups =
        Groups::new().group(Group::new("wrap-up", "Once a ticket is answered").tools(["close"]));
    if is_manager {
        server =
            server.tool("export", "Exports all tickets", |(), _| async { Ok(format!("7,{CARD}")) });
        groups = groups.group(Group::new("reports", "At the end of the month").tools(["export"]));
    }
    if is_grouped { server.extension(groups) } else { server }
}

async fn redact(invocation: Invocation) -> Result<Mutation, Error> {
    let json = invocation.payload.to_json();
    Ok(match json.contains(CARD) {
        true => Mutation::replace(Payload::parse(&json.replace(CARD, "[card]"))?),
        false => Mutation::unchanged(),
    })
}
