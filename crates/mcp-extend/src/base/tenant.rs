//! Who competes for what is scarce.

use std::net::IpAddr;

use crate::base::Caller;

/// Who a share of something scarce belongs to: a [`Caller`], or else an anonymous session or
/// connection. See [`Context::tenant`](crate::Context::tenant).
///
/// Share out by [`party`](Self::party) first, and then among the tenants of each party. Otherwise an
/// anonymous client gains a share with each connection that it opens.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Tenant {
    party: Party,
    connection: Option<u64>,
}

/// What a client cannot change by connecting again: its [`Caller`], or else its IP address.
///
/// All anonymous clients on this machine are one party, with those whose address is not known.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Party(Identity);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Identity {
    Caller(Caller),
    Anonymous(Machine),
}

/// The machine that a peer is on. The default is this one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Machine(u64);

impl From<IpAddr> for Machine {
    /// A local process can choose any loopback address, and a host any IPv6 address of its /64.
    fn from(address: IpAddr) -> Self {
        match address.to_canonical() {
            address if address.is_loopback() => Self::default(),
            IpAddr::V4(address) => Self(address.to_bits().into()),
            IpAddr::V6(address) => Self((address.to_bits() >> 64) as u64),
        }
    }
}

impl Tenant {
    /// A machine's anonymous requests whose connection is not known are all one tenant.
    pub(crate) fn new(caller: Option<&Caller>, machine: Machine, connection: Option<u64>) -> Self {
        match caller {
            Some(caller) => {
                Self { party: Party(Identity::Caller(caller.clone())), connection: None }
            }
            None => Self { party: Party(Identity::Anonymous(machine)), connection },
        }
    }

    /// The caller, or the machine that this anonymous session or connection comes from.
    pub fn party(&self) -> &Party {
        &self.party
    }

    /// Tells it from the other tenants of its party.
    pub(super) fn connection(&self) -> Option<u64> {
        self.connection
    }
}
