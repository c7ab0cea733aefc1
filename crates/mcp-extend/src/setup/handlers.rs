//! Chooses the handlers that a method's routes end in.

use std::{future::ready, sync::Arc};

use crate::{
    base::Error,
    call::{
        Call, Check, Context, Contract, End, Reply,
        handler::{Erased, Handled, fail},
        provider::Mounted,
    },
    engine::{delivery, outbound, send},
    protocol::{
        Notification, Request, Revision, Side, input,
        method::{Initialized, Ping},
    },
    server::{CoreMethods, join_session},
};

/// A handler that was registered for a custom method.
#[derive(Clone)]
pub(super) enum Registered {
    Request(Erased, Check),
    Notification(Erased),
}

impl Registered {
    /// Refuses an elicitation mode, or sampling with tools, that the client did not declare.
    pub(super) fn only_as_declared(self) -> Self {
        let Self::Request(handler, check) = self else { return self };
        let checked = move |cx: Context| {
            let asking_request = cx.exchange().related.as_ref().and_then(|related| related.sent());
            let declared = asking_request.and_then(|request| request.capabilities.as_ref());
            let declared = declared.unwrap_or(&cx.endpoint().table(cx.revision()).capabilities);
            match input::require_capability(cx.method(), cx.params(), declared) {
                Ok(()) => handler(cx),
                Err(missing) => fail(Error::invalid_params(missing.message())),
            }
        };
        Self::Request(Arc::new(checked), check)
    }
}

/// All who could serve one method under one revision.
pub(super) struct Candidates<'a> {
    pub(super) side: Side,
    pub(super) revision: Revision,
    pub(super) contract: &'a Arc<Contract>,
    pub(super) registered: Option<Registered>,
    pub(super) watchers: Vec<Erased>,
    /// The provider that declared the method, or else all of them.
    pub(super) providers: &'a [Mounted],
    /// A client has none.
    pub(super) core_methods: Option<&'a Arc<CoreMethods>>,
}

impl Candidates<'_> {
    pub(super) fn sending_end(&self) -> End {
        let end = |send: fn(&Contract, Call) -> Handled| -> Erased {
            let contract = self.contract.clone();
            Arc::new(move |cx| send(&contract, Call::new(cx)))
        };
        End { request: end(send::request), notification: end(send::notification) }
    }

    pub(super) fn receiving_end(&self) -> End {
        let handler = self.request_handler();
        End {
            request: Arc::new(move |cx| {
                let mut call = Call::new(cx);
                match (outbound::restore_required(&mut call), &handler) {
                    (Ok(()), Some(handler)) => handler(call.into_context()),
                    (Ok(()), None) => fail(Error::method_not_found(call.method())),
                    (Err(error), _) => fail(error),
                }
            }),
            notification: Arc::new(|cx| Box::pin(delivery::finish(cx))),
        }
    }

    fn may_arrive(&self, as_request: bool) -> bool {
        self.contract.allows(self.side.other(), self.revision, as_request)
    }

    fn request_handler(&self) -> Option<Erased> {
        let core_method = self.contract.core.map(|spec| spec.method);
        match (&self.registered, core_method, self.core_methods) {
            (None, Some(Ping::METHOD), _) => Some(self.ping_handler()),
            _ if !self.may_arrive(true) => None,
            (Some(Registered::Request(handler, _)), ..) => Some(handler.clone()),
            (Some(Registered::Notification(_)), ..) => None,
            (None, Some(method), Some(core_methods)) => core_methods.handler(method),
            (None, ..) => {
                let providers: Arc<[Mounted]> = self.providers.into();
                Some(Arc::new(move |cx| Box::pin(ask_in_turn(providers.clone(), Call::new(cx)))))
            }
        }
    }

    /// A ping goes to a provider that stands for a whole peer. We answer if none takes it.
    fn ping_handler(&self) -> Erased {
        let may_arrive = self.may_arrive(true);
        let takes_ping =
            |it: &&Mounted| it.manifest.relays || may_arrive && it.manifest.serves_unadvertised;
        let providers: Arc<[Mounted]> = self.providers.iter().filter(takes_ping).cloned().collect();
        Arc::new(move |cx| {
            let asked = ask_in_turn(providers.clone(), Call::new(cx));
            Box::pin(async move {
                match asked.await {
                    Err(error) if may_arrive && error.declines(Ping::METHOD) => Ok(Reply::empty()),
                    outcome => outcome,
                }
            })
        })
    }

    /// Who gets the method as a notification: the library itself, the watchers, and then the handler
    /// or the providers.
    pub(super) fn subscribers(&self) -> Option<Vec<Erased>> {
        let last = match &self.registered {
            _ if !self.may_arrive(false) => return None,
            Some(Registered::Request(..)) => return None,
            Some(Registered::Notification(handler)) => vec![handler.clone()],
            None => self.providers.iter().cloned().map(notify_provider).collect(),
        };
        Some(self.own_subscriber().into_iter().chain(self.watchers.clone()).chain(last).collect())
    }

    fn own_subscriber(&self) -> Option<Erased> {
        let is_initialized = self.contract.core.is_some_and(|it| it.method == Initialized::METHOD);
        let take_note: fn(&Context) = match self.side {
            Side::Client => feed_subscriptions,
            Side::Server if is_initialized => join_session,
            Side::Server => return None,
        };
        Some(Arc::new(move |cx| {
            take_note(&cx);
            done()
        }))
    }
}

fn done() -> Handled {
    Box::pin(ready(Ok(Reply::empty())))
}

/// Gives a change to the subscriptions that a client holds in a handshake session.
fn feed_subscriptions(cx: &Context) {
    if let Some(connection) = cx.exchange().connection_state() {
        connection.listeners.deliver(cx.message(), false);
    }
}

fn notify_provider(mounted: Mounted) -> Erased {
    Arc::new(move |cx| {
        let provider = mounted.provider.clone();
        Box::pin(async move { provider.serve(Call::new(cx)).await })
    })
}

async fn ask_in_turn(providers: Arc<[Mounted]>, call: Call) -> Result<Reply, Error> {
    let mut outcome = Err(Error::method_not_found(call.method()));
    for mounted in &*providers {
        match mounted.provider.serve(call.clone()).await {
            Err(error) if error.lacks_method(call.method()) => outcome = Err(error),
            outcome => return outcome,
        }
    }
    outcome
}
