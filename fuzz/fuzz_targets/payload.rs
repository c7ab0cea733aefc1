//! A JSON text, and after the separator a series of edits. A `Payload` accepts what serde_json
//! does, reads the same values, and after each edit holds what a plain tree would.
#![no_main]

use arbitrary::{Arbitrary, Unstructured};
use mcp_extend::Payload;
use mcp_extend_fuzz::{Json, SEPARATOR, Unread};
use serde_json::Value;

const DEPTH: usize = 512;

#[derive(Debug, Arbitrary)]
struct Edit<'a> {
    /// The place of a member or item on each level, as far as there are levels.
    path: [Option<u8>; 3],
    is_typed: bool,
    action: Action<'a>,
}

#[derive(Debug, Arbitrary)]
enum Action<'a> {
    Nothing,
    /// Sets a member, or appends an item.
    Add(&'a str, &'a str),
    Remove(u8),
    Reverse,
}

fn assert_same(payload: &Payload, json: &Json) {
    match json {
        Json::Word(word) => {
            assert_eq!(payload.to_json(), *word);
            assert_eq!(payload.as_bool(), serde_json::from_str(word).ok());
            assert_eq!(
                payload.as_f64().filter(|number| number.is_finite()),
                serde_json::from_str(word).ok()
            );
        }
        Json::String(text) => assert_eq!(payload.as_str().unwrap(), *text),
        Json::Array(items) => {
            assert!(payload.is_array() && payload.items().len() == items.len());
            payload.items().iter().zip(items).for_each(|(ours, theirs)| assert_same(ours, theirs));
        }
        Json::Object(members) => {
            assert!(payload.is_object());
            assert!(
                payload
                    .members()
                    .map(|(key, _)| key)
                    .eq(members.iter().map(|(key, _)| key.as_str()))
            );
            members.iter().for_each(|(key, value)| assert_same(&payload[key.as_str()], value));
        }
    }
}

/// The part of `json` that `path` leads to, and the JSON Pointer to it.
fn descend<'a>(json: &'a mut Json, path: &[Option<u8>], pointer: &mut String) -> &'a mut Json {
    let [Some(place), rest @ ..] = path else { return json };
    let place = usize::from(*place % 8);
    let step = match &*json {
        Json::Array(items) if place < items.len() => place.to_string(),
        Json::Object(members) if place < members.len() => members[place].0.clone(),
        _ => return json,
    };
    *pointer += &format!("/{}", step.replace('~', "~0").replace('/', "~1"));
    match json {
        Json::Array(items) => descend(&mut items[place], rest, pointer),
        Json::Object(members) => descend(&mut members[place].1, rest, pointer),
        _ => unreachable!(),
    }
}

fn edit_raw(payload: &mut Payload, json: &mut Json, action: &Action<'_>) {
    match (action, json) {
        (Action::Add(key, text), Json::Object(members)) => {
            payload.set(key, *text);
            match members.iter_mut().find(|(name, _)| name == key) {
                Some((_, value)) => *value = Json::String((*text).into()),
                None => members.push(((*key).into(), Json::String((*text).into()))),
            }
        }
        (Action::Add(_, text), Json::Array(items)) => {
            payload.items_mut().unwrap().push((*text).into());
            items.push(Json::String((*text).into()));
        }
        (Action::Remove(place), Json::Object(members)) if !members.is_empty() => {
            let (key, value) = members.remove(usize::from(*place) % members.len());
            assert_same(&payload.remove(&key).unwrap(), &value);
        }
        (Action::Remove(place), Json::Array(items)) if !items.is_empty() => {
            let place = usize::from(*place) % items.len();
            assert_same(&payload.items_mut().unwrap().remove(place), &items.remove(place));
        }
        (Action::Reverse, Json::Array(items)) => {
            payload.items_mut().unwrap().reverse();
            items.reverse();
        }
        _ => {}
    }
}

fn edit_typed(value: &mut Value, action: &Action<'_>) {
    match (action, value) {
        (Action::Add(key, text), Value::Object(members)) => {
            drop(members.insert((*key).into(), (*text).into()))
        }
        (Action::Add(_, text), Value::Array(items)) => items.push((*text).into()),
        (Action::Remove(place), Value::Object(members)) => {
            let key = members.keys().nth(usize::from(*place % 8)).cloned();
            key.map(|key| members.remove(&key));
        }
        (Action::Remove(place), Value::Array(items)) if !items.is_empty() => {
            items.remove(usize::from(*place) % items.len());
        }
        (Action::Reverse, Value::Array(items)) => items.reverse(),
        _ => {}
    }
}

fn apply(payload: &mut Payload, json: &mut Json, edit: &Edit<'_>) {
    let mut pointer = String::new();
    let part = descend(json, &edit.path, &mut pointer);
    if !edit.is_typed {
        return edit_raw(payload.pointer_mut(&pointer).unwrap(), part, &edit.action);
    }
    let before = payload.to_json().into_owned();
    // `Value` holds neither a number past `f64` nor 128 levels.
    if serde_json::from_str::<Value>(&before).is_err() {
        return;
    }
    let mut expected = None;
    let edited = payload.edit(|value: &mut Value| {
        edit_typed(value.pointer_mut(&pointer).unwrap(), &edit.action);
        expected = Some(value.clone());
    });
    let after = payload.to_json();
    match (&edited, expected) {
        (Ok(()), expected) => assert_eq!(serde_json::from_str::<Value>(&after).ok(), expected),
        (Err(_), Some(value)) => {
            assert!(!Json::read(&value.to_string()).unwrap().is_acceptable(DEPTH))
        }
        (Err(error), None) => panic!("{error}"),
    }
    if edited.is_err() || matches!(edit.action, Action::Nothing) {
        assert_eq!(after, before, "an edit that changed nothing changed the text");
    }
    *json = Json::read(&after).unwrap();
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut fields = input.splitn(2, |byte| *byte == SEPARATOR);
    let Ok(text) = str::from_utf8(fields.next().unwrap_or_default()) else { return };
    let (mut payload, mut json) = match (Payload::parse(text), Json::read(text)) {
        (Ok(payload), Ok(json)) => (payload, json),
        (Err(error), Ok(json)) => return assert!(!json.is_acceptable(DEPTH), "{error}"),
        (Ok(_), Err(unread)) => return assert_eq!(unread, Unread::Surrogate),
        (Err(_), Err(_)) => return,
    };
    assert!(json.is_acceptable(DEPTH));
    assert_eq!(payload.to_json(), text.trim_ascii());
    assert_same(&payload, &json);

    let (original, unedited) = (payload.clone(), json.clone());
    let edits = Unstructured::new(fields.next().unwrap_or_default()).arbitrary_take_rest_iter();
    for edit in edits.unwrap().map_while(Result::ok).take(8) {
        apply(&mut payload, &mut json, &edit);
        assert_same(&payload, &json);
        assert_eq!(Json::read(&payload.to_json()).unwrap(), json);
        assert_eq!(payload.json_len(), payload.to_json().len());
        if !json.is_acceptable(DEPTH) {
            break;
        }
    }
    assert_same(&original, &unedited);
});
