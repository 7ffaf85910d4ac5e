//! Signing in to the console: a link that whoever holds the master key can make, and that works once.

use std::net::Ipv4Addr;
use std::time::Duration;

use super::{Host, Result, refuse};
use crate::a2a::{Json, Reason, Timestamp};
use crate::store;
use crate::trust::{Digest, Sealed};

const PURPOSE: &str = "console sign-in";
const LINK_LIFETIME: Duration = Duration::from_secs(600);

/// The configured one, the running server's, or the one that a server would have.
pub fn admin_url(host: &Host) -> Result<String> {
    if let Some(url) = &host.settings.admin_url {
        return Ok(url.to_string());
    }
    let mut address = host.running().map_or_else(|| host.settings.admin_address(), |server| Ok(server.admin_listen))?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    Ok(format!("http://{address}"))
}

/// The ticket is in the fragment, which no browser sends and no proxy logs.
pub fn sign_in_link(host: &Host) -> Result<(String, Timestamp)> {
    if host.running().is_none() && host.settings.admin_url.is_none() {
        return refuse("no server is running on this home; start one with `writ serve`");
    }
    let until = Timestamp::now().plus(LINK_LIFETIME);
    let ticket = host.master.seal(PURPOSE, Json::of(&(&host.actor, until, rand::random::<u64>())).as_str().as_bytes());
    Ok((format!("{}/#ticket={}", admin_url(host)?, hex::encode(ticket.0)), until))
}

/// Spends a ticket, and returns the name that the audit trail gives its holder.
pub async fn sign_in(host: &Host, ticket: &str) -> Result<String> {
    let invalid =
        || Reason::Unauthenticated.because("this link is used or has expired; run `writ console` for a new one");
    let opened = || host.master.open(PURPOSE, &Sealed(String::from_utf8(hex::decode(ticket).ok()?).ok()?));
    let json = opened().ok_or_else(invalid)?;
    let terms = serde_json::from_slice::<(String, Timestamp, u64)>(&json).ok();
    let (maker, until, _) = terms.filter(|(_, until, _)| Timestamp::now() <= *until).ok_or_else(invalid)?;
    match host.store.spend_proof(Digest::of(&json), until).await {
        Err(store::Error::Conflict) => return Err(invalid().into()),
        spent => spent?,
    }
    let actor = format!("console:{maker}");
    host.acting(actor.clone()).record("console.sign-in", None).await.map(|()| actor)
}
