//! `events/poll`, and the rules of cursors that all modes share.

use chrono::{TimeDelta, Utc};
use mcp_extend_events::Mode;
use mcp_extend_testkit::Way;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn an_absent_cursor_is_null_and_means_now() {
    for way in Way::STATELESS {
        let rig = Rig::new(way).await;
        rig.emit(&["history"]).await;
        let absent = rig.poll(json!({"maxAgeMs": 60_000})).await;
        assert_eq!(absent, rig.poll(json!({"cursor": null})).await);
        assert!(ids(&absent).is_empty());
        assert_eq!([&absent["truncated"], &absent["hasMore"]], [false, false]);
        assert_eq!(absent["nextPollMs"], 20);

        rig.emit(&["news"]).await;
        let page = rig.poll(json!({"cursor": absent["cursor"]})).await;
        assert_eq!(ids(&page), ["news"]);
        assert!(page["events"][0].get("cursor").is_none());
    }
}

#[tokio::test]
async fn a_backlog_comes_in_batches_and_in_order() {
    for way in Way::STATELESS {
        let rig = Rig::new(way).await;
        let cursor = rig.now().await;
        rig.emit(&["a", "b", "c"]).await;
        let first = rig.poll(json!({"cursor": cursor, "maxEvents": 2})).await;
        assert_eq!((ids(&first), &first["hasMore"]), (vec!["a", "b"], &json!(true)));
        let rest = rig.poll(json!({"cursor": first["cursor"], "maxEvents": 2})).await;
        assert_eq!((ids(&rest), &rest["hasMore"]), (vec!["c"], &json!(false)));
    }
}

#[tokio::test]
async fn arguments_filter_and_transform_and_the_cursor_moves_without_a_match() {
    for way in Way::STATELESS {
        let rig = Rig::new(way).await;
        let cursor = rig.now().await;
        rig.emit(&["quiet"]).await;
        let other = rig.poll(json!({"cursor": cursor, "arguments": {"service": "web"}})).await;
        assert!(ids(&other).is_empty());
        assert_ne!(other["cursor"], cursor);
        assert_eq!(other["cursor"], rig.now().await);
        let loud = rig.poll(json!({"cursor": cursor, "arguments": {"shout": true}})).await;
        assert_eq!(loud["events"][0]["data"]["title"], "QUIET");
    }
}

#[tokio::test]
async fn a_cursor_past_retention_is_a_gap_and_no_error() {
    for way in Way::STATELESS {
        let rig = Rig::with(way, |settings| settings.max_events = 2).await;
        let cursor = rig.now().await;
        rig.emit(&["a", "b", "c"]).await;
        let page = rig.poll(json!({"cursor": cursor})).await;
        assert_eq!((ids(&page), &page["truncated"]), (vec!["b", "c"], &json!(true)));
        assert_eq!(rig.poll(json!({"cursor": page["cursor"]})).await["truncated"], false);

        let rig = Rig::with(way, |settings| settings.retention = TICK).await;
        let cursor = rig.now().await;
        rig.emit(&["old"]).await;
        let gap = async || {
            Some(rig.poll(json!({"cursor": cursor})).await).filter(|it| it["truncated"] == true)
        };
        let page = eventually(gap).await;
        assert_eq!((ids(&page), &page["cursor"]), (vec![], &rig.now().await));
    }
}

#[tokio::test]
async fn a_cursor_that_was_not_given_out_is_a_gap_and_opens_no_history() {
    for way in Way::STATELESS {
        let (rig, elsewhere) = (Rig::new(way).await, Rig::new(way).await);
        rig.emit(&["history"]).await;
        let now = rig.now().await;
        let edited = now.as_str().unwrap().replace(".1.", ".0.");
        for cursor in
            [json!(edited), json!("0"), json!(""), json!("-1.\u{0}"), elsewhere.now().await]
        {
            let page = rig.poll(json!({"cursor": cursor})).await;
            assert_eq!(
                (ids(&page), &page["truncated"], &page["cursor"]),
                (vec![], &json!(true), &now)
            );
        }
    }
}

#[tokio::test]
async fn replay_starts_at_the_later_of_the_cursor_and_the_age() {
    for way in Way::STATELESS {
        let rig = Rig::new(way).await;
        let start = rig.now().await;
        rig.events
            .publish(incident("db", "old").at(Utc::now() - TimeDelta::hours(2)))
            .await
            .unwrap();
        rig.emit(&["a"]).await;
        let middle = rig.now().await;
        rig.emit(&["b"]).await;
        for (cursor, age, expected, truncated) in [
            (&start, 3_600_000, vec!["a", "b"], true),
            (&start, u64::MAX, vec!["old", "a", "b"], false),
            (&middle, 3_600_000, vec!["b"], false),
        ] {
            let page = rig.poll(json!({"cursor": cursor, "maxAgeMs": age})).await;
            assert_eq!((ids(&page), &page["truncated"]), (expected, &json!(truncated)));
        }
    }
}

#[tokio::test]
async fn an_event_that_a_hook_cannot_handle_is_a_gap() {
    for way in Way::STATELESS {
        let rig = Rig::new(way).await;
        let fragile = definition().filter(|_, it| it.title != "bad" || panic!("a faulty filter"));
        rig.events.define(fragile).unwrap();
        let cursor = rig.now().await;
        rig.emit(&["a", "bad", "b"]).await;
        let page = rig.poll(json!({"cursor": cursor})).await;
        assert_eq!((ids(&page), &page["truncated"]), (vec!["a", "b"], &json!(true)));
    }
}

#[tokio::test]
async fn refusals_have_their_codes_in_both_modes() {
    for way in Way::STATELESS {
        let rig = Rig::new(way).await;
        for (method, mode, other) in
            [("events/poll", "poll", Mode::Push), ("events/stream", "push", Mode::Poll)]
        {
            let refused = async |params| refusal(call(&rig.client, method, params).await);
            let guarded = definition().authorize(|to| async move {
                Ok(to.caller.as_ref().is_some_and(|caller| caller.id() == to.arguments.service))
            });
            rig.events.define(guarded).unwrap();
            assert_eq!(
                refused(json!({"name": "nothing"})).await,
                (-32023, json!({"kind": "event"}))
            );
            assert_eq!(refused(json!({"arguments": {"service": "bob"}})).await.0, -32024);
            for arguments in [json!({"shout": 1}), json!({"service": "x".repeat(33)}), json!([])] {
                assert_eq!(refused(json!({"arguments": arguments})).await.0, -32602);
            }
            assert_eq!(refused(json!({"arguments": {"x": "x".repeat(64 << 10)}})).await.0, -32025);
            assert!(
                rig.poll(json!({"arguments": {"service": "alice"}})).await["cursor"].is_string()
            );

            rig.events.define(definition().modes(&[other])).unwrap();
            let unsupported = json!({"feature": "deliveryMode", "value": mode});
            assert_eq!(refused(json!({})).await, (-32026, unsupported));
        }
    }
}
