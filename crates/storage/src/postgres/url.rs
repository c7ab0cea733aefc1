//! Reads a connection URL and the environment into libpq's parameters.
//!
//! No error repeats a value, since a stray character can put a password anywhere.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

pub(super) type Parameters = BTreeMap<String, String>;

/// The variables that libpq reads for what the URL leaves out. Those that we cannot honour are here
/// too, so that they are refused. sqlx reads `PGOPTIONS` and the password file itself.
const VARIABLES: [(&str, &str); 25] = [
    ("PGAPPNAME", "application_name"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGDATABASE", "dbname"),
    ("PGGSSENCMODE", "gssencmode"),
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGLOADBALANCEHOSTS", "load_balance_hosts"),
    ("PGPASSWORD", "password"),
    ("PGPORT", "port"),
    ("PGREQUIREAUTH", "require_auth"),
    ("PGREQUIREPEER", "requirepeer"),
    ("PGREQUIRESSL", "requiressl"),
    ("PGSERVICE", "service"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLCERTMODE", "sslcertmode"),
    ("PGSSLCRL", "sslcrl"),
    ("PGSSLCRLDIR", "sslcrldir"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGUSER", "user"),
];

/// Reads `postgres://[user[:password]@][host[:port],…][/name][?key=value&…]`. Unlike in a web URL,
/// there may be several hosts, and `+` and `#` stand for themselves.
pub(super) fn parameters(url: &str) -> Result<Parameters, String> {
    let Some(("postgres" | "postgresql", mut rest)) = url.split_once("://") else {
        return Err("the URL must begin with `postgres://`".into());
    };
    let mut parts = Vec::new();
    if let Some((credentials, after)) = rest.split_once('@').filter(|(it, _)| !it.contains('/')) {
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        parts.extend([("user", user), ("password", password)]);
        rest = after;
    }
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    if address.contains('@') {
        return Err("write `@` as `%40` and `/` as `%2F` in a user, password or database".into());
    }
    let (servers, name) = address.split_once('/').unwrap_or((address, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    parts.extend([("host", &*hosts), ("port", &*ports), ("dbname", name)]);
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=').ok_or("a parameter of the URL has no `=`")? {
            ("ssl", "true") => parts.push(("sslmode", "require")),
            pair => parts.push(pair),
        }
    }

    let environment = VARIABLES.iter().filter_map(|(variable, key)| {
        Some(((*key).to_owned(), std::env::var(variable).ok().filter(|it| !it.is_empty())?))
    });
    let mut parameters: Parameters = environment.collect();
    for (key, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
        parameters.insert(decode(key)?, decode(value)?);
    }
    Ok(parameters)
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|it| it.split_once(']')) {
        Some((ipv6, port)) => (ipv6, port.strip_prefix(':').unwrap_or(port)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn decode(text: &str) -> Result<String, String> {
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if text.split('%').skip(1).all(is_escape) && !decoded.contains('\0') => {
            Ok(decoded.into_owned())
        }
        _ => Err("the URL has a bad `%` escape; write `%` itself as `%25`".into()),
    }
}
