//! Who a limit counts a call against.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use mcp_extend::{Caller, Context};

/// What a caller cannot change by connecting again, unlike a [`Tenant`](mcp_extend::Tenant).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    Caller(Caller),
    /// An anonymous caller on another machine.
    Address(IpAddr),
    /// Any other anonymous caller.
    Local,
}

impl Origin {
    pub(crate) fn of(cx: &Context) -> Self {
        if let Some(caller) = cx.caller() {
            return Self::Caller(caller.clone());
        }
        let address = cx.http().and_then(|http| http.extensions.get::<SocketAddr>());
        // A local process can choose any loopback address, and a host any IPv6 address of its /64.
        match address.map(|it| it.ip().to_canonical()).filter(|it| !it.is_loopback()) {
            None => Self::Local,
            Some(IpAddr::V6(address)) => {
                Self::Address(Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into())
            }
            Some(address) => Self::Address(address),
        }
    }
}
