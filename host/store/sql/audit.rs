//! The audit table. A row's `seq` holds its chain's number in the high bits, and its place in that chain in the rest.
//!
//! On SQLite every process appends to chain 0. On PostgreSQL each writer has a chain to itself, and chain 0 registers them.

use std::cell::Cell;

use super::db::{Db, Lock, marks};
use super::grant_records;
use super::value::{Param, Value, values};
use crate::a2a::new_id;
use crate::audit::{Head, Link, Record, Unchained, chain_name};
use crate::store::{AUDIT_PAGE, ChainSpan, Error, Result};
use crate::trust::{Digest, MasterKey, PrivateKey, Sealed};

pub(super) const CHAIN_BITS: u32 = 48;
const ROWS_AT_ONCE: usize = 16;

/// What names and signs the host's chains.
pub struct Signer {
    root: String,
    pub(super) key: PrivateKey,
    /// The hash that it signed last, whose signature it therefore need not check.
    last_signed: Cell<Option<Digest>>,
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
        let opened = row.and_then(|(root, sealed)| {
            Some(Self { root, key: PrivateKey::unseal(&Sealed(sealed), master)?, last_signed: Cell::new(None) })
        });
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
                [0, new].into_iter().try_for_each(|chain| self.append(db, chain, [&Record::of_new_chain(new).into()]))
            })
        })
    }

    pub(super) fn append<'a>(
        &self,
        db: &dyn Db,
        chain: usize,
        records: impl IntoIterator<Item = &'a Unchained>,
    ) -> Result<()> {
        let remark;
        let mut records = Vec::from_iter(records);
        if records.is_empty() {
            return Ok(());
        }
        let (mut head, is_signed) = self.head(db, chain)?;
        // A signature vouches for all that comes before it, so it must not cover someone else's records unremarked.
        if !is_signed {
            tracing::error!("the end of the audit trail was changed past Writ; run `writ audit verify`");
            remark = Record::of_unsigned_end(head.seq).into();
            records.insert(0, &remark);
        }
        let links = head.extend(&records, &self.key);
        self.last_signed.set(Some(head.hash));
        for links in links.chunks(ROWS_AT_ONCE) {
            let row = |link: &'_ Link| Value::Int(base(chain) + link.seq);
            let rows = links.iter().flat_map(|link| {
                [row(link), Value::Text(link.body[..].into()), link.hash.value(), link.signature.value()]
            });
            let sql = format!("INSERT INTO audit VALUES {}", vec![marks(4); links.len()].join(", "));
            db.defer(&sql, &Vec::from_iter(rows))?;
        }
        let mut latest = grant_records::Latest::default();
        links
            .iter()
            .zip(records)
            .for_each(|(link, record)| latest.note(base(chain) + link.seq, record.kind_for_grants));
        latest.write(db)
    }

    /// The end of a chain, and whether this host signed it. It is read each time, since another process may have moved it.
    fn head(&self, db: &dyn Db, chain: usize) -> Result<(Head, bool)> {
        let start = Head::start(chain_name(&self.root, chain));
        let sql = "SELECT seq, hash, signature FROM audit WHERE seq > ? AND seq < ? ORDER BY seq DESC LIMIT 1";
        let last = db.one::<(i64, Digest, Option<Vec<u8>>)>(sql, values![base(chain), base(chain + 1)])?;
        let Some((row, hash, signature)) = last else { return Ok((start, true)) };
        let head = Head { seq: row - base(chain), hash, ..start };
        let is_signed = self.last_signed.get() == Some(hash)
            || signature.is_some_and(|signature| head.is_signed(&signature, &self.key.public()));
        Ok((head, is_signed))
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
    db.defer("DELETE FROM grant_records WHERE chain = ? AND seq <= ?", values![chain, last])?;
    db.defer("DELETE FROM audit WHERE seq > ? AND seq <= ?", values![base(chain), last])
}

fn base(chain: usize) -> i64 {
    (chain as i64).saturating_mul(1 << CHAIN_BITS)
}
