//! A host's file of servers. Cargo sets `CARGO_PKG_NAME` for a test, which stands for a secret here.

use std::{collections::BTreeMap, process::Command};

use mcp_extend_gateway::servers::{self, Definition, Location};
use tempfile::TempDir;

fn read(bytes: impl AsRef<[u8]>) -> (TempDir, Result<Vec<(String, Definition)>, String>) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join(".vscode")).unwrap();
    let path = folder.path().join(".vscode/mcp.json");
    std::fs::write(&path, bytes).unwrap();
    (folder, servers::read(path).map_err(|error| error.to_string()))
}

fn command(definition: &Definition) -> Command {
    let Location::Program(program) = definition.resolve().unwrap() else { panic!("a program") };
    program.command()
}

fn environment(command: &Command) -> BTreeMap<&str, &str> {
    command.get_envs().filter_map(|(name, it)| Some((name.to_str()?, it?.to_str()?))).collect()
}

#[test]
fn the_forms_of_all_hosts_read_alike() {
    let servers = r#"{"zeta": {"type": "stdio", "command": "npx", "args": ["-y", 8080],},
        "off": {"command": "x", "disabled": true}, /* gone */ "älpha": {"serverUrl": "http://127.0.0.1/mcp"}}"#;
    let plain = format!("{{\"theme\": 1, \"mcpServers\": {servers}}}");
    let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [Vec<u8>; 4] = [
        format!("\u{feff}// Mine\r\n{{\"inputs\": [], \"servers\": {servers},}}").into(),
        format!("{{\"mcp\": {{\"servers\": {servers}}}}}").into(),
        plain.into(),
        utf16,
    ];
    for file in files {
        let servers = read(file).1.unwrap();
        assert!(servers.iter().map(|(name, _)| name).eq(["zeta", "älpha"]));
        assert_eq!(servers[0].1.args, ["-y", "8080"]);
        assert_eq!(servers[1].1.url.as_deref(), Some("http://127.0.0.1/mcp"));
    }
}

#[test]
fn a_program_gets_its_own_variables_and_no_others() {
    let (folder, servers) = read(
        r#"{"servers": {
            "a": {"command": "./run", "cwd": "sub", "envFile": "${workspaceFolder}/.env",
                  "args": ["${workspaceFolder}", "${KEY}", "${1}", "${NO_SUCH_VARIABLE:-else}"],
                  "env": {"KEY": "<${env:CARGO_PKG_NAME}>", "ASKED": "${input:cargo-pkg-name}"}},
            "b": {"command": "other"}}}"#,
    );
    std::fs::write(folder.path().join(".env"), "\u{feff}FILED=1\r\nKEY=lost\r\n").unwrap();
    let servers = servers.unwrap();
    let (a, b) = (command(&servers[0].1), command(&servers[1].1));

    assert_eq!(a.get_program(), folder.path().join("sub").join("./run"));
    assert!(a.get_args().eq([folder.path().to_str().unwrap(), "${KEY}", "${1}", "else"]));
    let own = environment(&a);
    assert_eq!((own["KEY"], own["FILED"]), ("<mcp-extend-gateway>", "1"));
    assert_eq!(own["ASKED"], "mcp-extend-gateway");
    let other = environment(&b);
    assert!(other.contains_key("PATH"));
    assert!(!other.contains_key("KEY") && !other.contains_key("CARGO_PKG_NAME"));
}

#[test]
fn a_mistake_is_named_and_no_value_is_quoted() {
    let cases = [
        ("{\"mcpServers\": {\"a\": {},\n\"a\": {}}}", "mcp.json:2: two servers are named \"a\""),
        ("{\"mcpServers\": {\"a\": {\"cwd\": \"C:\\s3cret\"}}}", "not JSON"),
        ("{\"mcpservers\": {}}", "no enabled server"),
        ("", "no enabled server"),
    ];
    for (file, cause) in cases {
        let error = read(file).1.unwrap_err();
        assert!(error.contains(cause) && !error.contains("s3cret"), "{error}");
    }
    let entries = [
        (r#"{"command": "x", "env": "s3cret"}"#, "line 1: \"env\" must hold"),
        (r#""s3cret""#, "must hold an object"),
        (r#"{"url": "s3cret"}"#, "`url` is invalid"),
        (r#"{"url": "http://a/", "headers": {"K": "s3cret\n1"}}"#, "header `k`"),
        (r#"{"url": "http://a/${NO_SUCH_VARIABLE}"}"#, "`NO_SUCH_VARIABLE` is unset"),
        (r#"{"args": ["s3cret"]}"#, "either a `command` or a `url`"),
    ];
    for (entry, cause) in entries {
        let servers = read(format!("{{\"servers\": {{\"a\": {entry}}}}}")).1.unwrap();
        let error = servers[0].1.resolve().unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("s3cret"), "{error}");
    }
}
