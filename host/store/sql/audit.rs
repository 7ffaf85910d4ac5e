//! The audit table. A row's `seq` holds its chain's number in the high bits, and its place in that chain in the rest.
//!
//! On SQLite every process appends to chain 0. On PostgreSQL each writer has a chain to itself, and chain 0 registers them.

use super::db::{Db, Lock, marks};
use super::value::{Param, Value, values};
use crate::a2a::new_id;
use crate::audit::{Head, Link, Record, chain_name};
use crate::store::{AUDIT_PAGE, ChainSpan, Error, Result};
use crate::trust::{Digest, MasterKey, PrivateKey, Sealed};

pub(super) const CHAIN_BITS: u32 = 48;
const ROWS_AT_ONCE: usize = 16;

/// What names and signs the host's chains.
pub struct Signer {
    root: String,
    pub(super) key: PrivateKey,
}

impl Signer {
    /// Makes the host's row, unless there is one.
    pub fn create(db: &dyn Db, master: &MasterKey) -> Result<Self> {
        let sql = "INSERT INTO host (id, audit_chain, audit_key) VALUES (1, ?, ?) ON CONFLICT DO NOTHING";
        db.execute(sql, values![new_id(), PrivateKey::generate().seal(master).0])?;
        Self::open(db, master)
    }

    pub fn open(db: &dyn Db, master: &MasterKey) -> Result<Self> {
        let row = db.one("SELECT audit_chain, audit_key FROM host", &[])?;
        let opened =
            row.and_then(|(root, sealed)| Some(Self { root, key: PrivateKey::unseal(&Sealed(sealed), master)? }));
        opened.ok_or_else(|| {
            Error::Unusable(
                "the master key does not open this store; use the master.key or WRIT_MASTER_KEY that it was made with"
                    .to_owned(),
            )
        })
    }

    /// Registers every chain up to that one which is not yet, each with a record in chain 0 and one of its own.
    pub(super) fn register(&self, db: &dyn Db, chain: usize) -> Result<()> {
        db.begin_write(&[Lock::named("chains")])?;
        db.finish(|| {
            (db.number("SELECT max(number) FROM chains", &[])? as usize + 1..=chain).try_for_each(|new| {
                db.defer("INSERT INTO chains (number) VALUES (?)", values![new])?;
                [0, new].into_iter().try_for_each(|chain| self.append(db, chain, [&mut Record::of_new_chain(new)]))
            })
        })
    }

    pub(super) fn append<'a>(
        &self,
        db: &dyn Db,
        chain: usize,
        records: impl IntoIterator<Item = &'a mut Record>,
    ) -> Result<()> {
        let mut records = records.into_iter().peekable();
        if records.peek().is_none() {
            return Ok(());
        }
        // Read each time, since on SQLite another process may have moved the head.
        let mut head = Head::start(chain_name(&self.root, chain));
        let sql = "SELECT seq, hash FROM audit WHERE seq > ? AND seq < ? ORDER BY seq DESC LIMIT 1";
        if let Some((seq, hash)) = db.one::<(i64, _)>(sql, values![base(chain), base(chain + 1)])? {
            head.seq = seq - base(chain);
            head.hash = hash;
        }
        head.extend(records, &self.key).chunks(ROWS_AT_ONCE).try_for_each(|links| {
            let row = |link: &'_ Link| Value::Int(base(chain) + link.seq);
            let rows = links.iter().flat_map(|link| {
                [row(link), Value::Text(link.body[..].into()), link.hash.value(), link.signature.value()]
            });
            let sql = format!("INSERT INTO audit VALUES {}", vec![marks(4); links.len()].join(", "));
            db.defer(&sql, &Vec::from_iter(rows))
        })
    }
}

pub(super) fn links(db: &dyn Db, chain: usize, after: i64) -> Result<Vec<Link>> {
    let sql = "SELECT seq, body, hash, signature FROM audit WHERE seq > ? AND seq < ? ORDER BY seq LIMIT ?";
    db.map(sql, values![base(chain) + after, base(chain + 1), AUDIT_PAGE], |row| {
        Ok(Link { seq: row.take::<i64>()? - base(chain), body: row.take()?, hash: row.take()?, signature: row.take()? })
    })
}

/// What the record `seq` of a chain follows, which may have been pruned.
pub(super) fn head_before(db: &dyn Db, chain: usize, seq: i64) -> Result<Head> {
    let root: String = db.one("SELECT audit_chain FROM host", &[])?.unwrap_or_default();
    let sql = "SELECT hash FROM audit WHERE seq = ?1 UNION ALL SELECT pruned_hash FROM chains WHERE number = ?2 AND pruned = ?3 AND pruned > 0";
    let hash = db.one::<Vec<u8>>(sql, values![base(chain) + seq - 1, chain, seq - 1])?;
    let hash = hash.and_then(|hash| hash.try_into().ok()).map(Digest).unwrap_or_default();
    Ok(Head { chain: chain_name(&root, chain), seq: seq - 1, hash })
}

pub(super) fn spans(db: &dyn Db) -> Result<Vec<ChainSpan>> {
    let root: String = db.one("SELECT audit_chain FROM host", &[])?.unwrap_or_default();
    let with_records = db.number("SELECT max(seq) FROM audit", &[])? >> CHAIN_BITS;
    let highest = db.number("SELECT max(number) FROM chains", &[])?.max(with_records).clamp(0, i16::MAX.into());
    let span = |chain: usize| {
        let mut start = Head::start(chain_name(&root, chain));
        let sql = "SELECT pruned, pruned_hash FROM chains WHERE number = ? AND pruned > 0";
        (start.seq, start.hash) = db.one(sql, values![chain])?.unwrap_or_default();
        let sql = "SELECT max(seq) FROM audit WHERE seq > ? AND seq < ?";
        let last = (db.number(sql, values![base(chain), base(chain + 1)])? - base(chain)).max(0);
        Ok(ChainSpan { start, last })
    };
    (0..=highest as usize).map(span).collect()
}

pub(super) fn prune(db: &dyn Db, chain: usize, through: i64) -> Result<()> {
    let last = base(chain) + through;
    let sql = "INSERT INTO chains SELECT ?, ?, hash FROM audit WHERE seq = ?
               ON CONFLICT (number) DO UPDATE SET pruned = excluded.pruned, pruned_hash = excluded.pruned_hash";
    db.defer(sql, values![chain, through, last])?;
    db.defer("DELETE FROM audit WHERE seq > ? AND seq <= ?", values![base(chain), last])
}

fn base(chain: usize) -> i64 {
    (chain as i64).saturating_mul(1 << CHAIN_BITS)
}
