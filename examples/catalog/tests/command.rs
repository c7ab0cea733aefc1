//! The `catalog` command, spoken to in hand-written JSON.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

fn catalog() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_catalog"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    let utf16: Vec<u8> =
        "\u{feff}Invoices from Windows".encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::create_dir(folder.path().join("sub folder")).unwrap();
    let files: [(&str, &[u8]); 7] = [
        ("INVOICES.txt", b"by name"),
        ("sub folder/größe #1.md", "\u{feff}Open Invoices\r\nHauptstraße, ΟΔΟΣΑ".as_bytes()),
        ("wide.txt", &utf16),
        ("other.txt", b"nothing here"),
        ("empty.txt", b""),
        (".env", b"invoices"),
        ("picture.png", b"\x89PNG\0invoices"),
    ];
    for (name, contents) in files {
        fs::write(folder.path().join(name), contents).unwrap();
    }
    folder
}

fn search(query: &str) -> String {
    let meta = r#"{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}"#;
    format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"com.example/search","params":{{"query":"{query}","_meta":{meta}}}}}"#
    )
}

fn names(response: &Value) -> Vec<&str> {
    response["result"]["hits"]
        .as_array()
        .unwrap()
        .iter()
        .map(|hit| hit["name"].as_str().unwrap())
        .collect()
}

/// Standard output and standard error, after these lines.
fn converse(folder: &TempDir, lines: &str) -> (String, String) {
    let mut child = catalog().args(["serve", "--dir"]).arg(folder.path()).spawn().unwrap();
    writeln!(child.stdin.take().unwrap(), "{lines}").unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

const HITS: [&str; 3] = ["INVOICES.txt", "sub folder/größe #1.md", "wide.txt"];

#[test]
fn a_folder_is_searched_over_stdio_and_each_message_is_audited() {
    let selected =
        r#"{"jsonrpc":"2.0","method":"com.example/search-selected","params":{"query":"invoices"}}"#;
    let (stdout, stderr) = converse(&folder(), &format!("{selected}\n{}", search("  InVoices ")));
    let response: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(names(&response), HITS);
    assert_eq!(
        response["result"]["hits"][1]["uri"],
        "catalog:///sub%20folder/gr%C3%B6%C3%9Fe%20%231.md"
    );
    assert_eq!(response["result"]["_meta"]["com.example/source"], "catalog");
    assert_eq!(response["result"]["_meta"]["com.example/query"], "invoices");

    let mut audited: Vec<_> = stderr
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .map(|line| line["method"].as_str().unwrap().to_owned())
        .collect();
    // The request runs beside the notification, so either may be first.
    audited.sort();
    assert_eq!(audited, ["com.example/search", "com.example/search-selected"]);
    assert!(stderr.contains(r#"left out "picture.png": it is not text"#));
}

#[test]
fn letter_case_is_ignored_in_other_scripts() {
    for query in ["HAUPTSTRASSE", "οδος", "GRÖßE"] {
        let response = serde_json::from_str(&converse(&folder(), &search(query)).0).unwrap();
        assert_eq!(names(&response), [HITS[1]], "{query}");
    }
}

#[test]
fn an_empty_folder_has_no_hits_and_a_missing_one_is_named() {
    let response =
        serde_json::from_str(&converse(&TempDir::new().unwrap(), &search("a")).0).unwrap();
    assert!(names(&response).is_empty());
    let output = catalog().args(["serve", "--dir", "no-such-folder"]).output().unwrap();
    assert!(
        !output.status.success()
            && String::from_utf8_lossy(&output.stderr)
                .contains(r#""no-such-folder" is not a folder"#)
    );
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
    }
}

#[tokio::test]
async fn a_folder_is_searched_over_http() {
    let folder = folder();
    let mut server = Running(
        catalog()
            .args(["serve", "--http", "127.0.0.1:0", "--dir"])
            .arg(folder.path())
            .spawn()
            .unwrap(),
    );
    let mut log = BufReader::new(server.0.stderr.as_mut().unwrap()).lines();
    let url =
        log.find_map(|line| line.unwrap().strip_prefix("serving ").map(String::from)).unwrap();

    let request =
        mcp_extend_testkit::http_client().post(url).header("content-type", "application/json");
    let request = request
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "com.example/search");
    let body = request.body(search("invoices")).send().await.unwrap().text().await.unwrap();
    assert_eq!(names(&serde_json::from_str(&body).unwrap()), HITS);
}

#[test]
fn the_tour_shows_each_part() {
    let output = catalog().output().unwrap();
    let (stdout, stderr) =
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(output.status.success() && stderr.contains("com.example/search-selected"));
    let parts = [
        "search#normalize",
        "echo-query",
        "search#label",
        "progress 1 of 3",
        "hit: invoices-2026.txt",
        "A selection",
        "requires the capability `resources`",
    ];
    let places =
        parts.map(|part| stdout.find(part).unwrap_or_else(|| panic!("no {part:?} in:\n{stdout}")));
    assert!(places.is_sorted());
}
