//! A client that has sent nothing yet, for a proxy that passes on another's opening.

use std::sync::Arc;

use super::{Client, Connector, connect::set_peer};
use crate::{
    base::{Error, Payload},
    call::Peer,
    protocol::{PeerInfo, Revision},
    transport::Transport,
};

impl Connector {
    /// Opens the transport, and takes the server for a stateless one until told otherwise.
    pub(crate) async fn open(&self, mut transport: Transport) -> Result<Client, Error> {
        let endpoint = &self.0.0;
        endpoint.lifecycle.start().await?;
        let opened = transport.open(endpoint).await?;
        let peer = set_peer(&opened.connection, PeerInfo::unknown(Revision::LATEST));
        Ok(Client::new(peer, Payload::null(), opened, self.clone()))
    }
}

impl Client {
    /// From here on, what arrives is read as coming from this peer.
    pub(crate) fn assume(&self, info: Arc<PeerInfo>) -> Peer {
        set_peer(&self.0.opened.connection, info)
    }
}
