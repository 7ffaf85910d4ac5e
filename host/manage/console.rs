//! Signing in to the console: a link that whoever holds the master key can make, and that works once.
//!
//! It is exchanged for a session, which is sealed under that key too, so every server of the store honours it.

use std::net::Ipv4Addr;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Host, Result, refuse};
use crate::a2a::{Json, Reason, Timestamp};
use crate::store;
use crate::trust::{Digest, Sealed};

const LINK: &str = "console sign-in";
const SESSION: &str = "console session";
const LINK_LIFETIME: Duration = Duration::from_secs(600);
const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 3600);

/// It ends with the server that issued it, which other servers know by its lease.
#[derive(Serialize, Deserialize)]
struct Session {
    actor: String,
    until: Timestamp,
    process: u64,
    lease: Option<i64>,
    nonce: u64,
}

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
    let ticket = seal(host, LINK, &(&host.actor, until, rand::random::<u64>()));
    Ok((format!("{}/#ticket={ticket}", admin_url(host)?), until))
}

/// Spends a ticket, and returns the token of a new session.
pub async fn sign_in(host: &Host, ticket: &str) -> Result<String> {
    let invalid =
        || Reason::Unauthenticated.because("this link is used or has expired; run `writ console` for a new one");
    let opened = open::<(String, Timestamp, u64)>(host, LINK, ticket);
    let ((maker, until, _), id) = opened.filter(|((_, until, _), _)| Timestamp::now() <= *until).ok_or_else(invalid)?;
    match host.store.spend_proof(id, until).await {
        Err(store::Error::Conflict) => return Err(invalid().into()),
        spent => spent?,
    }
    let actor = format!("console:{maker}");
    host.acting(actor.clone()).record("console.sign-in", None).await?;
    let until = Timestamp::now().plus(SESSION_LIFETIME);
    let session = Session { actor, until, process: host.opened.1, lease: host.store.lease(), nonce: rand::random() };
    Ok(seal(host, SESSION, &session))
}

/// The name that the audit trail gives the holder of `token`, if that is a session which has not ended.
pub async fn session_actor(host: &Host, token: &str) -> Result<Option<String>> {
    let Some((session, id)) = open::<Session>(host, SESSION, token) else { return Ok(None) };
    let has_its_server = match session.lease {
        _ if session.process == host.opened.1 => true,
        Some(lease) => host.store.is_leased(lease).await?,
        None => false,
    };
    let is_live = has_its_server && Timestamp::now() < session.until && !host.store.is_spent(id, session.until).await?;
    Ok(is_live.then_some(session.actor))
}

pub async fn sign_out(host: &Host, token: &str) -> Result<()> {
    let Some((session, id)) = open::<Session>(host, SESSION, token) else { return Ok(()) };
    match host.store.spend_proof(id, session.until).await {
        Err(store::Error::Conflict) => Ok(()),
        spent => Ok(spent?),
    }
}

fn seal(host: &Host, purpose: &str, terms: &impl Serialize) -> String {
    hex::encode(host.master.seal(purpose, Json::of(terms).as_str().as_bytes()).0)
}

/// Also returns a digest of the terms, which is the same however the token is spelled.
fn open<T: DeserializeOwned>(host: &Host, purpose: &str, token: &str) -> Option<(T, Digest)> {
    let json = host.master.open(purpose, &Sealed(String::from_utf8(hex::decode(token).ok()?).ok()?))?;
    Some((serde_json::from_slice(&json).ok()?, Digest::of(&json)))
}
