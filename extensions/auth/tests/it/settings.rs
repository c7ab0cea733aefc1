//! Mistakes that `build()` reports. These servers never start, so they fetch nothing.

use mcp_extend::Payload;
use mcp_extend_auth::Auth;

use crate::{issuer::RESOURCE, support::server};

const ISSUER: &str = "https://auth.example.com";

#[test]
fn wrong_settings_are_build_errors() {
    let good = || Auth::new(ISSUER, RESOURCE);
    for (auth, text) in [
        (Auth::new("auth.example.com", RESOURCE), "the issuer is not a URL"),
        (Auth::new("http://auth.example.com", RESOURCE), "must use https"),
        (Auth::new("http://localhost.example.com", RESOURCE), "must use https"),
        (Auth::new("https://a:hush@auth.example.com", RESOURCE), "a password"),
        (Auth::new(format!("{ISSUER}\n"), RESOURCE), "a space"),
        (Auth::new(ISSUER, "http://mcp.example.com/mcp"), "must use https"),
        (Auth::new(ISSUER, "https://mcp.example.com#mcp"), "a fragment"),
        (good().require_scope("read write"), "is not a scope"),
        (good().imply_scope("admin", ""), "is not a scope"),
        (good().suggest_scope("offline_access"), "for clients to ask for"),
        (good().audience(""), "an audience is empty"),
        (good().introspect("a", "hush").verifier(|_| async { Ok(Payload::null()) }), "leave out"),
    ] {
        let error = server(auth).build().unwrap_err().to_string();
        assert!(error.contains(text) && !error.contains("hush"), "{error}");
    }
}

#[test]
fn the_configuration_shows_it_and_no_secret() {
    let auth = Auth::new(ISSUER, RESOURCE).introspect("notes", "hush");
    assert!(!format!("{auth:?}").contains("hush"));
    let table = server(auth).build().unwrap().config().to_string();
    assert!(table.contains("GET /.well-known/oauth-protected-resource/mcp"), "{table}");
    assert!(table.contains(mcp_extend_auth::ID), "{table}");
}
