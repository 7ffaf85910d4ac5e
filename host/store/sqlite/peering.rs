//! The tables of handshakes, proofs, contacts and exchanges.

use std::time::Duration;

use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, params, params_from_iter};

use crate::a2a::Timestamp;
use crate::policy::PeerId;
use crate::store::{Challenge, Contact, Error, Exchange, ExchangeQuery, Result};
use crate::trust::{Digest, Sealed};

/// A real handshake is over long before this many more have begun.
const MAX_CHALLENGES: i64 = 10_000;
/// Keeps a proof spent although the clock was set back, or its request was long on the way here.
const MARGIN: Duration = Duration::from_secs(60);

pub(super) fn put_challenge(db: &Connection, nonce: &str, challenge: &Challenge) -> Result<()> {
    let mut insert = db.prepare_cached("INSERT INTO challenges VALUES (NULL, ?, ?)")?;
    let row = insert.insert((nonce.as_bytes(), serde_json::to_string(challenge)?))?;
    db.prepare_cached("DELETE FROM challenges WHERE row <= ?")?.execute([row - MAX_CHALLENGES])?;
    Ok(())
}

pub(super) fn take_challenge(db: &Connection, nonce: &str) -> Result<Option<Challenge>> {
    let mut delete = db.prepare_cached("DELETE FROM challenges WHERE nonce = ? RETURNING body")?;
    let body: Option<String> = delete.query_row([nonce.as_bytes()], |row| row.get(0)).optional()?;
    Ok(body.map(|body| serde_json::from_str(&body)).transpose()?)
}

pub(super) fn spend_proof(db: &Connection, statement: Digest, until: Timestamp) -> Result<()> {
    if db.prepare_cached("INSERT OR IGNORE INTO spent_proofs VALUES (?, ?)")?.execute((until.millis(), statement.0))?
        == 0
    {
        return Err(Error::Conflict);
    }
    db.prepare_cached("DELETE FROM spent_proofs WHERE until < ?")?
        .execute([Timestamp::now().minus(MARGIN).millis()])?;
    Ok(())
}

pub(super) fn note_contact(db: &Connection, peer: PeerId, Contact { seen, error, session }: &Contact) -> Result<()> {
    let sql = "INSERT INTO contacts SELECT id, ?2, ?3, ?4, ?5 FROM peers WHERE id = ?1 ON CONFLICT DO UPDATE
        SET seen = ifnull(?2, seen), failed = ifnull(?3, failed), error = ifnull(?4, error), session = ifnull(?5, session)";
    let (failed, error) = error.as_ref().map(|(time, error)| (time.millis(), error)).unzip();
    let session = session.as_ref().map(|session| &session.0);
    db.prepare_cached(sql)?.execute(params![peer.0, seen.map(Timestamp::millis), failed, error, session])?;
    Ok(())
}

pub(super) fn contact(db: &Connection, peer: PeerId) -> Result<Contact> {
    let mut select = db.prepare_cached("SELECT seen, failed, error, session FROM contacts WHERE peer = ?")?;
    let found = select.query_row([peer.0], |row| {
        let time = |column: usize| row.get::<_, Option<i64>>(column).map(|millis| millis.map(Timestamp::from_millis));
        Ok(Contact {
            seen: time(0)?,
            error: time(1)?.zip(row.get(2)?),
            session: row.get::<_, Option<_>>(3)?.map(Sealed),
        })
    });
    Ok(found.optional()?.unwrap_or_default())
}

pub(super) fn put_exchange(db: &Connection, exchange: &Exchange) -> Result<()> {
    let Exchange { id, agent, peer, time, context, task, .. } = exchange;
    let (context, task) = (context.as_ref().map(String::as_bytes), task.as_ref().map(String::as_bytes));
    let mut put = db.prepare_cached("REPLACE INTO exchanges SELECT ?, ?, id, ?, ?, ?, ? FROM peers WHERE id = ?")?;
    put.execute(params![id, agent.0, time.millis(), context, task, serde_json::to_string(exchange)?, peer.0])?;
    Ok(())
}

pub(super) fn exchanges(db: &Connection, query: &ExchangeQuery) -> Result<Vec<Exchange>> {
    let bytes = |text: &Option<String>| text.clone().map(|text| text.into_bytes().into());
    let filters: [(&str, Option<Value>); 5] = [
        ("agent = ?", Some(query.agent.0.into())),
        ("peer = ?", query.peer.map(|peer| peer.0.into())),
        ("context = ?", bytes(&query.context)),
        ("task = ?", bytes(&query.task)),
        ("body -> 'sender' = json(?)", query.sender.as_ref().map(serde_json::to_string).transpose()?.map(Value::from)),
    ];
    let (conditions, values): (Vec<_>, Vec<_>) =
        filters.into_iter().filter_map(|(condition, value)| Some((condition, value?))).unzip();
    let sql = format!("SELECT body FROM exchanges WHERE {} ORDER BY time DESC LIMIT ?", conditions.join(" AND "));
    let mut select = db.prepare_cached(&sql)?;
    let values = params_from_iter(values.into_iter().chain([query.limit.into()]));
    select.query_and_then(values, |row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?))?.collect()
}

pub(super) fn prune(db: &Connection, time: Timestamp, most: usize) -> Result<usize> {
    let sql = "DELETE FROM exchanges WHERE rowid IN (SELECT rowid FROM exchanges WHERE time < ? LIMIT ?)";
    Ok(db.prepare_cached(sql)?.execute((time.millis(), most as i64))?)
}
