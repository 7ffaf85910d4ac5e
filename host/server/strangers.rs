//! Where a request comes from, and how often one address may ask for what takes no credential.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicU32, Ordering};

use axum::http::request::Parts;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use ipnet::IpNet;

use super::connections::Socket;
use crate::a2a::{Reason, Refusal};
use crate::config::Settings;
use crate::policy::Allowance;

/// Addresses that have gone quiet are forgotten once in this many requests.
const SWEEP_EVERY: u32 = 4_096;

pub(super) struct Strangers {
    proxies: Vec<IpNet>,
    limiter: Option<DefaultKeyedRateLimiter<IpAddr>>,
    requests: AtomicU32,
}

impl Strangers {
    pub fn new(settings: &Settings) -> Self {
        let limiter = match settings.limits.stranger_rate {
            Allowance::AtMost(rate) => {
                Some(RateLimiter::keyed(Quota::per_second(rate).allow_burst(rate.saturating_add(rate.get()))))
            }
            Allowance::Unlimited => None,
        };
        Self { proxies: settings.trusted_proxies.clone(), limiter, requests: AtomicU32::new(0) }
    }

    /// Each proxy adds the address that it heard from, so the list is believed from its end, and only while the one
    /// who wrote an entry is trusted.
    pub fn address(&self, head: &Parts) -> IpAddr {
        let socket = head.extensions.get().map_or(Ipv6Addr::UNSPECIFIED.into(), |Socket(address, _)| *address);
        let lines = head.headers.get_all("x-forwarded-for").iter().rev();
        let mut entries = lines.flat_map(|line| line.as_bytes().rsplit(|c| *c == b','));
        let mut address = socket.to_canonical();
        while self.proxies.iter().any(|proxy| proxy.contains(&address))
            && let Some(entry) = entries.next().and_then(|entry| str::from_utf8(entry.trim_ascii()).ok())
            && let Ok(before) = entry.parse().or_else(|_| entry.parse().map(|with_port: SocketAddr| with_port.ip()))
        {
            address = IpAddr::to_canonical(&before);
        }
        address
    }

    pub fn check_rate(&self, head: &Parts) -> Result<(), Refusal> {
        let Some(limiter) = &self.limiter else { return Ok(()) };
        if self.requests.fetch_add(1, Ordering::Relaxed).is_multiple_of(SWEEP_EVERY) {
            limiter.retain_recent();
        }
        // One customer has a whole /64.
        let source = match self.address(head) {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        limiter
            .check_key(&source)
            .map_err(|_| Reason::RateLimited.because("too many requests from your address; slow down"))
    }
}
