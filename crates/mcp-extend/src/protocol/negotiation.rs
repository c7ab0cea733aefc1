//! Which revision a message is of, and what its sender has said about itself.

use std::sync::Arc;

use crate::{
    base::{Error, Payload, code, key},
    protocol::{
        Message, Request, Revision, Revisions, Side,
        method::{Initialize, Ping},
    },
};

/// What the peer has said about itself.
pub(crate) struct PeerInfo {
    pub(crate) revision: Revision,
    pub(crate) capabilities: Payload,
    pub(crate) info: Payload,
}

impl PeerInfo {
    pub(crate) fn unknown(revision: Revision) -> Arc<Self> {
        Arc::new(Self { revision, capabilities: Payload::object(), info: Payload::null() })
    }

    /// What a stateless message says in its `_meta`.
    fn stated(revision: Revision, meta: &Payload) -> Option<Arc<Self>> {
        let capabilities = meta.get(&key::CLIENT_CAPABILITIES).filter(|it| it.is_object())?.clone();
        Some(Arc::new(Self { revision, capabilities, info: meta[&*key::CLIENT_INFO].clone() }))
    }
}

/// What the receiver knows before it reads a message.
pub(crate) struct Negotiation {
    pub(crate) sender: Side,
    /// The revisions that the receiver speaks.
    pub(crate) revisions: Revisions,
    /// Whether the message came on a connection, where a session could start.
    pub(crate) has_connection: bool,
    /// Another server is behind the receiver, and decides what may come before `initialize`.
    pub(crate) relays: bool,
    /// What was agreed earlier on that connection.
    pub(crate) agreed: Option<Arc<PeerInfo>>,
}

impl Negotiation {
    /// The sender of a notification, which is never refused for what it leaves out.
    pub(crate) fn of_notification(self, message: &Message) -> Arc<PeerInfo> {
        let revision = self.revisions.latest().unwrap_or(Revision::LATEST);
        let stated = || PeerInfo::stated(revision, message.meta());
        self.agreed.or_else(stated).unwrap_or_else(|| PeerInfo::unknown(revision))
    }

    /// The sender of a request, as the request itself says, or else its session.
    pub(crate) fn of_request(self, message: &Message) -> Result<Arc<PeerInfo>, Error> {
        let stated = message.meta().get(&key::VERSION).filter(|_| self.sender == Side::Client);
        if let Some(stated) = stated {
            let requested = stated.as_str().ok_or_else(|| missing_meta(&key::VERSION))?;
            let revision = self.revisions.choose(&requested)?;
            if !revision.has_handshake() {
                return PeerInfo::stated(revision, message.meta())
                    .ok_or_else(|| missing_meta(&key::CLIENT_CAPABILITIES));
            }
        }
        let offered = self.revisions.and(Revisions::HANDSHAKE);
        let latest = offered.latest().filter(|_| self.has_connection);
        match (message.method(), self.agreed, latest) {
            (Initialize::METHOD, Some(_), _) => {
                Err(Error::invalid_request("Invalid request: the session is initialized already"))
            }
            (_, Some(agreed), _) => Ok(agreed),
            (Initialize::METHOD, None, latest) => {
                let params = &message.params;
                let (Some(requested), true) =
                    (params["protocolVersion"].as_str(), params["capabilities"].is_object())
                else {
                    return Err(Error::invalid_params(
                        "`initialize` needs `protocolVersion` and `capabilities`",
                    ));
                };
                let revision = offered.choose(&requested).ok().or(latest);
                Ok(Arc::new(PeerInfo {
                    revision: revision.ok_or_else(|| self.revisions.unsupported(&requested))?,
                    capabilities: params["capabilities"].flattened(),
                    info: params["clientInfo"].flattened(),
                }))
            }
            (Ping::METHOD, None, Some(latest)) => Ok(PeerInfo::unknown(latest)),
            (_, None, Some(latest)) if self.relays => Ok(PeerInfo::unknown(latest)),
            _ if stated.is_some() => Err(Error::invalid_request(
                "Invalid request: that protocol version starts with `initialize`",
            )),
            _ => Err(missing_meta(&key::VERSION)),
        }
    }
}

impl Revisions {
    /// The revision that a peer asks for, if it is among these.
    pub(crate) fn choose(self, requested: &str) -> Result<Revision, Error> {
        let revision = Revision::find(requested).filter(|revision| self.contains(*revision));
        revision.ok_or_else(|| self.unsupported(requested))
    }

    fn unsupported(self, requested: &str) -> Error {
        let supported: Payload = self.iter().map(Revision::as_str).collect();
        let message = format!("Unsupported protocol version; supported: {self}");
        Error::new(code::UNSUPPORTED_VERSION, message)
            .with_data(Payload::object().with("supported", supported).with("requested", requested))
    }
}

fn missing_meta(key: &str) -> Error {
    Error::invalid_params(format!(
        "`_meta` lacks a valid \"{key}\", which a request needs outside an initialized session"
    ))
}
