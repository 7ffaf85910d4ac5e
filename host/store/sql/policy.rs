//! The policy's tables.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::db::Db;
use super::value::values;
use crate::a2a::{Json, Timestamp};
use crate::policy::{AgentId, Contents, Policy, SkillId};
use crate::store::{Edit, Error, Result};
use crate::trust::Digest;

pub(super) fn generation(db: &dyn Db) -> Result<i64> {
    db.number("SELECT generation FROM host", &[])
}

pub(super) fn load(db: &dyn Db) -> Result<Policy> {
    let host = db.one("SELECT generation, default_agent, trust FROM host", &[])?;
    let (generation, default_agent, trust): (_, Option<_>, String) = host.unwrap_or_default();
    Ok(Policy::new(Contents {
        generation,
        default_agent: default_agent.map(AgentId),
        agents: bodies(db, "agents")?,
        skills: bodies(db, "skills")?,
        peers: bodies(db, "peers")?,
        secrets: bodies(db, "secrets")?,
        models: bodies(db, "models")?,
        api_keys: bodies(db, "api_keys")?,
        trust: serde_json::from_str(&trust)?,
        folders: db.all("SELECT name FROM peer_folders", &[])?.into_iter().collect(),
    }))
}

pub(super) fn change(db: &dyn Db, based_on: i64, edits: &[Edit]) -> Result<()> {
    if db.execute("UPDATE host SET generation = generation + 1 WHERE generation = ?", values![based_on])? == 0 {
        return Err(Error::Conflict);
    }
    edits.iter().try_for_each(|edit| apply(db, edit))
}

pub(super) fn file(db: &dyn Db, digest: Digest) -> Result<Option<Vec<u8>>> {
    db.one("SELECT bytes FROM files WHERE digest = ?", values![digest])
}

pub(super) fn versions(db: &dyn Db, skill: SkillId) -> Result<Vec<(Digest, Timestamp)>> {
    db.all("SELECT digest, added FROM skill_versions WHERE skill = ? ORDER BY added", values![skill.0])
}

fn apply(db: &dyn Db, edit: &Edit) -> Result<()> {
    const DROP_UNUSED_FILES: &str = "DELETE FROM files WHERE digest NOT IN (SELECT digest FROM skill_versions)";
    const UPSERT: &str = "ON CONFLICT (id) DO UPDATE SET body = excluded.body";
    let remove = |table: &str, name: &str| db.defer(&format!("DELETE FROM {table} WHERE name = ?"), values![name]);
    match edit {
        Edit::PutAgent(agent) => {
            db.defer(&format!("INSERT INTO agents VALUES (?, ?) {UPSERT}"), values![agent.id.0, Json::of(agent)])
        }
        Edit::RemoveAgent(id) => {
            db.defer("DELETE FROM agents WHERE id = ?", values![id.0])?;
            db.defer(DROP_UNUSED_FILES, &[])
        }
        Edit::SetDefaultAgent(id) => db.defer("UPDATE host SET default_agent = ?", values![id.0]),
        Edit::AddFile(file) => db.defer(
            "INSERT INTO files VALUES (?, ?) ON CONFLICT DO NOTHING",
            values![file.manifest().digest, file.bytes()],
        ),
        Edit::PutSkill(skill) => {
            let sql = format!("INSERT INTO skills VALUES (?, ?, ?) {UPSERT}");
            db.defer(&sql, values![skill.id.0, skill.agent.0, Json::of(skill)])?;
            let sql = "INSERT INTO skill_versions VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
            let mut digests = std::iter::once(skill.digest).chain(skill.pending.as_ref().map(|pending| pending.digest));
            digests.try_for_each(|digest| db.defer(sql, values![skill.id.0, digest, Timestamp::now()]))
        }
        Edit::RemoveSkill(id) => {
            db.defer("DELETE FROM skills WHERE id = ?", values![id.0])?;
            db.defer(DROP_UNUSED_FILES, &[])
        }
        Edit::PutPeer(peer) => {
            db.defer("INSERT INTO peer_folders VALUES (?) ON CONFLICT DO NOTHING", values![peer.folder])?;
            db.defer(
                &format!("INSERT INTO peers VALUES (?, ?, ?) {UPSERT}"),
                values![peer.id.0, peer.agent.0, Json::of(peer)],
            )
        }
        Edit::RemovePeer(id) => {
            db.defer("DELETE FROM kv_spaces WHERE owner = ?", values![id.0])?;
            db.defer("DELETE FROM peers WHERE id = ?", values![id.0])
        }
        Edit::PutSecret(secret) => put_named(db, "secrets", &secret.name, secret),
        Edit::RemoveSecret(name) => remove("secrets", name),
        Edit::PutModel(model) => put_named(db, "models", &model.name, model),
        Edit::RemoveModel(name) => remove("models", name),
        Edit::PutApiKey(key) => put_named(db, "api_keys", &key.name, key),
        Edit::RemoveApiKey(name) => remove("api_keys", name),
        Edit::SetTrust(trust) => db.defer("UPDATE host SET trust = ?", values![Json::of(trust)]),
    }
}

fn put_named(db: &dyn Db, table: &str, name: &str, body: &impl Serialize) -> Result<()> {
    let sql = format!("INSERT INTO {table} VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET body = excluded.body");
    db.defer(&sql, values![name, Json::of(body)])
}

fn bodies<T: DeserializeOwned>(db: &dyn Db, table: &str) -> Result<Vec<T>> {
    db.map(&format!("SELECT body FROM {table}"), &[], |row| Ok(serde_json::from_str(&row.take::<String>()?)?))
}
