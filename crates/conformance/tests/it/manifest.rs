use std::error::Error;

use mcp_extend_conformance::{Manifest, Seed, Suite, SuiteError};

use crate::{GAP, HEAD, faulty, load};

#[test]
fn a_mistake_is_named() {
    for (text, cause) in [
        (HEAD.replace("contract = 2", "contract = 3"), "knows contracts 1 and 2, not 3"),
        (HEAD.replace("\"stdio\"", ""), "at least one entry"),
        (HEAD.replace("stdio", "websocket"), "unknown variant `websocket`"),
        (HEAD.replace("2025-11-25", "2024-11-05"), "unknown variant `2024-11-05`"),
        (HEAD.replace("transports", "transport"), "unknown field `transport`"),
        (format!("{HEAD}server.command = []"), "at least one entry"),
        (format!("{HEAD}step_seconds = -1"), "a timeout is more than 0"),
        (format!("{HEAD}{GAP}fails = ['sent: custom-error']"), "\"sent\" is not a role"),
        (format!("{HEAD}local.speed = ['true']"), "unknown variant `speed`"),
    ] {
        let error = load(&text).unwrap_err();
        assert!(error.to_string().ends_with("fixture.toml is not a valid manifest"));
        assert!(error.source().unwrap().to_string().contains(cause), "{error:?}");
    }
}

#[test]
fn a_missing_file_is_named() {
    let error = Manifest::load("nowhere/fixture.toml").unwrap_err();
    assert_eq!(error.to_string(), "cannot read the manifest nowhere/fixture.toml");
}

#[test]
fn a_file_saved_on_windows_is_read() {
    let text = format!("\u{feff}{HEAD}step_seconds = 3\n").replace('\n', "\r\n");
    assert_eq!(load(&text).unwrap().step_timeout.as_secs(), 3);
}

#[tokio::test]
async fn an_unknown_check_is_refused() {
    let error =
        Suite::new(faulty("none"), Seed(1)).only(["sep-3371-nothing"]).run().await.unwrap_err();
    assert!(matches!(error, SuiteError::UnknownCheck(id) if id == "sep-3371-nothing"));
}
