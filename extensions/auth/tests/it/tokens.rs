//! Each kind of bad token is refused with its reason, and each good one is let in.

use std::time::Duration;

use aws_lc_rs::{encoding::AsDer, rsa, signature::Ed25519KeyPair};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use jsonwebtoken::{Algorithm, EncodingKey};
use serde_json::json;

use crate::{
    issuer::{Issuer, Key, RESOURCE, changed, encode, now},
    support::Guarded,
};

/// A test for each token, which the expression makes from the issuer.
macro_rules! refused {
    ($($name:ident: |$issuer:pat_param| $token:expr => $reason:literal,)*) => {$(
        #[tokio::test]
        async fn $name() {
            let issuer = Issuer::start().await;
            let server = Guarded::start(issuer.auth()).await;
            assert_eq!(server.status(&issuer.token(json!({}))).await, 200);
            let make: fn(&Issuer) -> String = |$issuer| $token;
            server.assert_refuses(&make(&issuer), $reason).await;
        }
    )*};
}

fn with_header(issuer: &Issuer, header: serde_json::Value) -> String {
    issuer.key.sign_with(header, &issuer.claims(json!({})))
}

fn with_other_claims(issuer: &Issuer) -> String {
    let token = issuer.token(json!({}));
    let parts: Vec<_> = token.split('.').collect();
    [parts[0], &encode(&issuer.claims(json!({"sub": "root"}))), parts[2]].join(".")
}

fn without_signature(token: &str) -> String {
    token[..=token.rfind('.').unwrap()].to_owned()
}

/// Signs with HMAC, with the public key as the secret.
fn with_shared_secret(issuer: &Issuer) -> String {
    let private = EncodingKey::from_secret(issuer.key.jwk().to_string().as_bytes()).unwrap();
    Key { id: "first", algorithm: Algorithm::HS256, private }.sign(&issuer.claims(json!({})))
}

fn with_own_key(issuer: &Issuer) -> String {
    let key = Key::new("first");
    key.sign_with(json!({"jwk": key.jwk()}), &issuer.claims(json!({})))
}

refused! {
    opaque: |_| "c29tZXRoaW5nIG9wYXF1ZQ".into() => "not a JWT",
    with_a_space: |it| it.token(json!({})) + " x" => "malformed",
    with_five_parts: |it| it.token(json!({})) + ".AA.AA" => "not a JWT",
    too_long: |it| it.token(json!({"name": "x".repeat(13_000)})) => "longer than 16 KiB",
    claims_that_are_no_object: |it| it.key.sign(&json!([1])) => "no issuer",
    algorithm_none: |it| without_signature(&with_header(it, json!({"alg": "none"}))) => "not a JWT",
    shared_secret: |it| with_shared_secret(it) => "not a JWT",
    algorithm_of_another_family: |it| with_header(it, json!({"alg": "RS256"})) => "not signed by",
    no_signature: |it| without_signature(&it.token(json!({}))) => "not signed by",
    changed_claims: |it| with_other_claims(it) => "not signed by",
    forged: |it| Key::new("first").sign(&it.claims(json!({}))) => "not signed by",
    unknown_key: |it| Key::new("other").sign(&it.claims(json!({}))) => "not signed by",
    key_in_its_own_header: |it| with_own_key(it) => "not signed by",
    critical_extension: |it| with_header(it, json!({"crit": ["x"], "x": true})) => "JWT extension",
    logout_token: |it| with_header(it, json!({"typ": "logout+jwt"})) => "not an access token",
    id_token: |it| it.token(json!({"at_hash": "x"})) => "not an access token",
    id_token_by_its_use: |it| it.token(json!({"token_use": "id"})) => "not an access token",
    refresh_token: |it| it.token(json!({"typ": "Refresh"})) => "not an access token",
    bound_to_a_key: |it| it.token(json!({"cnf": {"jkt": "x"}})) => "bound to a key",
    no_issuer: |it| it.token(json!({"iss": null})) => "no issuer",
    other_issuer: |it| it.token(json!({"iss": format!("{}/", it.url)})) => "another issuer",
    list_of_issuers: |it| it.token(json!({"iss": [it.url]})) => "another issuer",
    no_audience: |it| it.token(json!({"aud": null})) => "audience",
    empty_audience: |it| it.token(json!({"aud": []})) => "audience",
    other_audience: |it| it.token(json!({"aud": ["https://other.example.com/mcp"]})) => "audience",
    audience_above_ours: |it| it.token(json!({"aud": "https://mcp.example.com"})) => "audience",
    audience_beside_ours: |it| it.token(json!({"aud": format!("{RESOURCE}2")})) => "audience",
    no_expiry: |it| it.token(json!({"exp": null})) => "no expiry",
    expired: |it| it.token(json!({"exp": now() - 1})) => "expired",
    expiry_as_text: |it| it.token(json!({"exp": "never"})) => "malformed",
    expiry_beyond_all_clocks: |it| it.token(json!({"exp": 1e300})) => "malformed",
    not_valid_yet: |it| it.token(json!({"nbf": now() + 3000})) => "not valid yet",
    no_subject: |it| it.token(json!({"sub": null})) => "no subject",
    empty_subject: |it| it.token(json!({"sub": "", "client_id": "app"})) => "no subject",
}

#[tokio::test]
async fn harmless_differences_are_accepted() {
    let issuer = Issuer::start().await;
    let server = Guarded::start(issuer.auth().audience("api://notes")).await;
    for changes in [
        json!({"aud": ["account", RESOURCE]}),
        json!({"aud": "HTTPS://MCP.example.com/mcp/"}),
        json!({"aud": "api://notes"}),
        json!({"nbf": now() + 30}),
        json!({"exp": now() as f64 + 3600.5}),
        json!({"typ": "Bearer", "token_use": "access"}),
    ] {
        assert_eq!(server.status(&issuer.token(changes.clone())).await, 200, "{changes}");
    }
    for header in [
        json!({"typ": null}),
        json!({"typ": "at+jwt"}),
        json!({"typ": "application/AT+JWT"}),
        json!({"kid": null}),
        json!({"ver": 2}),
    ] {
        assert_eq!(server.status(&with_header(&issuer, header.clone())).await, 200, "{header}");
    }
}

#[tokio::test]
async fn a_key_checks_only_what_it_is_published_for() {
    let der = rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap().as_der().unwrap();
    let body = STANDARD.encode(der.as_ref());
    let pem = format!("-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n");
    let private = EncodingKey::from_rsa_pem(pem.as_bytes()).unwrap();
    let rsa = |id, algorithm| Key { id, algorithm, private: private.clone() };
    let der = Ed25519KeyPair::generate().unwrap().to_pkcs8v1().unwrap();
    let private = EncodingKey::from_ed_der(der.as_ref());
    let edwards = Key { id: "edwards", algorithm: Algorithm::EdDSA, private };

    let modulus = URL_SAFE_NO_PAD.decode(rsa("", Algorithm::RS256).jwk()["n"].as_str().unwrap());
    let as_in_java = STANDARD.encode([&[0][..], &modulus.unwrap()].concat());

    let issuer = Issuer::start().await;
    issuer.publish([
        changed(rsa("sloppy", Algorithm::RS256).jwk(), json!({"n": as_in_java})),
        json!({"kty": "from the future"}),
        json!("not a key"),
        edwards.jwk(),
        rsa("declared", Algorithm::RS256).jwk(),
        changed(rsa("open", Algorithm::RS256).jwk(), json!({"alg": null})),
        changed(rsa("encrypts", Algorithm::RS256).jwk(), json!({"use": "enc"})),
        changed(rsa("wraps", Algorithm::RS256).jwk(), json!({"key_ops": ["wrapKey"]})),
    ]);
    let server = Guarded::start(issuer.auth()).await;
    for (key, status) in [
        (edwards, 200),
        (rsa("sloppy", Algorithm::RS256), 200),
        (rsa("declared", Algorithm::RS256), 200),
        (rsa("open", Algorithm::PS512), 200),
        (rsa("declared", Algorithm::PS256), 401),
        (rsa("encrypts", Algorithm::RS256), 401),
        (rsa("wraps", Algorithm::RS256), 401),
    ] {
        let token = key.sign(&issuer.claims(json!({})));
        assert_eq!(server.status(&token).await, status, "{} {:?}", key.id, key.algorithm);
    }
}

#[tokio::test]
async fn a_token_seen_before_ends_at_its_expiry() {
    let issuer = Issuer::start().await;
    let server = Guarded::start(issuer.auth()).await;
    // The expiry is by the wall clock, so a slow machine gets a longer one.
    for lifetime in [1, 4, 16, 64] {
        let token = issuer.token(json!({"exp": now() + lifetime}));
        if server.status(&token).await == 200 {
            tokio::time::sleep(Duration::from_secs(lifetime)).await;
            return server.assert_refuses(&token, "expired").await;
        }
    }
    panic!("no token was accepted");
}
