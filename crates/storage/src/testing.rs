//! For the tests of code that runs on PostgreSQL.

use std::sync::Arc;

use sqlx::AssertSqlSafe;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::watch,
};

use crate::{postgres::Cluster, storage::Storage};

/// The URL of a new, empty database on the throwaway server that `TEST_POSTGRES_URL` names.
///
/// # Panics
///
/// If there is no such server, so that a test fails and is not skipped.
pub async fn postgres_url() -> String {
    let url = std::env::var("TEST_POSTGRES_URL").expect("TEST_POSTGRES_URL names a PostgreSQL");
    let cluster: Cluster = url.parse().expect("TEST_POSTGRES_URL is a URL");
    let mut connection = cluster.connect().await.expect("PostgreSQL is running");
    let name = format!("test_{:016x}", rand::random::<u64>());
    let create = sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")));
    create.execute(&mut connection).await.expect("the user may create a database");
    let separator = if url.contains('?') { '&' } else { '?' };
    format!("{url}{separator}dbname={name}")
}

/// As [`postgres_url`], for a database that holds what the SQL in `dump` makes.
///
/// # Panics
///
/// If a statement fails.
pub async fn postgres_url_with(dump: &'static str) -> String {
    let url = postgres_url().await;
    let storage = Storage::postgres(&url).expect("it is a URL");
    sqlx::raw_sql(dump).execute(storage.pool()).await.expect("the dump loads");
    url
}

/// A way to a database that can fall silent, as in a failover or when a machine loses power. The
/// connections that were open then carry nothing more and are never closed. New ones work.
#[derive(Debug)]
pub struct Link {
    url: String,
    state: Arc<watch::Sender<State>>,
}

#[derive(Debug, Default)]
struct State {
    /// How often the link has fallen silent.
    outages: usize,
    trigger: Option<&'static str>,
}

impl Link {
    /// A link to a database of [`postgres_url`]. It lasts as long as the runtime.
    ///
    /// # Panics
    ///
    /// If no loopback port is free, or `url` is not a URL.
    pub async fn to(url: &str) -> Self {
        let server = url.parse::<Cluster>().expect("it is a URL").first_address();
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port is free");
        let port = listener.local_addr().expect("it is bound").port();
        let state = Arc::new(watch::Sender::new(State::default()));
        let url = format!("{url}&host=127.0.0.1&port={port}&sslmode=disable");
        let link = Self { url, state: Arc::clone(&state) };
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let Ok(far) = TcpStream::connect(&server).await else { continue };
                let _ = (near.set_nodelay(true), far.set_nodelay(true));
                let (near, far) = (near.into_split(), far.into_split());
                let outages = state.borrow().outages;
                tokio::spawn(carry(near.0, far.1, Arc::clone(&state), outages));
                tokio::spawn(carry(far.0, near.1, Arc::clone(&state), outages));
            }
        });
        link
    }

    /// The database's URL through this link.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Falls silent now.
    pub fn cut(&self) {
        self.state.send_modify(|state| state.outages += 1);
    }

    /// Falls silent just before `text` would pass in either direction. The future ends when it has.
    pub fn cut_before(&self, text: &'static str) -> impl Future<Output = ()> + use<> {
        self.state.send_modify(|state| state.trigger = Some(text));
        let mut state = self.state.subscribe();
        async move { drop(state.wait_for(|state| state.trigger.is_none()).await) }
    }
}

async fn carry(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    state: Arc<watch::Sender<State>>,
    outages: usize,
) {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let count = from.read(&mut buffer).await.unwrap_or(0);
        let bytes = &buffer[..count];
        state.send_if_modified(|state| {
            let is_here =
                |text: &mut &str| bytes.windows(text.len()).any(|it| it == text.as_bytes());
            let is_triggered = state.trigger.take_if(is_here).is_some();
            state.outages += usize::from(is_triggered);
            is_triggered
        });
        if state.borrow().outages != outages {
            return std::future::pending().await;
        }
        if count == 0 || to.write_all(bytes).await.is_err() {
            return;
        }
    }
}
