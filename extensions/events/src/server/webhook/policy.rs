use std::{fmt, net::IpAddr, sync::Arc, time::Duration};

use ipnet::IpNet;
use mcp_extend::{Caller, Error};
use url::{Host, Url};

use super::address;
use crate::wire::Ttl;

const MAX_URL: usize = 2048;

type Consent = Arc<dyn Fn(&Caller, &Url) -> bool + Send + Sync>;

/// The terms on which a server posts events to its callers' URLs.
#[derive(Clone)]
#[non_exhaustive]
pub struct Webhooks {
    /// Networks that may be dialled although they are not globally reachable: none.
    pub allowed_networks: Vec<IpNet>,
    /// Certificate authorities to trust beside the system's, in PEM: none.
    pub root_certificates: Vec<u8>,
    /// Keys that encrypt subscriptions in the database, each of at least 32 random bytes: none.
    ///
    /// The first encrypts and all decrypt. With none, a key is made and kept beside a SQLite file,
    /// under the file's name plus `.key`. PostgreSQL needs one, the same on every replica.
    pub encryption_keys: Vec<Vec<u8>>,
    /// The lifetime of a subscription whose client suggests none: 1 hour.
    pub default_ttl: Duration,
    /// The shortest lifetime granted: 1 min.
    pub min_ttl: Duration,
    /// The longest lifetime granted: 1 day.
    pub max_ttl: Duration,
    /// Whether a client that asks for no expiry gets it, and not `max_ttl`: no.
    pub no_expiry: bool,
    /// How long a subscription without expiry may fail before it is ended: 3 days.
    pub give_up_after: Duration,
    /// How long one attempt may take: 5 s.
    pub timeout: Duration,
    /// The waits between the attempts of one message: 5 s, 30 s, 2 min and 5 min. Each grows by
    /// up to a quarter at random, and lasts at least as long as a `Retry-After` asks.
    pub retry_delays: Vec<Duration>,
    /// How long a replaced secret still signs, beside the new one: 5 min.
    pub rotation_grace: Duration,
    /// Subscriptions in the database: 10,000.
    pub subscriptions: usize,
    /// Subscriptions of one caller: 100.
    pub subscriptions_per_caller: usize,
    /// Challenges without an echo that one caller may have this process send to one host in a
    /// minute: 60. All callers together may cause ten times as many.
    pub failed_challenges: usize,
    consent: Option<Consent>,
}

impl Default for Webhooks {
    fn default() -> Self {
        Self {
            allowed_networks: Vec::new(),
            root_certificates: Vec::new(),
            encryption_keys: Vec::new(),
            default_ttl: Duration::from_secs(3600),
            min_ttl: Duration::from_secs(60),
            max_ttl: Duration::from_secs(86_400),
            no_expiry: false,
            give_up_after: Duration::from_secs(3 * 86_400),
            timeout: Duration::from_secs(5),
            retry_delays: [5, 30, 120, 300].map(Duration::from_secs).into(),
            rotation_grace: Duration::from_secs(300),
            subscriptions: 10_000,
            subscriptions_per_caller: 100,
            failed_challenges: 60,
            consent: None,
        }
    }
}

impl Webhooks {
    /// Spares the challenge where `has_consented` knows that an endpoint wants this caller's events,
    /// from an allowlist or a registration. The address policy still applies.
    pub fn assume_consent(
        &mut self,
        has_consented: impl Fn(&Caller, &Url) -> bool + Send + Sync + 'static,
    ) -> &mut Self {
        self.consent = Some(Arc::new(has_consented));
        self
    }

    /// Whether `address` may be dialled.
    pub fn permits(&self, address: IpAddr) -> bool {
        let destination = address::destination(address);
        address::is_global(destination)
            || self.allowed_networks.iter().any(|network| network.contains(&destination))
    }

    /// Reads a callback URL, and refuses one that can be judged without a network. A host's name is
    /// judged later, by its addresses, each time that it is dialled.
    pub fn check_url(&self, url: &str) -> Result<Url, Error> {
        let refuse =
            |cause: &str| Error::invalid_params(format!("Invalid `delivery.url`: {cause}"));
        if url.len() > MAX_URL {
            return Err(refuse(&format!("it is longer than {MAX_URL} bytes")));
        }
        let url = Url::parse(url).map_err(|cause| refuse(&cause.to_string()))?;
        let address = match url.host() {
            Some(Host::Ipv4(address)) => Some(address.into()),
            Some(Host::Ipv6(address)) => Some(address.into()),
            _ => None,
        };
        if url.scheme() != "https" {
            Err(refuse("it must be `https`"))
        } else if !url.username().is_empty() || url.password().is_some() {
            Err(refuse("it must not hold credentials"))
        } else if address.is_some_and(|address| !self.permits(address)) {
            Err(refuse("its address is not globally reachable"))
        } else {
            Ok(url)
        }
    }

    pub(super) fn has_consented(&self, caller: &Caller, url: &Url) -> bool {
        self.consent.as_ref().is_some_and(|has_consented| has_consented(caller, url))
    }

    /// `None` is no expiry.
    pub(super) fn grant(&self, suggested: Ttl) -> Option<Duration> {
        let suggested = match suggested {
            Ttl::Unlimited if self.no_expiry => return None,
            Ttl::Unlimited => self.max_ttl,
            Ttl::Default => self.default_ttl,
            Ttl::Millis(millis) => Duration::from_millis(millis),
        };
        Some(suggested.max(self.min_ttl).min(self.max_ttl))
    }
}

impl fmt::Debug for Webhooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhooks")
            .field("allowed_networks", &self.allowed_networks)
            .finish_non_exhaustive()
    }
}
