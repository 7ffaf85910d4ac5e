//! Reading the audit trail.

use super::{Error, Host, Result};
use crate::a2a::Timestamp;
use crate::audit::{Category, Decision, Record};
use crate::store::AUDIT_PAGE;

/// Bounds the work of one search from the end.
const MAX_PAGES: usize = 100;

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

impl Host {
    /// The latest that match, newest first, and the `before` to go on with if the search stopped before the trail's start.
    pub async fn latest_records(
        &self,
        filter: &AuditFilter,
        before: Option<i64>,
        most: usize,
    ) -> Result<(Vec<Record>, Option<i64>)> {
        let (start, last) = self.store.audit_span().await?;
        let (mut end, mut found) = (before.map_or(last, |before| last.min(before.saturating_sub(1))), Vec::new());
        for _ in 0..MAX_PAGES {
            let mut cursor = end.saturating_sub(AUDIT_PAGE).max(start.seq);
            let from = cursor;
            let page = self.audit_page(filter, &mut cursor).await?.unwrap_or_default();
            found.extend(page.into_iter().rev().filter(|record| record.seq <= end));
            end = from;
            if found.len() > most || end == start.seq {
                break;
            }
        }
        let next = found.get(most).map(|record| record.seq + 1).or((end > start.seq).then_some(end + 1));
        found.truncate(most);
        Ok((found, next))
    }

    /// The matching records of the page behind `cursor`, which moves on. `None` at the end of the trail.
    pub async fn audit_page(&self, filter: &AuditFilter, cursor: &mut i64) -> Result<Option<Vec<Record>>> {
        let links = self.store.audit_links(*cursor).await?;
        let Some(last) = links.last() else { return Ok(None) };
        *cursor = last.seq;
        let mut records = Vec::new();
        for link in links {
            records.extend(
                Some(serde_json::from_slice(&link.body).map_err(|_| unreadable(link.seq))?)
                    .filter(|record| filter.matches(record)),
            );
        }
        Ok(Some(records))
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

pub(super) fn unreadable(seq: i64) -> Error {
    Error::Refused(format!("audit record {seq} cannot be read; run `writ audit verify`"))
}
