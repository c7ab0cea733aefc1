//! Nothing is lost, whatever the payload. The seed is fixed.

use std::collections::BTreeSet;

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde::{Deserialize, Serialize};

use crate::support::*;

fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(3371), failure_persistence: None, ..Config::default() }
}

fn object_of(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let key = prop_oneof![Just("_meta".to_owned()), "[a-c\"é/]{0,3}"];
    btree_map(key, value, 0..4).prop_map(|members| {
        let members: Vec<_> =
            members.iter().map(|(key, value)| format!("{}: {value}", json!(key))).collect();
        format!("{{{}}}", members.join(" ,"))
    })
}

/// JSON text, with spellings that a parse and a print would change.
fn any_json() -> impl Strategy<Value = String> {
    let scalar = prop_oneof![
        "null|true|false",
        "-?(0|[1-9][0-9]{0,30})(\\.[0-9]{1,25})?([eE][+-]?[0-9]{1,2})?",
        r#""([a-z é😀]|\\[nt"\\/]|\\u00e9|\\ud83d\\ude00){0,12}""#,
    ];
    scalar.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(|items| format!("[ {}]", items.join(","))),
            object_of(inner)
        ]
    })
}

fn walk(value: &Payload) -> usize {
    1 + value
        .items()
        .iter()
        .chain(value.members().map(|(_, member)| member))
        .map(walk)
        .sum::<usize>()
}

proptest! {
    #![proptest_config(config(512))]

    /// The keys are short and alike, so that many share a length, a first and a last letter.
    #[test]
    fn an_object_is_refused_if_and_only_if_it_repeats_a_key(
        keys in vec(r"[$a]([a-z]|\\u0061){0,3}b?", 0..50),
    ) {
        let members: Vec<_> = keys.iter().map(|key| format!(r#""{key}":{{"{key}":0}}"#)).collect();
        let names: BTreeSet<_> = keys.iter().map(|key| key.replace(r"\u0061", "a")).collect();
        let parsed = Payload::parse(&format!("[{{{}}}]", members.join(",")));
        prop_assert_eq!(parsed.is_ok(), names.len() == keys.len());
    }
}

#[derive(Serialize, Deserialize)]
struct List {
    items: Vec<Item>,
    #[serde(default)]
    flag: bool,
}

#[derive(Serialize, Deserialize)]
struct Item {
    id: usize,
    label: String,
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn layers_that_change_nothing_lose_nothing(json in any_json()) {
        async fn idle(mut call: Call, next: Next) -> Result<Reply, Error> {
            walk(call.params());
            call.params_mut().edit(|_: &mut Value| {})?;
            let mut reply = next.run(call).await?;
            reply.payload_mut().edit(|_: &mut Value| {})?;
            Ok(reply)
        }
        let reflect = |params: Payload, _| async move { Ok(Payload::object().with("value", params["value"].clone())) };
        let server = server().on_named_request("reflect", reflect).receiving("idle", idle).build().unwrap();
        let params = Payload::object().with("value", Payload::parse(&json).unwrap());
        let result = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let client = client().sending("idle", idle).build().unwrap().connect(&server).await.unwrap();
            client.request(Message::raw("reflect", params)).await.unwrap()
        });
        prop_assert_eq!(result["value"].to_json(), json);
    }
}

proptest! {
    #![proptest_config(config(256))]

    #[test]
    fn typed_edits_keep_unknown_members_with_their_items(
        items in vec((any_json(), any::<bool>(), any::<u8>(), any::<bool>()), 0..6),
        extra in any_json(),
    ) {
        let item = |id: usize, label: &str| format!(r#"{{"id":{id},"unknown":{},"label":"{label}"}}"#, items[id].0);
        let list = |items: Vec<String>| format!(r#"{{"extra":{extra},"items":[{}]}}"#, items.join(","));
        let mut payload = Payload::parse(&list((0..items.len()).map(|id| item(id, "old")).collect())).unwrap();

        payload.edit(|list: &mut List| {
            list.items.retain(|item| items[item.id].1);
            list.items.sort_by_key(|item| items[item.id].2);
            list.items.iter_mut().filter(|item| items[item.id].3).for_each(|item| item.label = "new".into());
        }).unwrap();

        let mut kept: Vec<_> = (0..items.len()).filter(|&id| items[id].1).collect();
        kept.sort_by_key(|&id| items[id].2);
        prop_assert_eq!(payload.to_json(), list(kept.into_iter().map(|id| item(id, if items[id].3 { "new" } else { "old" })).collect()));
    }

    #[test]
    fn the_scanner_agrees_with_serde_json(json in any_json(), damage in vec((any::<prop::sample::Index>(), "[\\[\\]{}\",:0e.\\\\ \t\u{1}-]?"), 0..3)) {
        let mut chars: Vec<String> = json.chars().map(String::from).collect();
        for (at, replacement) in damage {
            *at.get_mut(&mut chars) = replacement;
        }
        let json = chars.concat();
        let theirs = serde_json::from_str::<serde::de::IgnoredAny>(&json);
        match Payload::parse(&json) {
            Ok(ours) => {
                prop_assert!(theirs.is_ok());
                walk(&ours);
                prop_assert_eq!(ours.to_json(), json.trim());
            }
            Err(error) => prop_assert!(theirs.is_err() || error.to_string().contains("repeated"), "{error}"),
        }
    }
}
