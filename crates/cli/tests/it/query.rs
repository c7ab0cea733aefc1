//! `inspect`, `call` and `completions`.

use mcp_extend::{Error, Payload};
use serde_json::{Value, json};

use crate::support::{command, origin, run, serve};

const HOSTILE: &str = "\u{1b}]0;title\u{7}\u{9b}2J\u{202e}\rx";

fn lines(output: &str) -> Vec<Value> {
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn inspect_shows_versions_extensions_and_tools() {
    let url = serve(origin().extension_with("com.example/x", |setup| {
        setup.advertise(json!({"depth": 2}));
        Ok(())
    }))
    .await;
    let table = run(&mut command(&["inspect", "--url", &url])).await.stdout;
    for row in ["protocol  2026-07-28", r#"com.example/x  {"depth":2}"#, "say   Repeats its text\n"]
    {
        assert!(table.contains(row), "{table}");
    }
    let ran =
        run(&mut command(&["inspect", "--json", "--protocol", "2025-06-18", "--url", &url])).await;
    let report = &lines(&ran.stdout)[0];
    assert_eq!(report["protocolVersion"], "2025-06-18");
    assert_eq!(report["extensions"], json!({"com.example/x": {"depth": 2}}));
    assert_eq!(report["tools"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn call_prints_messages_and_then_the_result_in_both_eras() {
    let url = serve(origin()).await;
    for version in ["2026-07-28", "2025-11-25"] {
        let params = r#"{"name": "say", "arguments": {"text": "hi"}}"#;
        let args = ["call", "tools/call", params, "--log-level", "info", "--protocol", version];
        let ran = run(command(&args).args(["--url", &url])).await;
        let [progress, log, result] = &lines(&ran.stdout)[..] else { panic!("{ran:?}") };
        assert_eq!(progress["method"], "notifications/progress");
        assert_eq!(log["params"]["data"], "saying");
        assert_eq!((ran.code, &result["content"][0]["text"]), (0, &json!("hi")));
    }
}

#[tokio::test]
async fn the_exit_code_tells_who_failed() {
    let url = serve(origin()).await;
    let cases: [(&[&str], _, _); 9] = [
        (&["call", "com.example/absent", "--url", &url], 1, "Method not found"),
        (&["call", "tools/list", "[]", "--url", &url], 2, "PARAMS must be a JSON object"),
        (&["inspect"], 2, "`--url URL` or `-- COMMAND...`"),
        (&["inspect", "--url", "localhost"], 2, "the URL is invalid"),
        (&["inspect", "--", "/no/such/server"], 3, "could not start"),
        (
            &["call", "tools/call", r#"{"name":"hang"}"#, "--timeout", "0", "--url", &url],
            3,
            "no result in time",
        ),
        (&["inspect", "--url", url.trim_end_matches("mcp")], 3, "usually /mcp"),
        (
            &["inspect", "--", "echo", "Starting up"],
            3,
            r#"invalid JSON at byte 0 of "Starting up""#,
        ),
        (&["proxy", "--http", "8000", "--url", &url], 2, "such as 127.0.0.1:8000"),
    ];
    for (args, code, cause) in cases {
        let ran = run(&mut command(args)).await;
        assert!(ran.code == code && ran.stderr.contains(cause), "{args:?}: {ran:?}");
    }
}

#[tokio::test]
async fn a_servers_text_cannot_steer_the_terminal() {
    let server = origin()
        .tool("odd", HOSTILE, |(), _| async { Ok(HOSTILE.to_owned()) })
        .on_named_request("com.example/fail", |(), _| async {
            Err::<Payload, _>(Error::new(1, HOSTILE))
        });
    let url = serve(server).await;
    let echo = ["inspect", "--", "sh", "-c", r#"echo "$0" >&2"#, HOSTILE];
    let call = ["call", "tools/call", r#"{"name": "odd"}"#, "--url", &url];
    let fail = ["call", "com.example/fail", "--url", &url];
    for args in [&["inspect", "--url", &url][..], &call, &fail, &echo] {
        let ran = run(&mut command(args)).await;
        let all = ran.stdout + &ran.stderr;
        assert!(all.contains(r"\u001b]0;title\u0007\u009b2J\u202e"), "{all:?}");
        assert!(!all.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}', '\r']), "{all:?}");
    }
    let printed = run(&mut command(&call)).await.stdout;
    assert_eq!(lines(&printed)[0]["content"][0]["text"], HOSTILE);
}

#[tokio::test]
async fn completions_know_the_subcommands_options() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(&mut command(&["completions", shell])).await.stdout.contains("bearer-env"));
    }
}
