//! One connection to the upstream, kept alive, and the calls that go over it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use http::HeaderMap;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{Eras, UpstreamBuilder, eras::remove_meta, inbox::Inbox};
use crate::{
    base::{Cancellation, Error, ErrorKind, Payload, Reason, key, lock},
    call::{Call, Context, Next, Outgoing, Reply},
    client::Client,
    protocol::{
        Message, Revision, core,
        method::{Initialize, SetLevel, Unsubscribe},
    },
    setup::Builder,
};

#[derive(Clone)]
enum State {
    /// Calls wait.
    Starting,
    Up(Client),
    /// The last attempt to start failed, and so do calls until one succeeds.
    Down(Error),
}

pub(super) struct Link {
    pub(super) eras: Arc<Eras>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) stop: Cancellation,
    state: watch::Sender<State>,
    /// A session's subscriptions by URI, and its log level, which a restarted upstream is told again.
    settings: Mutex<BTreeMap<Option<String>, Message>>,
}

impl Link {
    pub(super) fn new(eras: Arc<Eras>, inbox: Inbox, stop: Cancellation) -> Self {
        let state = watch::Sender::new(State::Starting);
        Self { eras, inbox: Arc::new(inbox), stop, state, settings: Mutex::default() }
    }

    pub(super) fn is_private(&self) -> bool {
        self.inbox.is_private
    }

    pub(super) async fn client(&self) -> Result<Client, Error> {
        if let State::Up(client) = &*self.state.borrow() {
            return Ok(client.clone());
        }
        let mut states = self.state.subscribe();
        loop {
            match &*states.borrow_and_update() {
                State::Starting => {}
                State::Up(client) => return Ok(client.clone()),
                State::Down(error) => return Err(error.clone()),
            }
            let _ = Box::pin(states.changed()).await;
        }
    }

    /// Waits until the upstream is up, however many attempts that takes.
    pub(super) async fn recovered(&self) {
        let _ = self.state.subscribe().wait_for(|state| matches!(state, State::Up(_))).await;
    }

    /// Passes a request on, and its messages and answer back. Dropping the future cancels it.
    pub(super) async fn forward(&self, call: Call) -> Result<Reply, Error> {
        let client = self.client().await?;
        let request = self.request(&client, &call);
        let outcome = if self.is_private() {
            let _waiting = self.inbox.expect(&call);
            let outcome = request.extension(Inbox::route(&call)).await;
            client.caught_up().await;
            outcome
        } else {
            // Through a queue of its own, so that a slow caller does not hold up the others.
            let mut stream = request.stream_unmarked();
            while let Some(message) = stream.message().await {
                Box::pin(self.inbox.relay(call.peer(), message)).await;
            }
            stream.finish().await
        };
        outcome
            .map(|result| result.into_inner().into())
            .map_err(|error| self.failure(&client, error))
    }

    /// Passes `subscriptions/listen` on, until the upstream or this side ends it.
    pub(super) async fn listen(&self, call: Call) -> Result<Reply, Error> {
        let client = self.client().await?;
        let mut stream = self.request(&client, &call).stream();
        let relay = async {
            while let Some(message) = stream.message().await {
                self.inbox.relay(call.peer(), message).await;
            }
            stream.finish().await.map(drop).map_err(|error| self.failure(&client, error))
        };
        tokio::select! {
            outcome = relay => outcome?,
            () = call.closing() => {}
        }
        Ok(Reply::empty())
    }

    /// [`forward`](Self::forward) for a request whose effect lasts as long as the session.
    pub(super) async fn forward_setting(&self, call: Call) -> Result<Reply, Error> {
        let reply = self.forward(call.clone()).await?;
        let uri =
            call.params()["uri"].as_str().filter(|_| !call.is::<SetLevel>()).map(String::from);
        match call.is::<Unsubscribe>() {
            true => lock(&self.settings).remove(&uri),
            false => lock(&self.settings).insert(uri, call.message().clone()),
        };
        Ok(reply)
    }

    pub(super) async fn notify(&self, call: Call) -> Result<(), Error> {
        self.client().await?.send(self.eras.convert(&call)).await
    }

    fn request(&self, client: &Client, cx: &Context) -> Outgoing<Payload> {
        // Two callers may choose the same token, so the request gets one of ours.
        let wants_progress = !cx.meta()[&*key::PROGRESS_TOKEN].is_null();
        let request = client.request(self.eras.convert(cx)).progress(wants_progress);
        let request = request.capabilities(self.eras.caller_capabilities(cx));
        let request = request.single_round().no_timeout();
        match routing_headers(cx) {
            Some(headers) => request.extension(headers),
            None => request,
        }
    }

    /// The upstream's own errors stay as they are. Ours say what happened, and leave why to the log.
    pub(super) fn failure(&self, client: &Client, error: Error) -> Error {
        match error.kind() {
            ErrorKind::Peer => error,
            ErrorKind::Cancelled(Reason::Disconnected) => {
                // The supervisor may not have noticed yet, and the next call must not come here.
                self.state.send_if_modified(|state| match state {
                    State::Up(up) if up.connection_id() == client.connection_id() => {
                        *state = State::Starting;
                        true
                    }
                    _ => false,
                });
                disclose(ErrorKind::Transport, "ended before it answered")
            }
            kind => {
                tracing::warn!(%error, "a call to the upstream failed");
                match kind {
                    ErrorKind::Transport => disclose(kind, "could not be reached"),
                    ErrorKind::Unauthorized => disclose(kind, "refused the proxy's credentials"),
                    ErrorKind::Invalid => disclose(kind, "gave an invalid answer"),
                    _ => error,
                }
            }
        }
    }

    /// Connects, and again whenever the connection ends, until the link is stopped.
    pub(super) async fn supervise(
        &self,
        settings: &UpstreamBuilder,
        revision: Revision,
        initialize: Option<Payload>,
    ) {
        let (mut delay, mut is_restart) = (settings.first_delay, false);
        loop {
            let client = self.configure(settings.new_client(), revision, initialize.clone());
            let Ok(connected) = self.stop.run(settings.dial(client)).await else { break };
            match connected {
                Ok(client) => {
                    let since = Instant::now();
                    let ended = self.stop.run(self.attend(&client, is_restart)).await;
                    self.state.send_replace(State::Starting);
                    client.close().await;
                    if ended.is_err() {
                        break;
                    }
                    if since.elapsed() >= settings.longest_delay {
                        delay = settings.first_delay;
                    }
                    tracing::warn!(?delay, "the upstream ended, and will be started again");
                }
                Err(error) => {
                    tracing::warn!(%error, ?delay, "the upstream did not start");
                    // Its refusal of the caller's own greeting is the caller's to read.
                    let is_refusal = error.kind() == ErrorKind::Peer && !is_restart;
                    self.state.send_replace(State::Down(match is_refusal {
                        true => error,
                        false => disclose(ErrorKind::Transport, "is down"),
                    }));
                }
            }
            if self.stop.run(sleep(delay)).await.is_err() {
                break;
            }
            (delay, is_restart) = (delay.saturating_mul(2).min(settings.longest_delay), true);
        }
        self.state.send_replace(State::Down(disclose(ErrorKind::Transport, "has been stopped")));
    }

    fn configure(
        &self,
        client: Builder<Client>,
        revision: Revision,
        initialize: Option<Payload>,
    ) -> Builder<Client> {
        let client = self.inbox.install(client);
        if !self.eras.needs_handshake(revision) {
            return client.revisions(Revision::V2026_07_28..);
        }
        let client = client.revisions(..Revision::V2026_07_28);
        let Some(params) = initialize else { return client };
        client.sending(
            "greet-as-caller",
            move |mut call: Call<Initialize>, next: Next<Initialize>| {
                *call.params_mut() = params.clone();
                async move { next.run(call).await }
            },
        )
    }

    /// Serves over `client` until it is lost.
    async fn attend(&self, client: &Client, is_restart: bool) {
        let settings: Vec<_> = lock(&self.settings).values().cloned().collect();
        for mut setting in settings {
            remove_meta(setting.params_mut(), &[&key::PROGRESS_TOKEN]);
            if let Err(error) = client.request(setting).await {
                tracing::warn!(%error, "the restarted upstream refused a setting of its session");
            }
        }
        self.inbox.catalog.forget();
        let mut states = self.state.subscribe();
        self.state.send_replace(State::Up(client.clone()));
        let lost = async { drop(states.wait_for(|state| !matches!(state, State::Up(_))).await) };
        let announce = async {
            if is_restart {
                self.inbox.announce_restart(client.capabilities()).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            () = client.closed() => {}
            () = lost => {}
            () = announce => {}
        }
    }
}

fn disclose(kind: ErrorKind, what: &str) -> Error {
    Error::local(kind, format!("The upstream server {what}")).disclosed()
}

/// Only its two ends know what a custom method mirrors in headers. No other header is passed on.
fn routing_headers(cx: &Context) -> Option<HeaderMap> {
    let given = &cx.http().filter(|_| core::find(cx.method()).is_none())?.headers;
    let routing = given.iter().filter(|(name, _)| {
        !cx.is_subrequest() && (*name == "mcp-name" || name.as_str().starts_with("mcp-param-"))
    });
    Some(routing.map(|(name, value)| (name.clone(), value.clone())).collect())
}
