//! The policy's tables.

use rusqlite::{Connection, OptionalExtension, params};
use serde::de::DeserializeOwned;

use crate::a2a::Timestamp;
use crate::policy::{AgentId, Contents, Policy, SkillId};
use crate::store::{Edit, Error, Result};
use crate::trust::Digest;

pub(super) fn generation(db: &Connection) -> Result<i64> {
    Ok(db.prepare_cached("SELECT generation FROM host")?.query_row([], |row| row.get(0))?)
}

pub(super) fn load(db: &Connection) -> Result<Policy> {
    let default_agent: Option<i64> = db.query_row("SELECT default_agent FROM host", [], |row| row.get(0))?;
    Ok(Policy::new(Contents {
        generation: generation(db)?,
        default_agent: default_agent.map(AgentId),
        agents: bodies(db, "agents")?,
        skills: bodies(db, "skills")?,
        peers: bodies(db, "peers")?,
        secrets: bodies(db, "secrets")?,
        models: bodies(db, "models")?,
        api_keys: bodies(db, "api_keys")?,
        trust: serde_json::from_str(&db.query_row("SELECT trust FROM host", [], |row| row.get::<_, String>(0))?)?,
        folders: db
            .prepare("SELECT name FROM peer_folders")?
            .query_map([], |row| row.get(0))?
            .collect::<rusqlite::Result<_>>()?,
    }))
}

pub(super) fn change(db: &Connection, based_on: i64, edits: &[Edit]) -> Result<()> {
    if db.execute("UPDATE host SET generation = generation + 1 WHERE generation = ?", [based_on])? == 0 {
        return Err(Error::Conflict);
    }
    edits.iter().try_for_each(|edit| apply(db, edit))
}

pub(super) fn file(db: &Connection, digest: Digest) -> Result<Option<Vec<u8>>> {
    Ok(db.query_row("SELECT bytes FROM files WHERE digest = ?", [digest.0], |row| row.get(0)).optional()?)
}

pub(super) fn versions(db: &Connection, skill: SkillId) -> Result<Vec<(Digest, Timestamp)>> {
    let mut select = db.prepare("SELECT digest, added FROM skill_versions WHERE skill = ? ORDER BY added")?;
    Ok(select
        .query_map([skill.0], |row| Ok((Digest(row.get(0)?), Timestamp::from_millis(row.get(1)?))))?
        .collect::<rusqlite::Result<_>>()?)
}

fn apply(db: &Connection, edit: &Edit) -> Result<()> {
    // An upsert, because REPLACE would delete the row first, and what hangs off it too.
    const UPSERT: &str = "ON CONFLICT (id) DO UPDATE SET body = excluded.body";
    const DROP_UNUSED_FILES: &str = "DELETE FROM files WHERE digest NOT IN (SELECT digest FROM skill_versions)";
    match edit {
        Edit::PutAgent(agent) => db.execute(
            &format!("INSERT INTO agents VALUES (?, ?) {UPSERT}"),
            (agent.id.0, serde_json::to_string(agent)?),
        )?,
        Edit::RemoveAgent(id) => {
            db.execute("DELETE FROM agents WHERE id = ?", [id.0])?;
            db.execute(DROP_UNUSED_FILES, [])?
        }
        Edit::SetDefaultAgent(id) => db.execute("UPDATE host SET default_agent = ?", [id.0])?,
        Edit::AddFile(file) => {
            db.execute("INSERT OR IGNORE INTO files VALUES (?, ?)", (file.manifest().digest.0, file.bytes()))?
        }
        Edit::PutSkill(skill) => {
            let row = (skill.id.0, skill.agent.0, serde_json::to_string(skill)?);
            db.execute(&format!("INSERT INTO skills VALUES (?, ?, ?) {UPSERT}"), row)?;
            let mut insert = db.prepare_cached("INSERT OR IGNORE INTO skill_versions VALUES (?, ?, ?)")?;
            let digests = std::iter::once(skill.digest).chain(skill.pending.as_ref().map(|pending| pending.digest));
            digests
                .map(|digest| insert.execute(params![skill.id.0, digest.0, Timestamp::now().millis()]))
                .sum::<rusqlite::Result<_>>()?
        }
        Edit::RemoveSkill(id) => {
            db.execute("DELETE FROM skills WHERE id = ?", [id.0])?;
            db.execute(DROP_UNUSED_FILES, [])?
        }
        Edit::PutPeer(peer) => {
            db.execute("INSERT OR IGNORE INTO peer_folders VALUES (?)", [&peer.folder])?;
            let row = (peer.id.0, peer.agent.0, serde_json::to_string(peer)?);
            db.execute(&format!("INSERT INTO peers VALUES (?, ?, ?) {UPSERT}"), row)?
        }
        Edit::PutSecret(secret) => {
            db.execute("REPLACE INTO secrets VALUES (?, ?)", (&secret.name, serde_json::to_string(secret)?))?
        }
        Edit::PutModel(model) => {
            db.execute("REPLACE INTO models VALUES (?, ?)", (&model.name, serde_json::to_string(model)?))?
        }
        Edit::PutApiKey(key) => {
            db.execute("REPLACE INTO api_keys VALUES (?, ?)", (&key.name, serde_json::to_string(key)?))?
        }
        Edit::RemoveApiKey(name) => db.execute("DELETE FROM api_keys WHERE name = ?", [name])?,
        Edit::SetTrust(trust) => db.execute("UPDATE host SET trust = ?", [serde_json::to_string(trust)?])?,
        Edit::RemoveModel(name) => db.execute("DELETE FROM models WHERE name = ?", [name])?,
        Edit::RemoveSecret(name) => db.execute("DELETE FROM secrets WHERE name = ?", [name])?,
        Edit::RemovePeer(id) => {
            db.execute("DELETE FROM kv_spaces WHERE owner = ?", [id.0])?;
            db.execute("DELETE FROM peers WHERE id = ?", [id.0])?
        }
    };
    Ok(())
}

fn bodies<T: DeserializeOwned>(db: &Connection, table: &str) -> Result<Vec<T>> {
    let mut select = db.prepare(&format!("SELECT body FROM {table}"))?;
    let bodies = select.query_map([], |row| row.get::<_, String>(0))?;
    bodies.map(|body| Ok(serde_json::from_str(&body?)?)).collect()
}
