//! What makes `inspect` and `call` handy.

use mcp_extend::{Builder, Context, Entry, Payload, Server, model::PromptMessage};
use mcp_extend_testkit as testkit;
use serde_json::{Value, json};

use crate::support::{Ran, command, run, serve};

/// Its tool `echo` gives its arguments back, and `key` a header.
fn mirror() -> Builder<Server> {
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "$defs": {"Point": {"type": "object"}},
        "properties": {
            "zip": {"type": "string"},
            "count": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
            "dry": {"type": "boolean"},
            "sizes": {"type": "array", "items": {"type": "number"}},
            "at": {"$ref": "#/$defs/Point"},
        },
    });
    let echo = Entry::tool("echo", async |arguments: Payload, _| Ok(arguments.to_string()));
    testkit::server().entry(echo.set("inputSchema", schema)).tool(
        "key",
        "",
        async |(), cx: Context| {
            Ok(cx.http().unwrap().headers["x-key"].to_str().unwrap().to_owned())
        },
    )
}

fn text(ran: &Ran) -> String {
    let result: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    result["content"][0]["text"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_tool_is_called_with_values_that_its_schema_types() {
    let url = serve(mirror()).await;
    let call = async |args: &[&str]| run(command(&["call", "--url", &url]).args(args)).await;
    let pairs =
        ["echo", "zip=123", "count=3", "dry=true", "sizes=1.5", "sizes=[2]", "at={\"x\":\"=\"}"];
    let sent: Value = serde_json::from_str(&text(&call(&pairs).await)).unwrap();
    assert_eq!(
        sent,
        json!({"zip": "123", "count": 3, "dry": true, "sizes": [1.5, 2], "at": {"x": "="}})
    );
    assert_eq!(text(&call(&["echo"]).await), "{}");

    for (args, cause) in [
        (&["echo", "count=1.5"][..], "`count` must be of the type integer or null"),
        (&["echo", "zap=1"], "no argument `zap`"),
        (&["echo", "zip=1", "zip=2"], "`zip` is given twice"),
        (&["echo", "zip=1", "dry"], "key=value"),
        (&["ecko", "zip=1"], "no tool \"ecko\""),
    ] {
        let ran = call(args).await;
        assert!(ran.code == 2 && ran.stderr.contains(cause), "{ran:?}");
    }
}

#[tokio::test]
async fn headers_come_from_the_command_line_or_a_hosts_file_and_stay_off_the_shown_wire() {
    let (url, folder) = (serve(mirror()).await, tempfile::tempdir().unwrap());
    let servers = json!({"servers": {
        "web": {"url": url, "headers": {"X-Key": "${KEY}"}},
        "other": {"command": "${NO_SUCH}"},
    }});
    std::fs::write(folder.path().join("mcp.json"), servers.to_string()).unwrap();
    let call = async |args: &[&str]| {
        run(command(&["call"]).args(args).env("KEY", "k3y").current_dir(folder.path())).await
    };
    assert_eq!(text(&call(&["key", "--url", &url, "--header", "X-Key: ${KEY}"]).await), "k3y");
    assert_eq!(text(&call(&["key", "--servers", "mcp.json", "--server", "web"]).await), "k3y");
    assert!(call(&["key", "--servers", "mcp.json"]).await.stderr.contains("with --server"));

    let wire = call(&["echo", "--wire", "--servers", "mcp.json", "--server", "web"]).await.stderr;
    let last: Vec<_> = wire.lines().rev().take(2).map(|line| line.split_at(2)).collect();
    let [("< ", answer), ("> ", request)] = last[..] else { panic!("{wire}") };
    let [answer, request] = [answer, request].map(|it| serde_json::from_str::<Value>(it).unwrap());
    assert!(request["params"]["name"] == "echo" && request["id"] == answer["id"], "{wire}");
    assert!(wire.contains("server/discover") && !wire.contains("k3y"), "{wire}");
}

#[tokio::test]
async fn inspect_lists_prompts_and_resources() {
    let prompt = Entry::prompt("greet", async |(), _| Ok(Vec::<PromptMessage>::new()));
    let template =
        Entry::template("note://{id}", "One note", async |_: Payload, _| Ok(String::new()));
    let server = mirror().entry(prompt.description("Greets")).entry(template);
    let url = serve(server.entry(Entry::text("note://all", "All notes", ""))).await;
    let table = run(&mut command(&["inspect", "--url", &url])).await.stdout;
    let lists = "Prompts\n  greet  Greets\n\nResources\n  note://all  All notes\n\n\
                 Resource templates\n  note://{id}  One note\n";
    assert!(table.ends_with(lists), "{table}");
}
