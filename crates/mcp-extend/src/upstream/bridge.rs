//! Subscriptions and log levels, for a caller whose era the upstream does not speak.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{Link, eras::remove_meta};
use crate::{
    base::{Error, Payload, code, key, lock},
    call::{Call, Context, Peer, Reply},
    client::Subscription,
    protocol::{
        Message, Notification, Request,
        method::{Acknowledged, ReadResource, SetLevel, Subscribe, Unsubscribe},
    },
};

const FILTER: &str = "notifications";
/// Between the end of a session's listen stream and the next.
const PAUSE: Duration = Duration::from_millis(250);

/// Serves a listen stream from an upstream that knows only the handshake.
pub(super) async fn listen(link: &Link, call: Call) -> Result<Reply, Error> {
    let mut subscription = subscribe(link, &call.params()[FILTER]).await?;
    let accepted = Payload::object().with(FILTER, subscription.accepted().clone());
    call.peer().send(Message::raw(Acknowledged::METHOD, accepted)).await?;
    let client = link.client().await?;
    let relay = async {
        while let Some(message) = subscription.message().await {
            link.inbox.relay(call.peer(), message).await;
        }
        subscription.finish().await.map_err(|error| link.failure(&client, error))
    };
    tokio::select! {
        outcome = relay => outcome?,
        () = call.closing() => {}
    }
    Ok(Reply::empty())
}

async fn subscribe(link: &Link, filter: &Payload) -> Result<Subscription, Error> {
    let client = link.client().await?;
    client.listen(filter).await.map_err(|error| link.failure(&client, error))
}

/// The handshake sessions that a stateless upstream serves, by connection.
#[derive(Default)]
pub(super) struct Bridges(Arc<Mutex<HashMap<Option<u64>, Arc<Bridge>>>>);

impl Bridges {
    pub(super) fn of(&self, cx: &Context) -> Arc<Bridge> {
        let id = cx.peer().connection_id();
        let open = || {
            let (bridges, session) = (self.0.clone(), cx.peer().unrelated());
            let (level, streams) = (Mutex::new("debug".into()), Mutex::default());
            let bridge = Arc::new(Bridge { session: session.clone(), level, streams });
            tokio::spawn(async move {
                session.closed().await;
                lock(&bridges).remove(&id);
            });
            bridge
        };
        lock(&self.0).entry(id).or_insert_with(open).clone()
    }
}

/// The state that a stateless upstream does not keep for a session.
pub(super) struct Bridge {
    session: Peer,
    level: Mutex<Payload>,
    /// A listen stream for each resource, and one for the lists.
    streams: Mutex<HashMap<Option<String>, AbortOnDropHandle<()>>>,
}

impl Bridge {
    pub(super) async fn serve(&self, link: Arc<Link>, mut call: Call) -> Result<Reply, Error> {
        let offered = || link.eras.capabilities(call.revision());
        let uri = || call.params()["uri"].as_str().map(String::from);
        match call.method() {
            SetLevel::METHOD if offered()["logging"].is_object() => {
                *lock(&self.level) = call.params()["level"].clone();
            }
            Subscribe::METHOD if offered()["resources"]["subscribe"].as_bool() == Some(true) => {
                let uris = vec![call.params()["uri"].clone()];
                let filter = Payload::object().with("resourceSubscriptions", uris);
                let subscription = subscribe(&link, &filter).await?;
                if subscription.accepted()["resourceSubscriptions"].items().is_empty() {
                    return Err(Error::resource_not_found(&uri().unwrap_or_default()));
                }
                self.follow(link.clone(), uri(), filter, Some(subscription));
            }
            Unsubscribe::METHOD => drop(lock(&self.streams).remove(&uri())),
            SetLevel::METHOD | Subscribe::METHOD => {
                return Err(Error::method_not_found(call.method()));
            }
            _ => {
                let level = lock(&self.level).clone();
                call.params_mut().entry(&key::META).set(&key::LOG_LEVEL, level);
                return forward(&link, call).await;
            }
        }
        Ok(Reply::empty())
    }

    pub(super) fn watch_lists(&self, link: Arc<Link>) {
        link.inbox.open();
        let offered = link.eras.capabilities(self.session.revision());
        let lists = ["tools", "prompts", "resources"].into_iter();
        let changing = lists.filter(|list| offered[*list]["listChanged"].as_bool() == Some(true));
        let filter = changing.fold(Payload::object(), |filter, list| {
            filter.with(&format!("{list}ListChanged"), true)
        });
        if filter.members().len() > 0 {
            self.follow(link, None, filter, None);
        }
    }

    /// Passes changes on to the session, and listens again whenever the stream ends.
    fn follow(
        &self,
        link: Arc<Link>,
        uri: Option<String>,
        filter: Payload,
        mut first: Option<Subscription>,
    ) {
        let session = self.session.clone();
        let task = tokio::spawn(async move {
            loop {
                let subscription = match first.take() {
                    Some(subscription) => Ok(subscription),
                    None => subscribe(&link, &filter).await,
                };
                match subscription {
                    Ok(mut subscription) => {
                        while let Some(mut message) = subscription.message().await {
                            remove_meta(message.params_mut(), &[&key::SUBSCRIPTION_ID]);
                            link.inbox.relay(&session, message).await;
                        }
                    }
                    Err(error) if error.code() == code::METHOD_NOT_FOUND => return,
                    Err(error) => tracing::debug!(%error, "could not listen to the upstream"),
                }
                sleep(PAUSE).await;
                link.recovered().await;
            }
        });
        lock(&self.streams).insert(uri, AbortOnDropHandle::new(task));
    }
}

/// Forwards a session's request, and gives the outcome the shape of its era.
async fn forward(link: &Link, call: Call) -> Result<Reply, Error> {
    let is_read = call.is::<ReadResource>();
    let mut reply = link.forward(call).await.map_err(|mut error| {
        let names_uri = error.data().is_some_and(|data| data["uri"].is_string());
        if is_read && names_uri && error.code() == code::INVALID_PARAMS {
            error.payload_mut().set("code", code::RESOURCE_NOT_FOUND);
        }
        error
    })?;
    remove_meta(reply.payload_mut(), &[&key::SERVER_INFO]);
    Ok(reply)
}
