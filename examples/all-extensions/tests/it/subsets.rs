//! Any subset works, and an extension that is off leaves no trace.

use std::io;

use all_extensions::{CARD, Part, client, server, tour};
use mcp_extend::{Payload, testing};
use tokio::task::JoinSet;

/// What gives an extension away on the wire. The first is always there when it is on.
pub(crate) fn traces(part: Part) -> &'static [&'static str] {
    match part {
        Part::Tasks => &["io.modelcontextprotocol/tasks", "tasks/", "taskId", "\"task\""],
        Part::Skills => {
            &["io.modelcontextprotocol/skills", "skills/", "skill://", "resources/directory"]
        }
        Part::Apps => &["io.modelcontextprotocol/ui", "ui://", "\"ui\"", "mcp-app"],
        Part::Interceptors => &["io.modelcontextprotocol/interceptors", "interceptor"],
        Part::Variants => {
            &["io.modelcontextprotocol/server-variants", "server-variant", "activeVariant"]
        }
        Part::Events => &["io.modelcontextprotocol/events", "events/", "eventId"],
        Part::TrustAnnotations => &["io.modelcontextprotocol/trust-annotations", "\"untrusted\""],
        Part::ActionMetadata => &["io.modelcontextprotocol/action-metadata", "requiresReview"],
        Part::Groups => &["io.modelcontextprotocol/groups", "groups/"],
    }
}

fn assert_no_trace(part: Part, messages: &[Payload], on: &[Part]) {
    for message in messages.iter().map(Payload::to_json) {
        assert!(
            !traces(part).iter().any(|it| message.contains(it)),
            "{part:?} with {on:?}: {message}"
        );
    }
}

/// What a tour has to see.
fn expected(on: &[Part]) -> Vec<String> {
    let card = if on.contains(&Part::Interceptors) { "[card]" } else { CARD };
    let (read, export) =
        (format!("read: #7: You charged {card} twice."), format!("export: 7,{card}"));
    let lines = [
        (Some(Part::Groups), "group: 1 listed, 1 in wrap-up"),
        (Some(Part::ActionMetadata), "action: \"close\" declares its effect"),
        (None, &read),
        (Some(Part::TrustAnnotations), "trust: a stranger wrote that"),
        (Some(Part::Apps), "view: <!DOCTYPE html><title>Ticket</title><button>Refund</button>"),
        (None, "found: desk://hours"),
        (Some(Part::Skills), "found: skill://refunds/SKILL.md"),
        (Some(Part::Apps), "found: ui://desk/ticket"),
        (
            Some(Part::Skills),
            "skill: Check the ticket, refund the second charge, and then close the ticket.",
        ),
        (None, "close: #7 is closed."),
        (Some(Part::Events), "event: #7 was closed"),
        (None, &export),
    ];
    let lines = lines.into_iter().filter(|(part, _)| part.is_none_or(|part| on.contains(&part)));
    sorted(lines.map(|(_, line)| line.to_owned()).collect())
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

async fn check(on: Vec<Part>) {
    let folder = tempfile::tempdir().unwrap();
    let server = server(&on, folder.path(), io::sink()).unwrap().build().unwrap();
    let (client, wire) = testing::connect(&client(&on).build().unwrap(), &server).await.unwrap();
    assert_eq!(sorted(tour(&client, &on).await.unwrap()), expected(&on), "{on:?}");

    let messages = [wire.from_client(), wire.from_server()].concat();
    for part in Part::ALL {
        match on.contains(&part) {
            true => assert!(wire.to_string().contains(traces(part)[0]), "{part:?} with {on:?}"),
            false => assert_no_trace(part, &messages, &on),
        }
    }
    client.close().await;
    server.shutdown().await;
}

#[tokio::test]
async fn all_512_subsets_work_and_show_only_what_is_on() {
    let mut checks = JoinSet::new();
    for bits in 0..1 << Part::ALL.len() {
        let on = Part::ALL.into_iter().filter(|part| bits >> *part as usize & 1 == 1);
        checks.spawn(check(on.collect()));
        // Side by side, since each waits for its disk and its polls.
        if checks.len() == 16 {
            checks.join_next().await.unwrap().unwrap();
        }
    }
    checks.join_all().await;
}

#[tokio::test]
async fn an_end_without_an_extension_shows_none_of_it_to_an_end_with_it() {
    for part in Part::ALL {
        let rest: Vec<_> = Part::ALL.into_iter().filter(|other| *other != part).collect();
        let folder = tempfile::tempdir().unwrap();
        let server = server(&rest, folder.path(), io::sink()).unwrap().build().unwrap();
        let (client, wire) =
            testing::connect(&client(&Part::ALL).build().unwrap(), &server).await.unwrap();
        assert_eq!(sorted(tour(&client, &rest).await.unwrap()), expected(&rest));
        assert_no_trace(part, &wire.from_server(), &rest);
    }
}

#[tokio::test]
async fn the_order_of_a_clients_extensions_does_not_matter() {
    let reversed: Vec<_> = Part::ALL.into_iter().rev().collect();
    for (way, on) in mcp_extend_testkit::Way::STATELESS
        .into_iter()
        .flat_map(|way| [(way, &Part::ALL[..]), (way, &reversed)])
    {
        let folder = tempfile::tempdir().unwrap();
        let server = server(on, folder.path(), io::sink()).unwrap().build().unwrap();
        let client = way.connect(client(on), &server).await;
        assert_eq!(sorted(tour(&client, on).await.unwrap()), expected(on));
    }
}

#[tokio::test]
async fn a_handshake_session_has_all_but_tasks_and_events() {
    let older: Vec<_> =
        Part::ALL.into_iter().filter(|part| ![Part::Tasks, Part::Events].contains(part)).collect();
    for way in mcp_extend_testkit::Way::HANDSHAKE {
        let folder = tempfile::tempdir().unwrap();
        let server = server(&Part::ALL, folder.path(), io::sink()).unwrap().build().unwrap();
        let client = way.connect(client(&Part::ALL), &server).await;
        assert_eq!(sorted(tour(&client, &older).await.unwrap()), expected(&older));
        assert!(client.extension(mcp_extend_tasks::ID).is_none());
    }
}
