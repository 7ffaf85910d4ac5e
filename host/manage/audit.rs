//! Reading and verifying the audit trail.

use serde::Serialize;

use super::{Error, Host, Result};
use crate::a2a::Timestamp;
use crate::audit::{Break, Category, Decision, Record, Verifier};
use crate::trust::{Digest, Fingerprint};

/// Which records to show. Names are matched as they were recorded, so removed ones can be looked up too.
#[derive(Default)]
pub struct AuditFilter {
    pub agent: Option<String>,
    pub category: Option<Category>,
    pub peer: Option<String>,
    pub skill: Option<String>,
    pub task: Option<String>,
    pub denied: bool,
    pub since: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct Verified {
    pub chain: String,
    /// Of the key that signed it.
    pub fingerprint: Fingerprint,
    pub records: i64,
    /// The last record's hash. Kept elsewhere, it shows later whether the end was cut off.
    pub head: Digest,
}

impl Host {
    /// The matching records of the page behind `cursor`, which moves on. `None` at the end of the trail.
    pub async fn audit_page(&self, filter: &AuditFilter, cursor: &mut i64) -> Result<Option<Vec<Record>>> {
        let links = self.store.audit_links(*cursor).await?;
        let Some(last) = links.last() else { return Ok(None) };
        *cursor = last.seq;
        let mut records = Vec::new();
        for link in links {
            let unreadable =
                |_| Error::Refused(format!("audit record {} cannot be read; run `writ audit verify`", link.seq));
            records.extend(
                Some(serde_json::from_slice(&link.body).map_err(unreadable)?).filter(|record| filter.matches(record)),
            );
        }
        Ok(Some(records))
    }

    /// The key comes from under the master key, so whoever can only write to the store cannot swap it.
    pub async fn verify_audit(&self) -> Result<std::result::Result<Verified, Break>> {
        let (chain, key) = self.store.audit_chain();
        let (mut verifier, mut cursor) = (Verifier::new(chain, key), i64::MIN);
        loop {
            let links = self.store.audit_links(cursor).await?;
            if let Err(broken) = links.iter().try_for_each(|link| verifier.check(link)) {
                return Ok(Err(broken));
            }
            let Some(last) = links.last() else { break };
            cursor = last.seq;
        }
        let fingerprint = key.fingerprint();
        Ok(verifier.finish().map(|head| Verified {
            chain: head.chain,
            fingerprint,
            records: head.seq,
            head: head.hash,
        }))
    }
}

impl AuditFilter {
    fn matches(&self, record: &Record) -> bool {
        let names = [
            (&self.agent, &record.agent),
            (&self.peer, &record.peer),
            (&self.skill, &record.skill),
            (&self.task, &record.task),
        ];
        names.iter().all(|(wanted, found)| wanted.is_none() || wanted == found)
            && self.category.is_none_or(|category| category == record.category)
            && (!self.denied || record.decision == Decision::Denied)
            && self.since.is_none_or(|since| record.time >= since)
    }
}
