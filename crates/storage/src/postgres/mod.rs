//! Connecting to PostgreSQL as libpq would.

mod tls;
mod url;

use std::{
    fmt, io,
    net::IpAddr,
    str::FromStr,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::{ConnectOptions, Row};
use sqlx_postgres::{PgConnectOptions, PgConnection, PgSslMode};

use self::{tls::Tls, url::Parameters};
use crate::within;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_PORT: u16 = 5432;

/// The parameters that sqlx reads as libpq does.
const PASSED_ON: [&str; 5] = ["application_name", "dbname", "options", "password", "user"];

/// The servers that a URL names. One of them takes writes.
pub(crate) struct Cluster {
    servers: Vec<Server>,
    /// The server that worked last, which is tried first.
    current: AtomicUsize,
    /// Those of [`PASSED_ON`].
    parameters: Parameters,
    tls: Tls,
    connect_timeout: Duration,
}

struct Server {
    /// A name, an address or the folder of a socket. If it is empty, sqlx looks for a local server.
    host: String,
    address: Option<IpAddr>,
    port: u16,
}

impl Cluster {
    /// Connects to a server that takes writes. The error is that of the last one tried.
    pub(crate) async fn connect(&self) -> sqlx::Result<PgConnection> {
        let first = self.current.load(Ordering::Relaxed);
        let mut index = first;
        loop {
            let outcome = within(self.connect_timeout, self.connect_to(&self.servers[index])).await;
            if outcome.is_ok() {
                self.current.store(index, Ordering::Relaxed);
            }
            index = (index + 1) % self.servers.len();
            if outcome.is_ok() || index == first {
                return outcome;
            }
        }
    }

    pub(crate) fn first_address(&self) -> (String, u16) {
        (self.servers[0].host.clone(), self.servers[0].port)
    }

    async fn connect_to(&self, server: &Server) -> sqlx::Result<PgConnection> {
        let options = self.options(server)?;
        let options = if options.get_host().starts_with('/') || options.get_socket().is_some() {
            options.ssl_mode(PgSslMode::Disable)
        } else {
            let address = server.address.map_or(options.get_host().to_owned(), |it| it.to_string());
            self.tls.apply(options, &address).await?
        };
        let mut connection = options.connect().await?;
        let row = sqlx::raw_sql("SHOW transaction_read_only").fetch_all(&mut connection).await?;
        if row.iter().any(|row| row.try_get(0).is_ok_and(|is_read_only: &str| is_read_only == "on"))
        {
            return Err(io::Error::other("the server is read-only").into());
        }
        Ok(connection)
    }

    /// They are made anew for each connection, so that a changed password file or certificate is seen.
    fn options(&self, server: &Server) -> sqlx::Result<PgConnectOptions> {
        let encode = |value: &str| utf8_percent_encode(value, NON_ALPHANUMERIC).to_string();
        let mut url = format!("postgres://?port={}", server.port);
        if !server.host.is_empty() {
            url += &format!("&host={}", encode(&server.host));
        }
        if let Some(address) = server.address {
            url += &format!("&hostaddr={address}");
        }
        for (key, value) in &self.parameters {
            url += &format!("&{key}={}", encode(value));
        }
        // A pooler refuses `extra_float_digits`, and may run a cached statement on a connection
        // where it was never prepared.
        Ok(PgConnectOptions::from_str(&url)?.extra_float_digits(None).statement_cache_capacity(0))
    }
}

impl FromStr for Cluster {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        let mut parameters = url::parameters(url)?;
        let servers = take_servers(&mut parameters)?;
        let tls = Tls::take(&mut parameters)?;
        let connect_timeout = match parameters.remove("connect_timeout").map(|it| it.parse::<i32>())
        {
            None => CONNECT_TIMEOUT,
            Some(Ok(..=0)) => Duration::MAX,
            Some(Ok(seconds)) => Duration::from_secs(seconds.unsigned_abs().into()),
            Some(Err(_)) => return Err("`connect_timeout` must be a number of seconds".into()),
        };
        if let Some(name) = parameters.remove("fallback_application_name") {
            parameters.entry("application_name".into()).or_insert(name);
        }
        parameters.retain(|key, value| !holds_anyway(key, value));
        if let Some(key) = parameters.keys().find(|key| !PASSED_ON.contains(&key.as_str())) {
            return Err(format!(
                "the parameter {key:?}, from the URL or a `PG*` variable, is unknown or cannot be honoured"
            ));
        }
        Ok(Self { servers, current: AtomicUsize::new(0), parameters, tls, connect_timeout })
    }
}

/// Whether a parameter asks for no more than every connection of ours gives.
fn holds_anyway(key: &str, value: &str) -> bool {
    match key {
        "channel_binding" | "gssencmode" => matches!(value, "disable" | "prefer"),
        "client_encoding" => matches!(&*value.to_lowercase(), "auto" | "utf8" | "utf-8"),
        "load_balance_hosts" => value == "disable",
        "ssl_min_protocol_version" => matches!(value, "TLSv1" | "TLSv1.1" | "TLSv1.2"),
        "sslcertmode" => value == "allow",
        "sslcompression" | "statement-cache-capacity" => value == "0",
        "sslnegotiation" => value == "postgres",
        "sslsni" => value == "1",
        "target_session_attrs" => matches!(value, "any" | "primary" | "read-write"),
        // They are there to find a dead link, which our own timeouts do.
        "keepalives"
        | "keepalives_count"
        | "keepalives_idle"
        | "keepalives_interval"
        | "tcp_user_timeout" => value.parse::<u32>().is_ok(),
        _ => false,
    }
}

fn take_servers(parameters: &mut Parameters) -> Result<Vec<Server>, String> {
    let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|key| {
        let list = parameters.remove(key);
        list.iter().flat_map(|list| list.split(',')).map(String::from).collect::<Vec<_>>()
    });
    let count = hosts.len().max(addresses.len()).max(1);
    let is_even = |list: &[String]| list.is_empty() || list.len() == count;
    if !(is_even(&hosts) && is_even(&addresses) && (is_even(&ports) || ports.len() == 1)) {
        return Err("`host`, `hostaddr` and `port` must list the same number of servers".into());
    }
    let server = |index: usize| {
        let address = addresses.get(index).filter(|it| !it.is_empty());
        let host = hosts.get(index).filter(|it| !it.is_empty()).or(address);
        let port = ports.get(index).or(ports.first()).filter(|it| !it.is_empty());
        Ok(Server {
            host: host.cloned().unwrap_or_default(),
            address: address
                .map(|it| it.parse())
                .transpose()
                .or(Err("`hostaddr` must be an IP address"))?,
            port: port
                .map_or(Ok(DEFAULT_PORT), |it| it.parse())
                .or(Err("a port must be a number"))?,
        })
    };
    (0..count).map(server).collect()
}

/// The servers and the database, without credentials.
impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers =
            self.servers.iter().map(|Server { host, port, .. }| match host.contains(':') {
                true => format!("[{host}]:{port}"),
                false => format!("{host}:{port}"),
            });
        let name = self.parameters.get("dbname").map_or("", String::as_str);
        write!(f, "postgres://{}/{name}", servers.collect::<Vec<_>>().join(","))
    }
}
