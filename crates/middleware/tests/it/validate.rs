use mcp_extend::{Call, Client, Payload, code};
use mcp_extend_middleware::validate::Validate;
use proptest::prelude::*;

use crate::{
    results::{echo, refusal},
    support::*,
};

#[tokio::test]
async fn arguments_and_results_are_checked_on_either_side() {
    for (way, on_server) in Way::ALL.into_iter().flat_map(|way| [(way, true), (way, false)]) {
        let runs = Counter::default();
        let input = || json!({"type": "object", "properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}});
        let server = echo(input, runs.clone());
        let (client, server) = match on_server {
            true => (client(), server.extension(Validate::new())),
            false => (client().extension(Validate::new()), server),
        };
        let client = way.connect(client, &server.build().unwrap()).await;
        let text = refusal(&client, json!({"n": "hunter2"})).await.unwrap();
        assert!(
            text.starts_with("Invalid arguments: at /n") && !text.contains("hunter2"),
            "{text}"
        );
        assert_eq!(runs.get(), 0);
        assert_eq!(refusal(&client, json!({"n": 9})).await, None);
        assert!(refusal(&client, json!({"n": 10})).await.unwrap().contains("output schema"));
    }
}

#[tokio::test]
async fn an_unusable_schema_stops_the_tool_and_nothing_is_fetched() {
    let fetches = Counter::default();
    let counter = fetches.clone();
    let app = axum::Router::new().fallback(async move || json!({"n": counter.next()}).to_string());
    let remote = json!({"$ref": mcp_extend_testkit::serve_router(app).await});
    let mut doubling = json!({"$ref": "#/$defs/0", "$defs": {"40": {}}});
    for level in 0..40 {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        doubling["$defs"][level.to_string()] = json!({"allOf": [next, next]});
    }
    for schema in [remote, doubling, json!({"type": 1})] {
        let runs = Counter::default();
        let server = echo(move || schema.clone(), runs.clone()).extension(Validate::new());
        let client = PIPE.connect(client(), &server.build().unwrap()).await;
        assert!(refusal(&client, json!({})).await.unwrap().contains("schema cannot be used"));
        assert_eq!((runs.get(), fetches.get()), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn schemas_are_remembered_but_never_refuse_when_stale() {
    let lists = Counter::default();
    let counter = lists.clone();
    let input = move || json!({"properties": {"n": {"const": counter.next()}}});
    let server = echo(input, Counter::default()).extension(Validate::new()).build().unwrap();
    let client = PIPE.connect(client(), &server).await;
    for n in [1, 1, 2] {
        assert_eq!((refusal(&client, json!({"n": n})).await, lists.get()), (None, n));
    }
    server.notifier().publish::<mcp_extend::method::ToolsChanged>(()).unwrap();
    assert!(refusal(&client, json!({"n": 2})).await.is_some());
}

/// A client of a server whose one tool, `t`, has this schema and does nothing.
async fn checking(schema: Value) -> Client {
    let server = server().extension(Validate::new()).mount(Upstream(move |call: &Call| {
        Ok(match call.method() {
            "tools/list" => json!({"tools": [{"name": "t", "inputSchema": schema}]}),
            "tools/call" => json!({"content": []}),
            _ => Value::Null,
        })
    }));
    PIPE.connect(client(), &server.build().unwrap()).await
}

/// Why the arguments are refused, or nothing.
async fn faults(client: &Client, arguments: impl ToString) -> String {
    let arguments = Payload::parse(&arguments.to_string()).unwrap();
    let params = Payload::object().with("name", "t").with("arguments", arguments);
    let result = client.call_named::<Payload>("tools/call", params).await.unwrap();
    column(&result["content"], "text").concat()
}

#[tokio::test]
async fn a_wrong_leaf_under_a_recursive_any_of_is_named_at_once() {
    let node = |op| json!({"properties": {"op": {"const": op}, "arg": {"$ref": "#/$defs/e"}}, "type": "object"});
    let choice =
        json!({"anyOf": [node("neg"), node("abs"), node("sqrt"), node("log"), {"type": "number"}]});
    let client =
        checking(json!({"properties": {"e": {"$ref": "#/$defs/e"}}, "$defs": {"e": choice}})).await;
    let nest = |leaf| json!({"e": (0..40).fold(leaf, |arg, _| json!({"op": "log", "arg": arg}))});
    assert_eq!(faults(&client, nest(json!(2))).await, "");
    let text = faults(&client, nest(json!("2"))).await;
    assert_eq!(text, "Invalid arguments: at /e, value does not fit the schema");
}

#[tokio::test]
async fn work_out_of_proportion_is_refused() {
    let bounds: Vec<_> = (0..2000).map(|n| json!({"not": {"const": n + 1}})).collect();
    let client = checking(json!({"properties": {"a": {"items": {"allOf": bounds}}}})).await;
    assert_eq!(faults(&client, json!({"a": [0, 0]})).await, "");
    assert!(faults(&client, json!({"a": vec![0; 5000]})).await.ends_with("would take too long"));

    // Each level of the value passes through 50 schemas, which would overflow the stack.
    let mut schema =
        json!({"$ref": "#/$defs/0", "$defs": {"25": {"additionalProperties": {"$ref": "#"}}}});
    for level in 0..25 {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        schema["$defs"][level.to_string()] = json!({"anyOf": [{"type": "string"}, next]});
    }
    let deep = format!("{}1{}", r#"{"a":"#.repeat(120), "}".repeat(120));
    let text = faults(&checking(schema).await, deep).await;
    assert!(text.is_empty() || text.ends_with("would take too long"), "{text}");
}

#[tokio::test]
async fn many_faults_are_described_by_the_first() {
    let client = checking(json!({"additionalProperties": {"items": {"type": "string"}}})).await;
    assert_eq!(faults(&client, json!({"a": vec![0; 9]})).await.matches("at /a/").count(), 5);
    let text = faults(&client, json!({"a/b": vec![0; 50_000]})).await;
    assert_eq!(text, r#"Invalid arguments: at /a~1b/0, value is not of type "string""#);
}

#[tokio::test]
async fn any_valid_json_is_checked_by_its_meaning() {
    let properties = json!({
        "n": {"type": "integer", "minimum": 1},
        "small": {"maximum": 100},
        "s": {"maxLength": 2},
        "set": {"uniqueItems": true},
        "one": {"enum": [{"a": [1, "é"]}]},
    });
    let client = checking(json!({"properties": properties})).await;
    let deep = format!(r#"{{"x":{}{}}}"#, "[".repeat(120), "]".repeat(120));
    for (arguments, fits) in [
        (r#"{"n":1e999,"small":-1e999}"#, true),
        (r#"{"n":123456789012345678901234567890,"s":"\ud83d\ud83d\ude00"}"#, true),
        (r#"{ "n" : 2.0 , "one" : { "a" : [ 1.0 , "\u00e9" ] } }"#, true),
        (r#"{"set":[1,"1",[1],{"a":1},9007199254740993,9007199254740992,true,null]}"#, true),
        (r#"{"set":["\ud800","\ud801","\ufffd"]}"#, true),
        (r#"{"set":["\ud800\ufffd","\ufffd\ud800"]}"#, true),
        (r#"{"set":["a\ud800","\u0061\uD800"]}"#, false),
        (&deep, true),
        (r#"{"small":1e999}"#, false),
        (r#"{"\u006e":0}"#, false),
        (r#"{"set":[{"a":1,"b":"a"},2,{"b":"\u0061","a":1.0}]}"#, false),
    ] {
        assert_eq!(faults(&client, arguments).await.is_empty(), fits, "{arguments}");
    }
}

#[tokio::test]
async fn a_key_that_a_decoder_could_take_for_another_is_refused() {
    let item = json!({"$anchor": "item", "properties": {"maxKb": {"maximum": 9}, "N": {}}});
    let properties = json!({"n": {"maximum": 9}, "list": {"items": {"$ref": "#item"}}, "env": {}});
    let client = checking(json!({"properties": properties, "$defs": {"item": item}})).await;
    for (arguments, place) in [
        (json!({"n": 1, "N": 10}), "/N"),
        (json!({"LIST": 1}), "/LIST"),
        (json!({"liſt": 1}), "/liſt"),
        (json!({"list": [{}, {"maxkb": 10}]}), "/list/1/maxkb"),
        (json!({"list": [{"max\u{212a}b": 10}]}), "/list/0/max\u{212a}b"),
    ] {
        let text = faults(&client, arguments).await;
        assert!(text.contains(&format!("at {place}, the key must be spelled")), "{text}");
    }
    assert_eq!(faults(&client, json!({"n": 1, "list": [{"N": 1}], "env": {"LIST": 1}})).await, "");
    for key in ["Arguments", "argumentſ", "NAME"] {
        let error = ask(&client, "tools/call", json!({"name": "t", key: {"n": 10}})).await;
        assert_eq!(error.unwrap_err().code(), code::INVALID_PARAMS);
    }
}

#[tokio::test]
async fn an_unlisted_tool_runs_only_if_that_is_allowed() {
    for allow in [false, true] {
        let server =
            echo(|| json!({}), Counter::default()).extension(Validate::new().unlisted(allow));
        let client = PIPE.connect(client(), &server.build().unwrap()).await;
        assert_eq!(call(&client, "hidden").await.is_ok(), allow);
        assert_eq!(call(&client, "ECHO").await.unwrap_err().message(), "Unknown tool: ECHO");
    }
}

/// Subschemas that refer to the definitions `0`, `1` and `2` below a property or an item.
fn recursive_schema() -> impl Strategy<Value = Value> {
    let reference = || (0..3).prop_map(|to| json!({"$ref": format!("#/$defs/{to}")}));
    let leaf = prop_oneof![
        prop::sample::select(vec![
            json!({"type": "integer"}),
            json!({"type": ["object", "string"]}),
            json!({"enum": [1, "x", [], {"a": 1}]}),
            json!({"required": ["a"], "maxProperties": 1}),
            json!({"uniqueItems": true, "minItems": 1}),
            json!({"propertyNames": {"const": "a"}}),
            json!({"pattern": "^x", "multipleOf": 0.5}),
        ]),
        (reference(), reference()).prop_map(|(a, b)| json!({"properties": {"a": a, "b": b}})),
        reference().prop_map(|it| json!({"additionalProperties": it, "items": it})),
        reference().prop_map(|it| json!({"properties": {"a": it}, "unevaluatedProperties": false})),
        reference().prop_map(|it| json!({"contains": it, "unevaluatedItems": it})),
    ];
    leaf.prop_recursive(3, 16, 4, |inner| {
        let keyword = prop::sample::select(vec!["anyOf", "oneOf", "allOf"]);
        prop_oneof![
            3 => (keyword, prop::collection::vec(inner.clone(), 2..5)).prop_map(|(key, all)| json!({key: all})),
            1 => (inner.clone(), inner).prop_map(|(a, b)| json!({"if": a, "then": b, "else": {"not": b}})),
        ]
    })
}

/// A small value at the end of a long chain of objects and arrays.
fn deep_value() -> impl Strategy<Value = Value> {
    let leaf =
        prop::sample::select(vec![json!(1), json!(1.5), json!("x"), json!([]), json!([1, 1])]);
    (leaf, prop::collection::vec(0..4, 0..30)).prop_map(|(leaf, steps)| {
        steps.into_iter().fold(leaf, |inner, step| match step {
            0 => json!([inner]),
            1 => json!({"a": 1, "b": inner}),
            _ => json!({"a": inner}),
        })
    })
}

proptest! {
    #![proptest_config(seeded(100))]

    /// Without the budget, describing a fault of some of these would not end.
    #[test]
    fn recursive_schemas_get_the_verdict_of_an_unbounded_validator(
        definitions in [recursive_schema(), recursive_schema(), recursive_schema()],
        values in prop::collection::vec(deep_value(), 3),
    ) {
        let [a, b, c] = definitions;
        let schema = json!({"properties": {"v": {"$ref": "#/$defs/0"}}, "$defs": {"0": a, "1": b, "2": c}});
        let unbounded = jsonschema::validator_for(&schema).unwrap();
        block_on(async {
            let client = checking(schema).await;
            for arguments in values.into_iter().map(|value| json!({"v": value})) {
                let text = faults(&client, &arguments).await;
                prop_assert!(text.is_empty() || text.starts_with("Invalid arguments: at /v"), "{text}");
                prop_assert_eq!(text.is_empty(), unbounded.is_valid(&arguments), "{}", text);
            }
            Ok(())
        })?;
    }
}

#[tokio::test]
async fn a_pattern_that_backtracks_without_end_refuses_the_call() {
    let client = checking(json!({"properties": {"s": {"pattern": "^(?!x)(a|aa|(?=a)a)+$"}}})).await;
    assert_eq!(faults(&client, json!({"s": "aaaa"})).await, "");
    let text = faults(&client, json!({"s": format!("{}b", "a".repeat(200))})).await;
    assert!(text.starts_with("Invalid arguments"), "{text}");
}

#[tokio::test]
async fn a_pattern_may_be_written_as_javascript_or_python_allows() {
    for (pattern, good, bad) in [
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^[\w-\.]+@[a-z]{2,}$", "a-b@cd", "a-b@c"),
        (r"^[a-z\s-_]+$", "a -_", "A"),
        (r"^{?[a-z]+}?$", "{a}", "{{a"),
        (r"^\w{,3}$", "abc", "abcd"),
        (r"\A[a-z]+\Z", "ab", "ab1"),
    ] {
        let schema = json!({"properties": {"s": {"pattern": pattern}}, "patternProperties": {pattern: {"type": "string"}}});
        let client = checking(schema).await;
        assert_eq!(faults(&client, json!({"s": good})).await, "", "{pattern}");
        for arguments in [json!({"s": bad}), json!({good: 1})] {
            assert!(faults(&client, arguments).await.starts_with("Invalid arguments"), "{pattern}");
        }
    }
}

#[tokio::test]
async fn a_schema_that_is_valid_only_in_an_older_dialect_is_read_in_that() {
    for (schema, good, bad) in [
        (json!({"minimum": 1, "exclusiveMinimum": true}), json!(2), json!(1)),
        (json!({"items": [{"type": "string"}]}), json!(["a", 1]), json!([1])),
        (json!({"pattern": r"^[\w-.]$"}), json!("-"), json!(",")),
    ] {
        let client = checking(json!({"properties": {"enum": schema}})).await;
        assert_eq!(faults(&client, json!({"enum": good})).await, "");
        assert!(faults(&client, json!({"enum": bad})).await.starts_with("Invalid arguments"));
    }
}

#[tokio::test]
async fn a_fault_that_is_cut_short_shows_no_part_of_a_secret() {
    let redact = mcp_extend_middleware::redact::Redact::new().literal("hunter2-and-more");
    let server = server().extension(redact).extension(Validate::new()).mount(Upstream(|_: &Call| {
        Ok(json!({"tools": [{"name": "t", "inputSchema": {"additionalProperties": {"type": "null"}}}]}))
    }));
    let client = PIPE.connect(client(), &server.build().unwrap()).await;
    let text = faults(&client, json!({"x".repeat(1015) + "hunter2-and-more": 1})).await;
    assert!(text.contains('…') && !text.contains("hunter"), "{text}");
}

#[tokio::test]
async fn a_layer_that_renames_tools_may_stand_on_either_side() {
    let swapped = |name: &Payload| if *name == "strict" { "lax" } else { "strict" };
    let swap = move |mut call: Call, next: mcp_extend::Next| async move {
        if let Some(name) = call.params_mut().get_mut("name") {
            *name = swapped(name).into();
        }
        let mut reply = next.run(call).await?;
        let tools = reply.payload_mut().get_mut("tools").and_then(Payload::items_mut);
        for tool in tools.into_iter().flatten() {
            tool.set("name", swapped(&tool["name"]));
        }
        Ok::<_, mcp_extend::Error>(reply)
    };
    let upstream = || {
        server().mount(Upstream(|call: &Call| {
            Ok(match call.method() {
                "tools/list" => json!({"tools": [
                    {"name": "strict", "inputSchema": {"required": ["n"]}},
                    {"name": "lax", "inputSchema": {}},
                ]}),
                "tools/call" => json!({"content": []}),
                _ => Value::Null,
            })
        }))
    };
    for (client, server) in [
        (client(), upstream().receiving("swap", swap).extension(Validate::new())),
        (client(), upstream().extension(Validate::new()).receiving("swap", swap)),
        (client().sending("swap", swap).extension(Validate::new()), upstream()),
        (client().extension(Validate::new()).sending("swap", swap), upstream()),
    ] {
        let client = PIPE.connect(client, &server.build().unwrap()).await;
        assert!(call(&client, "strict").await.unwrap().get("isError").is_none());
        assert!(call(&client, "lax").await.unwrap().get("isError").is_some());
    }
}
