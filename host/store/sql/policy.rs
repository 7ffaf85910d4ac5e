//! The policy's tables.

use std::cell::Cell;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};

use super::db::Db;
use super::value::{FromRow, values};
use crate::a2a::{Json, Timestamp};
use crate::policy::{Agent, AgentId, ApiKey, Contents, McpServer, Model, Peer, Secret, Skill, SkillId};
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
    agents: Vec<Row>,
    skills: Vec<Row>,
    peers: Vec<Row>,
    secrets: Vec<Row>,
    models: Vec<Row>,
    api_keys: Vec<Row>,
    folders: Vec<String>,
    #[serde(skip)]
    mcp_servers: Vec<Row>,
    /// The `policy` of an audit record. Stored records hold it, so how it is worked out changes only with a migration.
    #[serde(skip)]
    pub binding: String,
}

/// What a binding is the hash of, as JSON.
#[derive(Serialize)]
struct Bound<'a, V> {
    #[serde(flatten)]
    rows: &'a Rows,
    versions: V,
    /// Left out while it is empty, so that the bindings of stores from before this table still hold.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    mcp_servers: &'a [Row],
}

/// Every version that a skill has had. The list grows with each upgrade, so it is hashed as it is read, and never held.
struct Versions<'a> {
    db: &'a dyn Db,
    failure: Cell<Option<Error>>,
}

impl Serialize for Versions<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        let mut written = Ok(());
        let read =
            self.db.each("SELECT skill, digest FROM skill_versions ORDER BY skill, digest", &[], &mut |mut row| {
                let version: (i64, Digest) = row.take()?;
                if written.is_ok() {
                    written = list.serialize_element(&version);
                }
                Ok(())
            });
        self.failure.set(read.err());
        written.and_then(|()| list.end())
    }
}

/// The columns by which a change finds the row, as one text, and its body.
type Row = (String, String);

impl Rows {
    pub fn read(db: &dyn Db) -> Result<Self> {
        let host = db.one("SELECT generation, default_agent, trust, approval_pins FROM host", &[])?;
        let (generation, default_agent, trust, approval_pins) = host.unwrap_or_default();
        let rows = Self {
            generation,
            default_agent,
            trust,
            approval_pins,
            agents: sorted(db, "SELECT CAST(id AS TEXT), body FROM agents")?,
            skills: sorted(db, "SELECT agent || '/' || id, body FROM skills")?,
            peers: sorted(db, "SELECT agent || '/' || id, body FROM peers")?,
            secrets: sorted(db, "SELECT name, body FROM secrets")?,
            models: sorted(db, "SELECT name, body FROM models")?,
            api_keys: sorted(db, "SELECT name, body FROM api_keys")?,
            folders: sorted(db, "SELECT name FROM peer_folders")?,
            mcp_servers: sorted(db, "SELECT name, body FROM mcp_servers")?,
            binding: String::new(),
        };
        let versions = Versions { db, failure: Cell::new(None) };
        let binding = rows.binding_with(&versions);
        versions.failure.take().map_or(Ok(Self { binding, ..rows }), Err)
    }

    fn binding_with(&self, versions: impl Serialize) -> String {
        let bound = Bound { rows: self, versions, mcp_servers: &self.mcp_servers };
        format!("{}:{}", self.generation, Digest::of_json(&bound))
    }

    /// Whether this is a store to which no change has been made.
    pub fn is_new(&self) -> bool {
        let empty = || "{}".to_owned();
        self.binding == Self { trust: empty(), approval_pins: empty(), ..Self::default() }.binding_with([(); 0])
    }

    pub fn parse(self) -> Result<Contents> {
        Ok(Contents {
            generation: self.generation,
            default_agent: self.default_agent.map(AgentId),
            agents: parse_all("agents", &self.agents, |agent: &Agent| agent.id.0.to_string())?,
            skills: parse_all("skills", &self.skills, |skill: &Skill| format!("{}/{}", skill.agent.0, skill.id.0))?,
            peers: parse_all("peers", &self.peers, |peer: &Peer| format!("{}/{}", peer.agent.0, peer.id.0))?,
            secrets: parse_all("secrets", &self.secrets, |secret: &Secret| secret.name.clone())?,
            models: parse_all("models", &self.models, |model: &Model| model.name.clone())?,
            mcp_servers: parse_all("mcp_servers", &self.mcp_servers, |server: &Arc<McpServer>| server.name.clone())?,
            api_keys: parse_all("api_keys", &self.api_keys, |key: &ApiKey| key.name.clone())?,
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
            db.defer("DELETE FROM kv_spaces WHERE owner = ?1 OR peer = ?1", values![id.0])?;
            db.defer("DELETE FROM peers WHERE id = ?", values![id.0])
        }
        Edit::PutSecret(secret) => put_named(db, "secrets", &secret.name, secret),
        Edit::RemoveSecret(name) => remove("secrets", name),
        Edit::PutModel(model) => put_named(db, "models", &model.name, model),
        Edit::RemoveModel(name) => remove("models", name),
        Edit::PutMcpServer(server) => put_named(db, "mcp_servers", &server.name, server),
        Edit::RemoveMcpServer(name) => remove("mcp_servers", name),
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

fn sorted<T: FromRow + Ord>(db: &dyn Db, sql: &str) -> Result<Vec<T>> {
    let mut rows = db.all(sql, &[])?;
    rows.sort_unstable();
    Ok(rows)
}

/// A row that is stored under another key than its body's could never be changed or removed, so it cannot be accepted.
fn parse_all<T: DeserializeOwned>(table: &str, rows: &[Row], key_of: impl Fn(&T) -> String) -> Result<Vec<T>> {
    let parse = |(key, body): &Row| {
        let item = serde_json::from_str(body)?;
        match key_of(&item) {
            own if own == *key => Ok(item),
            own => Err(Error::Unusable(format!(
                "the row {own:?} of the table {table} is stored under {key:?}, so it was changed past Writ; set that \
                 back, or restore a backup"
            ))),
        }
    };
    rows.iter().map(parse).collect()
}
