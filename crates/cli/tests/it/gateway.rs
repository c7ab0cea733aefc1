//! Several upstreams, as the command assembles them.

use std::path::Path;

use axum::Router;
use http::StatusCode;
use mcp_extend::{Entry, Kind, Payload};
use mcp_extend_testkit::serve_router;
use serde_json::{Value, json};

use crate::support::{
    BIN, Proxy, Ran, command, configured, origin, proxy_command, run, serve, soon,
};

fn write_servers(folder: &Path, servers: Value) -> String {
    let path = folder.join("mcp.json");
    std::fs::write(&path, json!({"mcpServers": servers}).to_string()).unwrap();
    path.to_str().unwrap().to_owned()
}

/// A child that writes its environment to `file`, and then serves what is at `url`.
fn child(file: &str, url: &str, env: Value) -> Value {
    let script = format!("env > {file}.$$ && mv {file}.$$ {file}; exec \"$0\" proxy --url {url}");
    json!({"command": "sh", "args": ["-c", script, BIN], "env": env})
}

#[tokio::test]
async fn both_files_give_upstreams_and_no_child_gets_anothers_secret() {
    let url = serve(origin()).await;
    let folder = configured(format!(
        "callers.ann = 'ANN'\nupstream.wait_ms = 60000\n\
         [upstreams.web]\nurl = '{url}'\nbearer_env = 'WEB'\n\
         [upstreams.a.tools]\nsay = {{ name = 'repeat', description = 'Ours' }}\n\
         [[layer]]\nuse = 'access'\ndefault = 'allow'\nrules = [{{ effect = 'deny', tools = ['*_hang'] }}]"
    ));
    let servers = json!({
        "a": child("a.env", &url, json!({"KEY": "${A_KEY}"})),
        "b": child("b.env", &url, json!({})),
        "down": {"command": "/no/such/program"},
    });
    let servers = write_servers(folder.path(), servers);
    let mut proxy = proxy_command(folder.path());
    proxy.envs(["ANN", "WEB", "A_KEY", "UNNAMED"].map(|name| (name, format!("secret-{name}"))));
    let proxy = Proxy::start(&mut proxy, &["--servers", &servers]).await;
    let client = proxy.connect("secret-ANN").await.unwrap();

    let tools = soon(client.definitions(Kind::Tool)).await.unwrap();
    let names: Vec<_> = tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["repeat", "b_say", "web_say"]);
    assert_eq!(tools[0]["description"], "Ours");
    for name in names {
        let result = soon(client.call_tool(&name, json!({"text": "hi"}))).await.unwrap();
        assert_eq!(result.payload()["content"][0]["text"], "hi");
    }
    let secrets = |file| {
        let text = std::fs::read_to_string(folder.path().join(file)).unwrap();
        text.lines().filter(|line| line.contains("secret-")).map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(secrets("a.env"), ["KEY=secret-A_KEY"]);
    assert_eq!(secrets("b.env"), [""; 0]);
}

#[tokio::test]
async fn checks_and_pins_see_the_names_that_callers_see() {
    let url = serve(origin()).await;
    let config = |more: &str| {
        format!(
            "[[layer]]\nuse = 'pins'\n\
             [[layer]]\nuse = 'access'\ndefault = 'deny'\nrules = [{{ effect = 'allow', tools = ['a_say'] }}]\n\
             [upstreams.a]\nurl = '{url}'\n{more}"
        )
    };
    let folder = configured(config(""));
    let path = folder.path().join("proxy.toml");
    let pin = async || run(command(&["pin", "--yes", "--config"]).arg(&path)).await;
    let check = async |more: &str| -> Ran {
        std::fs::write(&path, config(more)).unwrap();
        run(proxy_command(folder.path()).arg("--check")).await
    };

    assert!(check("").await.stderr.contains("\"a_say\" is new or changed"));
    assert!(pin().await.stdout.contains("a_say"));
    assert_eq!(check("").await.code, 0);
    let misspelt = check("tools.sya.name = 'x'").await;
    assert!(misspelt.code == 2 && misspelt.stderr.contains("no tool \"sya\""), "{misspelt:?}");

    // The pins of an upstream that is down must not be taken for removals.
    let down = check("[upstreams.down]\ncommand = '/no/such/program'").await;
    for ran in [down, pin().await] {
        assert!(ran.code == 3 && ran.stderr.contains("error: the upstream `down`"), "{ran:?}");
    }
}

#[tokio::test]
async fn mistakes_name_the_upstream() {
    let cases = [
        ("[upstreams.a]\nargs = ['x']", "proxy.toml:1: the upstream \"a\": give it either"),
        ("[upstreams.a]\ncomand = 'x'", "did you mean `command`?"),
        ("[upstreams.a]\ncommand = 'x'\nenv.K = '${NO_SUCH}'", "`NO_SUCH` is unset"),
        ("[upstreams.host]\ncommand = 'x'", "is also defined in"),
    ];
    for (config, cause) in cases {
        let folder = configured(config);
        let servers = write_servers(folder.path(), json!({"host": {"command": "x"}}));
        let ran = run(proxy_command(folder.path()).args(["--servers", &servers])).await;
        assert!(ran.code == 2 && ran.stderr.contains(cause), "{ran:?}");
    }
}

#[tokio::test]
async fn a_file_that_names_the_proxy_itself_starts_no_endless_chain() {
    let folder = tempfile::tempdir().unwrap();
    let own = json!({"command": BIN, "args": ["proxy", "--servers", "mcp.json"]});
    let servers = write_servers(folder.path(), json!({"own": own}));
    let mut proxy = Proxy::start(&mut command(&["proxy"]), &["--servers", &servers]).await;
    assert!(proxy.next_log("error: ").await.contains("starts the proxy that reads it"));
}

#[tokio::test]
async fn a_broken_entry_of_a_hosts_file_costs_only_itself_but_fails_a_check() {
    let (url, folder) = (serve(origin()).await, tempfile::tempdir().unwrap());
    let mut servers = json!({
        "unset": {"command": "x", "env": {"KEY": "${NO_SUCH}"}},
        "misshapen": {"command": "x", "args": "y"},
        "socket": {"url": "ws://127.0.0.1:1"},
        "文件": {"url": url},
    });
    let file = write_servers(folder.path(), servers.clone());
    assert_eq!(run(&mut command(&["proxy", "--servers", &file])).await.code, 2);

    servers["good"] = json!({"url": url});
    write_servers(folder.path(), servers);
    let proxy = Proxy::start(&mut command(&["proxy"]), &["--servers", &file]).await;
    let tools = soon(proxy.connect("any").await.unwrap().list_tools()).await.unwrap();
    assert!(tools.iter().map(|tool| &*tool.name).eq(["good_say", "good_hang"]), "{tools:?}");

    let served = run(&mut command(&["proxy", "--servers", &file])).await;
    for cause in ["`NO_SUCH` is unset", "must hold a list", "`url` is invalid", "ASCII"] {
        assert!(served.code == 0 && served.stderr.contains(cause), "{served:?}");
    }
    assert_eq!(run(&mut command(&["proxy", "--check", "--servers", &file])).await.code, 2);
    let one = run(&mut command(&["inspect", "--servers", &file, "--server", "good"])).await;
    assert_eq!(one.code, 0, "{one:?}");
}

#[tokio::test]
async fn prefixes_lead_to_their_upstream() {
    let mut config = String::new();
    for name in ["a", "b"] {
        let server = origin()
            .on_named_request("who/is", move |_: Payload, _| async move { Ok(json!({"is": name})) })
            .entry(Entry::template("x://{id}", "x", move |_: Payload, _| async move { Ok(name) }));
        config += &format!("[upstreams.{name}]\nurl = '{}'\n", serve(server).await);
    }
    let folder = configured(config + "method_prefixes = ['who/']\nuri_prefixes = ['x://b']");
    let proxy = Proxy::start(&mut proxy_command(folder.path()), &[]).await;
    let client = proxy.connect("any").await.unwrap();
    assert_eq!(client.call_named::<Payload>("who/is", ()).await.unwrap()["is"], "b");
    assert_eq!(client.read_resource("x://b1").await.unwrap().payload()["contents"][0]["text"], "b");
}

async fn line_with(proxy: &mut Proxy, text: &str) -> String {
    loop {
        let line = proxy.next_log("").await;
        if line.contains(text) {
            return line;
        }
    }
}

#[tokio::test]
async fn an_upstream_without_credentials_waits_for_a_sign_in() {
    let url = serve_router(Router::new().fallback(StatusCode::UNAUTHORIZED)).await;
    let folder = configured(format!("upstreams.tickets.url = '{url}/mcp'"));
    let mut proxy = proxy_command(folder.path());
    let mut proxy = Proxy::start(proxy.env("XDG_STATE_HOME", folder.path()), &[]).await;
    proxy.connect("any").await.unwrap();
    let line = line_with(&mut proxy, "tickets").await;
    assert!(line.contains("run `mcp-extend login`"), "{line}");
}

#[tokio::test]
async fn the_log_names_the_upstream_that_ended() {
    let folder = configured("upstreams.brief.command = 'true'");
    let mut proxy = Proxy::start(&mut proxy_command(folder.path()), &[]).await;
    let line = line_with(&mut proxy, "the upstream has ended").await;
    assert!(line.contains("upstream=\"brief\""), "{line}");
}
