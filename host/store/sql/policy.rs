//! The policy's tables.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::db::Db;
use super::value::values;
use crate::a2a::{Json, Timestamp};
use crate::policy::{AgentId, Contents, SkillId};
use crate::store::{Edit, Error, Result};
use crate::trust::Digest;

pub(super) fn generation(db: &dyn Db) -> Result<i64> {
    db.number("SELECT generation FROM host", &[])
}

/// The policy as the database has it, byte for byte.
#[derive(Default, Serialize)]
pub(super) struct Rows {
    generation: i64,
    default_agent: Option<i64>,
    trust: String,
    approval_pins: String,
    /// Each of these is sorted, since the two databases order text differently.
    agents: Vec<String>,
    skills: Vec<String>,
    peers: Vec<String>,
    secrets: Vec<String>,
    models: Vec<String>,
    api_keys: Vec<String>,
    folders: Vec<String>,
}

impl Rows {
    pub fn read(db: &dyn Db) -> Result<Self> {
        let host = db.one("SELECT generation, default_agent, trust, approval_pins FROM host", &[])?;
        let (generation, default_agent, trust, approval_pins) = host.unwrap_or_default();
        let sorted = |column: &str, table: &str| {
            let mut texts = db.all::<String>(&format!("SELECT {column} FROM {table}"), &[])?;
            texts.sort_unstable();
            Ok::<_, Error>(texts)
        };
        Ok(Self {
            generation,
            default_agent,
            trust,
            approval_pins,
            agents: sorted("body", "agents")?,
            skills: sorted("body", "skills")?,
            peers: sorted("body", "peers")?,
            secrets: sorted("body", "secrets")?,
            models: sorted("body", "models")?,
            api_keys: sorted("body", "api_keys")?,
            folders: sorted("name", "peer_folders")?,
        })
    }

    /// The `policy` of an audit record. Stored records hold it, so how it is worked out changes only with a migration.
    pub fn binding(&self) -> String {
        format!("{}:{}", self.generation, Digest::of(Json::of(self).as_str().as_bytes()))
    }

    /// Whether this is a store to which no change has been made.
    pub fn is_new(&self) -> bool {
        let empty = || "{}".to_owned();
        self.binding() == Self { trust: empty(), approval_pins: empty(), ..Self::default() }.binding()
    }

    pub fn parse(self) -> Result<Contents> {
        Ok(Contents {
            generation: self.generation,
            default_agent: self.default_agent.map(AgentId),
            agents: parse_all(&self.agents)?,
            skills: parse_all(&self.skills)?,
            peers: parse_all(&self.peers)?,
            secrets: parse_all(&self.secrets)?,
            models: parse_all(&self.models)?,
            api_keys: parse_all(&self.api_keys)?,
            trust: serde_json::from_str(&self.trust)?,
            approval_pins: serde_json::from_str(&self.approval_pins)?,
            folders: self.folders.into_iter().collect(),
        })
    }
}

pub(super) fn change(db: &dyn Db, based_on: i64, edits: &[Edit]) -> Result<()> {
    if db.execute("UPDATE host SET generation = generation + 1 WHERE generation = ?", values![based_on])? == 0 {
        return Err(Error::Conflict);
    }
    edits.iter().try_for_each(|edit| apply(db, edit))
}

/// Moves the generation past both itself and `bound`.
pub(super) fn skip_generations(db: &dyn Db, bound: i64) -> Result<()> {
    db.defer("UPDATE host SET generation = ?", values![generation(db)?.max(bound).saturating_add(1)])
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
        Edit::SetApprovalPins(pins) => db.defer("UPDATE host SET approval_pins = ?", values![Json::of(pins)]),
        Edit::SetTrust(trust) => db.defer("UPDATE host SET trust = ?", values![Json::of(trust)]),
    }
}

fn put_named(db: &dyn Db, table: &str, name: &str, body: &impl Serialize) -> Result<()> {
    let sql = format!("INSERT INTO {table} VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET body = excluded.body");
    db.defer(&sql, values![name, Json::of(body)])
}

fn parse_all<T: DeserializeOwned>(bodies: &[String]) -> Result<Vec<T>> {
    bodies.iter().map(|body| Ok(serde_json::from_str(body)?)).collect()
}
