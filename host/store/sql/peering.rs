//! The tables of handshakes, proofs, contacts and exchanges.

use super::db::{Db, filter};
use super::value::{Param, values};
use crate::a2a::{Json, TaskId, Timestamp};
use crate::policy::PeerId;
use crate::store::{Challenge, Contact, Error, Exchange, ExchangeQuery, Result};
use crate::trust::{Digest, Sealed};

/// A real handshake is over long before this many more have begun.
const MAX_CHALLENGES: i64 = 10_000;

pub(super) fn put_challenge(db: &dyn Db, nonce: &str, challenge: &Challenge) -> Result<()> {
    let sql = "INSERT INTO challenges (nonce, body) VALUES (?, ?) RETURNING row";
    let row = db.number(sql, values![nonce.as_bytes(), Json::of(challenge)])?;
    db.defer("DELETE FROM challenges WHERE row <= ?", values![row - MAX_CHALLENGES])
}

pub(super) fn take_challenge(db: &dyn Db, nonce: &str) -> Result<Option<Challenge>> {
    let body = db.one::<String>("DELETE FROM challenges WHERE nonce = ? RETURNING body", values![nonce.as_bytes()])?;
    Ok(body.map(|body| serde_json::from_str(&body)).transpose()?)
}

pub(super) fn spend_proof(db: &dyn Db, statement: Digest, until: Timestamp) -> Result<()> {
    let spent =
        db.execute("INSERT INTO spent_proofs VALUES (?, ?) ON CONFLICT DO NOTHING", values![until, statement])?;
    if spent == 0 { Err(Error::Conflict) } else { Ok(()) }
}

pub(super) fn is_spent(db: &dyn Db, statement: Digest, until: Timestamp) -> Result<bool> {
    let sql = "SELECT count(*) FROM spent_proofs WHERE until = ? AND statement = ?";
    Ok(db.number(sql, values![until, statement])? > 0)
}

pub(super) fn note_contact(db: &dyn Db, peer: PeerId, Contact { seen, error, session }: &Contact) -> Result<()> {
    let sql = "INSERT INTO contacts SELECT id, ?2, ?3, ?4, ?5 FROM peers WHERE id = ?1 ON CONFLICT (peer) DO UPDATE SET
               seen = coalesce(excluded.seen, contacts.seen), failed = coalesce(excluded.failed, contacts.failed),
               error = coalesce(excluded.error, contacts.error), session = coalesce(excluded.session, contacts.session)";
    let (failed, error) = error.as_ref().map(|(time, error)| (time, error.as_bytes())).unzip();
    db.defer(sql, values![peer.0, seen, failed, error, session.as_ref().map(|session| &session.0)])
}

pub(super) fn contact(db: &dyn Db, peer: PeerId) -> Result<Contact> {
    let found = db.one("SELECT seen, failed, error, session FROM contacts WHERE peer = ?", values![peer.0])?;
    let (seen, failed, error, session): (_, Option<_>, _, Option<_>) = found.unwrap_or_default();
    Ok(Contact { seen, error: failed.zip(error), session: session.map(Sealed) })
}

pub(super) fn put_exchange(db: &dyn Db, exchange: &Exchange) -> Result<()> {
    let Exchange { id, agent, peer, time, context, task, sender, started_by, .. } = exchange;
    let sender = sender.as_ref().map(Json::of);
    let body = Json::of(exchange);
    db.defer(
        "INSERT INTO exchanges SELECT ?, ?, id, ?, ?, ?, ?, ?, ? FROM peers WHERE id = ?
            ON CONFLICT (id) DO UPDATE SET context = excluded.context, task = excluded.task, body = excluded.body",
        values![id.as_bytes(), agent.0, time, bytes(context), bytes(task), sender, body, started_by, peer.0],
    )
}

pub(super) fn take_started_by(db: &dyn Db, task: TaskId) -> Result<Vec<Exchange>> {
    let sql = "UPDATE exchanges SET started_by = NULL WHERE started_by = ? AND task IS NOT NULL RETURNING body";
    db.map(sql, values![task], |row| Ok(serde_json::from_str(&row.take::<String>()?)?))
}

pub(super) fn exchanges(db: &dyn Db, query: &ExchangeQuery) -> Result<Vec<Exchange>> {
    let peer = query.peer.map(|peer| peer.0);
    let sender = query.sender.as_ref().map(Json::of);
    let context = bytes(&query.context);
    let task = bytes(&query.task);
    let conditions = ["agent = ?", "peer = ?", "context = ?", "task = ?", "sender = ?"];
    let (condition, mut values) = filter(&conditions, values![query.agent.0, peer, context, task, sender]);
    values.push(query.limit.value());
    let sql = format!("SELECT body FROM exchanges WHERE {condition} ORDER BY time DESC LIMIT ?");
    db.map(&sql, &values, |row| Ok(serde_json::from_str(&row.take::<String>()?)?))
}

pub(super) fn count_exchanges(db: &dyn Db, peer: PeerId) -> Result<u64> {
    db.number("SELECT count(*) FROM exchanges WHERE peer = ?", values![peer.0]).map(i64::unsigned_abs)
}

fn bytes(text: &Option<String>) -> Option<&[u8]> {
    text.as_ref().map(String::as_bytes)
}
