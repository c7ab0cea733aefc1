//! `subscriptions/listen`, and what handshake sessions have in its place.

use std::sync::Arc;

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::{mpsc, watch};

use super::routing;
use crate::{
    base::{Error, ErrorKind, Payload, Reason, code},
    call::{Call, Context, Filter, ListenKey, Listeners, Peer, Reply},
    protocol::{
        Kind, Message, Notification,
        method::{Acknowledged, Subscribe},
    },
    server::CoreMethods,
};

const FILTER: &str = "notifications";

pub(super) async fn listen(core: Arc<CoreMethods>, call: Call) -> Result<Reply, Error> {
    let (endpoint, requested) = (call.endpoint(), &call.params()[FILTER]);
    if !requested.is_object() {
        return Err(Error::invalid_params("`notifications` must be an object"));
    }
    let (table, limit) = (call.table(), endpoint.limits.subscriptions);
    if table
        .listen_keys
        .iter()
        .any(|key| requested[key.key.as_str()].iter_items().nth(limit).is_some())
    {
        return Err(too_many_subscriptions(limit));
    }

    // Providers that take part stream by themselves. For the others we accept on their behalf.
    let (acknowledged, _) = watch::channel(false);
    let (mut streams, mut theirs) = (FuturesUnordered::new(), Vec::new());
    let mut declined = Payload::object();
    let has_own = core.own_capabilities.members().len() > 0 || core.providers.len() > 1;
    for mounted in &core.providers {
        let (part, mut accepted) = hold_acknowledgement(&call, acknowledged.subscribe());
        let mut stream = mounted.provider.serve(part);
        tokio::select! {
            biased;
            outcome = &mut stream => match outcome {
                // A server behind us that has no streams does not keep us from having our own.
                Err(error) if error.is_carried() && error.lacks_method(call.method()) && has_own => {}
                Err(error) if !error.declines(call.method()) => return Err(error),
                Ok(reply) if reply.is_carried() => return Ok(reply),
                _ => declined.supplement(&mounted.manifest.capabilities),
            },
            Some(acknowledgement) = accepted.recv() => {
                theirs.push(acknowledgement);
                streams.push(stream);
            }
        }
    }
    let mut capabilities = core.own_capabilities.clone();
    capabilities.supplement(&declined);
    let mut accepted = accept(requested, &table.listen_keys, &capabilities, &call).await?;
    // If a provider has listed its URIs, and no other provider takes any, we accept only registered ones.
    if declined["resources"]["subscribe"].as_bool() != Some(true)
        && theirs.iter().any(|it| it.params[FILTER][ListenKey::RESOURCES].is_array())
        && let Some(uris) = accepted.get_mut(ListenKey::RESOURCES).and_then(Payload::items_mut)
    {
        let is_ours =
            |uri: &str| core.registry.resolve(Kind::Resource, uri, call.revision()).is_some();
        uris.retain(|uri| uri.as_str().is_some_and(|uri| is_ours(&uri)));
    }
    for acknowledgement in &theirs {
        unite(&mut accepted, &acknowledgement.params[FILTER]);
    }

    let filter = Filter::new(&accepted, &table.listen_keys);
    let listener = endpoint.notifier.listeners().add(filter, endpoint.limits.stream_buffer, None);
    let listener = listener.expect("a stream is always a new listener");
    // A carried acknowledgement keeps all else that it has.
    let carried = theirs.into_iter().find(|acknowledgement| acknowledgement.is_carried);
    let mut acknowledgement =
        carried.unwrap_or_else(|| Message::raw(Acknowledged::METHOD, Payload::object()));
    acknowledgement.params.set(FILTER, accepted);
    call.peer().send(acknowledgement).await?;
    acknowledged.send_replace(true);

    let closing = Box::pin(call.closing());
    tokio::select! {
        relayed = listener.relay(closing, |message| send(call.peer(), message)) => match relayed {
            Ok(()) => Ok(Reply::empty()),
            Err(_) => Err(Error::new(code::OVERLOADED, "The listener fell behind and missed notifications; listen again")),
        },
        Some(outcome) = streams.next() => outcome.map(|reply| if reply.is_carried() { reply } else { Reply::empty() }),
    }
}

/// A copy of the call for a provider. Its acknowledgement comes to us in place of the client, and
/// the provider waits until we have sent our own.
fn hold_acknowledgement(
    call: &Call,
    acknowledged: watch::Receiver<bool>,
) -> (Call, mpsc::Receiver<Message>) {
    let (sender, accepted) = mpsc::channel(1);
    let shared = Arc::new((sender, acknowledged));
    let mut part = call.clone();
    part.on_message(move |message, stream| {
        let shared = shared.clone();
        async move {
            if !message.is::<Acknowledged>() {
                return stream.send(message).await;
            }
            stream.mark_passed();
            let _ = shared.0.try_send(message);
            let _ = shared.1.clone().wait_for(|sent| *sent).await;
            Ok(())
        }
    });
    (part, accepted)
}

async fn accept(
    requested: &Payload,
    keys: &[ListenKey],
    capabilities: &Payload,
    cx: &Context,
) -> Result<Payload, Error> {
    let mut accepted = Payload::object();
    for key in keys {
        let (name, value) = (key.key.as_str(), &requested[key.key.as_str()]);
        let invalid =
            |cause| Error::invalid_params(format!("`{FILTER}.{name}` is invalid: {cause}"));
        if value.is_null() {
            continue;
        }
        if key.param.is_none() {
            if value.decode::<bool>().map_err(invalid)? && key.is_offered_by(capabilities) {
                accepted.set(name, true);
            }
            continue;
        }
        let mut values: Vec<String> = value.decode().map_err(invalid)?;
        if let Some(accept) = &key.accept {
            values = accept(values, cx.clone()).await?;
        }
        if key.is_offered_by(capabilities) {
            accepted.set(name, values.into_iter().collect::<Payload>());
        }
    }
    Ok(accepted)
}

fn unite(accepted: &mut Payload, theirs: &Payload) {
    for (name, value) in theirs.members() {
        if accepted[&*name].as_bool() == Some(true) {
            continue;
        }
        match accepted.get_mut(&name).and_then(Payload::items_mut) {
            Some(values) => {
                let present: std::collections::HashSet<_> =
                    values.iter().map(Payload::to_string).collect();
                values.extend(
                    value
                        .items()
                        .iter()
                        .filter(|value| !present.contains(&*value.to_json()))
                        .cloned(),
                );
            }
            None => accepted.set(&name, value.clone()),
        }
    }
}

/// One message that fails does not end the stream.
async fn send(peer: &Peer, message: Message) {
    let method = message.method.clone();
    match Box::pin(peer.send(message)).await {
        Err(error) if !matches!(error.kind(), ErrorKind::Cancelled(_)) => {
            tracing::warn!(?method, ?error, "a broadcast was not sent")
        }
        _ => {}
    }
}

/// Makes a handshake session a listener to every change that is advertised, for as long as it lasts.
pub(crate) fn join_session(cx: &Context) {
    let (endpoint, Some(session)) = (cx.endpoint(), cx.exchange().connection.clone()) else {
        return;
    };
    let table = endpoint.table(cx.revision());
    let flags = table
        .listen_keys
        .iter()
        .filter(|key| key.param.is_none() && key.is_offered_by(&table.capabilities));
    let filter = Filter::new(
        &flags.fold(Payload::object(), |all, key| all.with(&key.key, true)),
        &table.listen_keys,
    );
    let Some(listener) = endpoint.notifier.listeners().add(
        filter,
        endpoint.limits.stream_buffer,
        Some(session.state().id),
    ) else {
        return;
    };
    let peer = cx.peer().for_session();
    tokio::spawn(async move {
        if let Err(reason) =
            listener.relay(session.state().closed.cancelled(), |message| send(&peer, message)).await
        {
            tracing::warn!("a session was ended: it fell behind and missed notifications");
            session.close(reason);
        }
    });
}

/// `resources/subscribe` and `resources/unsubscribe`.
pub(super) async fn subscribe(core: Arc<CoreMethods>, call: Call) -> Result<Reply, Error> {
    let (endpoint, is_subscribe) = (call.endpoint(), call.is::<Subscribe>());
    let uri = routing::subject(Kind::Resource, call.params())?;
    // The session listens from here on, so that it can hold a reservation.
    join_session(&call);
    let listeners = endpoint.notifier.listeners();
    let session =
        call.peer().connection_id().ok_or_else(|| Error::method_not_found(call.method()))?;
    let reserve = || Reservation::new(listeners, session, &uri, endpoint.limits.subscriptions);
    let _reservation = is_subscribe.then(reserve).transpose()?;

    let is_registered = core.registry.resolve(Kind::Resource, &uri, call.revision()).is_some();
    let theirs =
        if is_registered { None } else { routing::ask_in_turn(&core, &call, "resources").await };
    let is_offered = call.table().capabilities["resources"]["subscribe"].as_bool() == Some(true);
    let outcome = match theirs {
        Some(outcome) => outcome,
        None if is_offered => Ok(Reply::empty()),
        None => return Err(Error::method_not_found(call.method())),
    };
    if is_subscribe {
        let reply = outcome?;
        listeners.with_session(session, |filter| filter.resources().insert(uri.to_string()));
        return Ok(reply);
    }
    // The provider may have lost the resource since, which must not keep a subscription alive.
    match listeners.with_session(session, |filter| filter.resources().remove(&*uri)) {
        Some(true) if outcome.as_ref().is_err_and(|error| !error.is_carried()) => {
            Ok(Reply::empty())
        }
        _ => outcome,
    }
}

fn too_many_subscriptions(limit: usize) -> Error {
    Error::new(code::OVERLOADED, format!("Too many subscriptions: the limit is {limit}"))
}

/// A place among a session's subscriptions, held while a provider is asked.
struct Reservation<'a> {
    listeners: &'a Listeners,
    session: u64,
}

impl<'a> Reservation<'a> {
    fn new(listeners: &'a Listeners, session: u64, uri: &str, limit: usize) -> Result<Self, Error> {
        let reserve = |filter: &mut Filter| {
            let reserved = filter.reserved;
            let uris = filter.resources();
            let fits = uris.contains(uri) || uris.len() + reserved < limit;
            filter.reserved += usize::from(fits);
            fits
        };
        match listeners.with_session(session, reserve) {
            Some(true) => Ok(Self { listeners, session }),
            Some(false) => Err(too_many_subscriptions(limit)),
            None => Err(Reason::Disconnected.into()),
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.listeners.with_session(self.session, |filter| {
            filter.reserved = filter.reserved.saturating_sub(1)
        });
    }
}
