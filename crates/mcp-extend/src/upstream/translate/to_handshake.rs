//! A stateless caller, and an upstream that knows only the handshake.
//!
//! We hold the session in the caller's name. A request that the upstream makes in it becomes an
//! `input_required` result, and the caller's next round becomes the answer.

use std::{sync::Arc, time::Duration};

use tokio::{sync::OwnedMutexGuard, time::sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{
    client_capabilities, not_offered,
    questions::{Question, RootsChange, Work},
    remove_meta, report_lost, select, server_capabilities,
};
use crate::upstream::{
    backend::Backend,
    builder::Settings,
    connection::{Session, failure},
    forward::on_behalf_of,
    inbox::{Destination, relay},
    pool::{Lease, Owner, Pool, Translated},
};
use crate::{
    base::{Error, Payload, code, key},
    call::{Context, Reply},
    client,
    protocol::{
        Message, Notification, Request, Revision, Side, core, input,
        method::{Acknowledged, Initialize, ListRoots, Listen, Ping, RootsChanged},
    },
};

/// How our request state starts. The number of the session and a random part follow.
const STATE_PREFIX: &str = "upstream-";
/// The key under which roots are asked for before a call.
const ROOTS: &str = "upstream-roots";
/// How long a server gets to apply new roots. It does that in the background, and never says when
/// it is done.
const SETTLING_TIME: Duration = Duration::from_millis(100);

fn translated(settings: &Settings, cx: &Context) -> Translated {
    Translated {
        caller: cx.caller().cloned(),
        connection: cx.peer().connection_id(),
        capabilities: client_capabilities(settings, cx).to_string(),
        number: 0,
    }
}

pub(in crate::upstream) fn owner(settings: &Settings, cx: &Context) -> Owner {
    Owner::Translated(translated(settings, cx))
}

pub(in crate::upstream) async fn session(
    backend: &Arc<Backend>,
    cx: &Context,
) -> Result<Arc<Session>, Error> {
    let initialize = || {
        let mut capabilities = client_capabilities(&backend.settings, cx);
        if let Some(roots) = capabilities.get_mut("roots") {
            roots.set("listChanged", true);
        }
        let info = Some(cx.peer().info()).filter(|info| info.is_object());
        let params = Payload::object()
            .with("protocolVersion", Revision::V2025_11_25.as_str())
            .with("capabilities", capabilities)
            .with("clientInfo", info.unwrap_or(&cx.endpoint().info).clone());
        Message::raw(Initialize::METHOD, params)
    };
    backend.session(initialize).await
}

pub(in crate::upstream) fn discovery(
    backend: &Backend,
    session: &Session,
    cx: &Context,
) -> Payload {
    let offered = &session.result["capabilities"];
    let mut capabilities = server_capabilities(&backend.settings, offered);
    if backend.loses_logs() {
        capabilities.remove("logging");
    }
    report_lost(offered, &capabilities);
    let versions: Payload = cx.endpoint().revisions.iter().map(Revision::as_str).collect();
    let result = select(&session.result, &["instructions"]).with("supportedVersions", versions);
    signed(result.with("capabilities", capabilities), session)
}

/// The caller's message, without the members that only a stateless server understands.
pub(in crate::upstream) fn convert(cx: &Context) -> Message {
    let mut message = cx.message().clone();
    let params = message.params_mut();
    remove_meta(
        params,
        &[&key::VERSION, &key::CLIENT_CAPABILITIES, &key::CLIENT_INFO, &key::LOG_LEVEL],
    );
    if core::takes_input(cx.method()) {
        params.remove(input::RESPONSES);
        params.remove(input::STATE);
    }
    message
}

fn signed(mut result: Payload, session: &Session) -> Payload {
    if let Some(info) = session.result.get("serverInfo") {
        result.stamp(&key::SERVER_INFO, info.clone());
    }
    result
}

pub(in crate::upstream) async fn serve(
    pool: &Pool,
    backend: &Lease,
    session: &Session,
    cx: &Context,
) -> Result<Reply, Error> {
    if cx.is::<Listen>() {
        return listen(session, cx).await;
    }
    if core::find(cx.method()).is_some_and(|spec| !spec.is_sent_by(Side::Client, cx.revision())) {
        return Err(not_offered(cx.method()));
    }
    let can_be_asked = super::can_be_asked(cx);
    if can_be_asked && core::takes_input(cx.method()) {
        return round(pool, backend, cx).await;
    }
    // This call cannot bring a question to the caller. The upstream may hold the call back until
    // its question is answered, so the question is refused in the end.
    let refuse_questions = async {
        loop {
            if can_be_asked {
                sleep(cx.limits().stall_timeout).await;
            } else {
                drop(backend.inbox.questions.next().await);
            }
            backend.inbox.questions.refuse_waiting();
        }
    };
    let request = session.peer.request(convert(cx));
    tokio::select! {
        result = backend.forward(&session.peer, request, cx, false) => {
            Ok(Reply::translated(signed(result.map_err(for_stateless)?, session)))
        }
        never = refuse_questions => never,
    }
}

/// 2026-07-28 lacks these two codes. An error that is not marked as carried gets that version's form.
fn for_stateless(error: Error) -> Error {
    match error.code() {
        code::RESOURCE_NOT_FOUND | code::URL_ELICITATION_REQUIRED => {
            Error::from_wire(error.payload().clone())
        }
        _ => error,
    }
}

/// Serves a listen stream from the session's notifications.
async fn listen(session: &Session, cx: &Context) -> Result<Reply, Error> {
    let mut subscription = client::listen(&session.peer, cx.params()["notifications"].clone())
        .await
        .map_err(failure)?;
    let accepted = Payload::object().with("notifications", subscription.accepted().clone());
    cx.peer().send(Message::raw(Acknowledged::METHOD, accepted)).await?;
    let relaying = async {
        while let Some(message) = subscription.message().await {
            relay(cx.peer(), message).await;
        }
        subscription.finish().await.map_err(failure)
    };
    tokio::select! {
        outcome = relaying => outcome?,
        () = cx.closing() => {}
    }
    Ok(Reply::empty())
}

/// Runs one round of a call that the upstream may ask questions in.
async fn round(pool: &Pool, first: &Backend, cx: &Context) -> Result<Reply, Error> {
    let key = translated(&first.settings, cx);
    let state = cx.params()[input::STATE].as_str().unwrap_or_default();
    let (number, backend, mut work) = match state.strip_prefix(STATE_PREFIX) {
        Some(rest) => {
            let resumed = resume(pool, key, rest, cx);
            resumed.ok_or_else(|| {
                Error::invalid_params("`requestState` has expired, or was not issued for this call")
            })?
        }
        None => {
            let (number, backend, exclusive) = choose_session(pool, key, cx)?;
            let session = session(&backend, cx).await?;
            if !share_roots(&backend, &session, cx).await? {
                let request = Message::raw(ListRoots::METHOD, Payload::object());
                return Ok(input_required([(ROOTS, &request)]).into());
            }
            let work = start(&backend, session, exclusive, cx);
            (number, backend, work)
        }
    };
    if work.unanswered.is_empty() {
        let Work { outcome, messages, .. } = &mut work;
        let progress = async {
            tokio::select! {
                biased;
                outcome = outcome => Err(outcome),
                question = next_question(&backend, cx) => Ok(question),
            }
        };
        match messages.deliver_during(progress, |message| relay(cx.peer(), message)).await? {
            Ok(question) => {
                work.unanswered.push((format!("upstream-{:08x}", rand::random::<u32>()), question))
            }
            Err(outcome) => return outcome.map_err(Error::internal)?.map(Reply::translated),
        }
    }
    Ok(suspend(&backend, number, work, cx).into())
}

/// Anonymous callers cannot be told apart, so each call of theirs has a session to itself while it
/// runs. Otherwise one could be asked another's question, or be served with another's roots.
fn choose_session(
    pool: &Pool,
    mut key: Translated,
    cx: &Context,
) -> Result<(usize, Lease, Option<OwnedMutexGuard<()>>), Error> {
    loop {
        let backend = pool.lease(Owner::Translated(key.clone()), cx)?;
        if backend.inbox.is_private() {
            return Ok((key.number, backend, None));
        }
        if let Ok(exclusive) = backend.inbox.questions.exclusive.clone().try_lock_owned() {
            backend.inbox.questions.refuse_all_but_roots();
            return Ok((key.number, backend, Some(exclusive)));
        }
        key.number += 1;
    }
}

/// Sees to it that an upstream which keeps roots has the caller's present ones. Gives `false` if the
/// caller must be asked for them first: a stateless caller never announces a change.
async fn share_roots(backend: &Backend, session: &Session, cx: &Context) -> Result<bool, Error> {
    if cx.peer().capabilities().get("roots").is_none() {
        return Ok(true);
    }
    let questions = &backend.inbox.questions;
    let _settling = questions.settling.lock().await;
    let settle = async || {
        let _ =
            session.peer.call::<Ping>(()).progress(false).timeout(cx.limits().stall_timeout).await;
        sleep(SETTLING_TIME).await;
    };
    if !questions.is_settled() {
        settle().await;
        questions.set_settled();
    }
    let Some(roots) = cx.params()[input::RESPONSES].get(ROOTS) else {
        return Ok(!questions.wants_roots());
    };
    match questions.set_roots(roots) {
        RootsChange::None => return Ok(true),
        RootsChange::Answered => {}
        RootsChange::Unannounced => {
            let changed = Message::raw(RootsChanged::METHOD, Payload::absent());
            session.peer.send(changed).await.map_err(failure)?;
        }
    }
    settle().await;
    Ok(true)
}

fn start(
    backend: &Backend,
    session: Arc<Session>,
    exclusive: Option<OwnedMutexGuard<()>>,
    cx: &Context,
) -> Work {
    let messages = backend.inbox.backlog.queue(cx.limits().notification_buffer);
    let destination = Destination::Queue(messages.sender());
    let wants_progress = !cx.meta()[&*key::PROGRESS_TOKEN].is_null();
    let request = on_behalf_of(session.peer.request(convert(cx)), cx).progress(wants_progress);
    let request = request.extension(destination.clone()).into_future();
    let outcome = tokio::spawn(
        async move {
            let outcome = request.await;
            // The logs that came before the result belong to this call.
            session.peer.caught_up().await;
            Ok(signed(outcome.map_err(failure).map_err(for_stateless)?.into_inner(), &session))
        }
        .in_current_span(),
    );
    Work {
        subject: subject(cx),
        outcome: AbortOnDropHandle::new(outcome),
        messages,
        unanswered: Vec::new(),
        _in_flight: backend.inbox.register(cx, destination),
        _exclusive: exclusive,
    }
}

/// The next question that this caller has the capability for. The others get an error.
async fn next_question(backend: &Backend, cx: &Context) -> Question {
    loop {
        let question = backend.inbox.questions.next().await;
        let Message { method, params, .. } = &question.message;
        match input::require_capability(method, params, cx.peer().capabilities()) {
            Ok(()) => return question,
            Err(error) => drop(question.answer.send(Err(error))),
        }
    }
}

fn suspend(backend: &Arc<Backend>, number: usize, work: Work, cx: &Context) -> Payload {
    let state = format!("{number}-{:032x}", rand::random::<u128>());
    let result = input_required(work.unanswered.iter().map(|(key, it)| (&**key, &it.message)));
    let (inbox, expired, lifetime) =
        (backend.inbox.clone(), state.clone(), cx.limits().input_timeout);
    let expiry = AbortOnDropHandle::new(tokio::spawn(async move {
        sleep(lifetime).await;
        inbox.questions.resume(&expired, |_| true);
    }));
    let result = result.with(input::STATE, format!("{STATE_PREFIX}{state}"));
    backend.inbox.questions.suspend(state, work, expiry, cx.limits().input_requests);
    result
}

/// Finds the work that `state` stands for, and gives the upstream the answers of this round.
fn resume(
    pool: &Pool,
    mut key: Translated,
    state: &str,
    cx: &Context,
) -> Option<(usize, Lease, Work)> {
    key.number = state.split_once('-')?.0.parse().ok()?;
    let (number, backend) = (key.number, pool.find(&Owner::Translated(key))?);
    let mut work = backend.inbox.questions.resume(state, |work| work.subject == subject(cx))?;
    for (key, question) in std::mem::take(&mut work.unanswered) {
        match cx.params()[input::RESPONSES].get(&key) {
            Some(answer) => {
                if question.message.is::<ListRoots>() {
                    backend.inbox.questions.set_roots(answer);
                }
                drop(question.answer.send(Ok(answer.clone())));
            }
            None if question.answer.is_closed() => {}
            None => work.unanswered.push((key, question)),
        }
    }
    Some((number, backend, work))
}

fn subject(cx: &Context) -> [Payload; 3] {
    let params = cx.params();
    [cx.method().into(), core::subject(cx.method(), params).clone(), params["arguments"].clone()]
}

fn input_required<'a>(requests: impl IntoIterator<Item = (&'a str, &'a Message)>) -> Payload {
    let requests = requests.into_iter().fold(Payload::object(), |all, (key, message)| {
        let mut params = message.params().flattened();
        remove_meta(&mut params, &[&key::PROGRESS_TOKEN]);
        all.with(key, Payload::object().with("method", message.method()).with("params", params))
    });
    Payload::object().with(&key::RESULT_TYPE, "input_required").with(input::REQUESTS, requests)
}
