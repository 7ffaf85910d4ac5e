//! Reading the audit trail.

use std::collections::VecDeque;

use super::{Error, Host, Result};
use crate::a2a::Timestamp;
use crate::audit::{Category, Decision, Record};
use crate::store::{AUDIT_PAGE, Store};

/// Bounds the work of one search from the end.
const MAX_SEARCHED: usize = 200_000;

/// The records of all chains, merged by time.
pub struct Records<'a> {
    store: &'a Store,
    chains: Vec<Unread>,
    is_backward: bool,
}

/// What is left of a chain: `page`, and the records behind `after` up to `through`.
struct Unread {
    page: VecDeque<Record>,
    after: i64,
    through: i64,
}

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

/// Oldest first.
pub async fn records(host: &Host) -> Result<Records<'_>> {
    let mut records = Records { store: &host.store, chains: Vec::new(), is_backward: false };
    records.catch_up().await.map(|()| records)
}

/// The latest that match, newest first, and the `before` to go on with if the search stopped before the trail's start.
pub async fn latest_records(
    host: &Host,
    filter: &AuditFilter,
    before: Option<&str>,
    most: usize,
) -> Result<(Vec<Record>, Option<String>)> {
    let mut records = Records { is_backward: true, ..records(host).await? };
    let mut found = Vec::new();
    if let Some(before) = before {
        let invalid = |_| Error::Refused("`before`: expected the `next` of an earlier answer".to_owned());
        let ends = before.split('.').map(str::parse::<i64>).chain(std::iter::repeat(Ok(0)));
        for (chain, end) in records.chains.iter_mut().zip(ends) {
            chain.through = chain.through.min(end.map_err(invalid)?);
        }
    }
    for searched in 0.. {
        let Some(chain) = records.next_chain().await? else { break };
        let page = &mut records.chains[chain].page;
        let matches = filter.matches(&page[0]);
        if searched == MAX_SEARCHED || matches && found.len() == most {
            let end = |chain: &Unread| chain.page.front().map_or(0, |record| record.seq).to_string();
            return Ok((found, Some(Vec::from_iter(records.chains.iter().map(end)).join("."))));
        }
        found.extend(page.pop_front().filter(|_| matches));
    }
    Ok((found, None))
}

impl Records<'_> {
    /// `None` at the end, until [`catch_up`](Self::catch_up) finds more.
    pub async fn next(&mut self) -> Result<Option<Record>> {
        Ok(self.next_chain().await?.and_then(|chain| self.chains[chain].page.pop_front()))
    }

    pub async fn catch_up(&mut self) -> Result<()> {
        for (number, span) in self.store.audit_chains().await?.into_iter().enumerate() {
            match self.chains.get_mut(number) {
                Some(chain) => chain.through = span.last,
                None => self.chains.push(Unread { page: VecDeque::new(), after: span.start.seq, through: span.last }),
            }
        }
        Ok(())
    }

    /// The one whose page starts with the next record.
    async fn next_chain(&mut self) -> Result<Option<usize>> {
        for (number, chain) in self.chains.iter_mut().enumerate() {
            while chain.page.is_empty() && chain.after < chain.through {
                let after = if self.is_backward { chain.after.max(chain.through - AUDIT_PAGE) } else { chain.after };
                for link in self.store.audit_links(number, after).await?.iter().filter(|link| link.seq <= chain.through)
                {
                    let record = Record {
                        seq: link.seq,
                        ..serde_json::from_slice(&link.body).map_err(|_| unreadable(link.seq))?
                    };
                    if self.is_backward { chain.page.push_front(record) } else { chain.page.push_back(record) }
                }
                match self.is_backward {
                    true => chain.through = after,
                    false => chain.after = chain.page.back().map_or(chain.through, |record| record.seq),
                }
            }
        }
        let times =
            self.chains.iter().enumerate().filter_map(|(number, chain)| Some((chain.page.front()?.time, number)));
        Ok(if self.is_backward { times.max() } else { times.min() }.map(|(_, number)| number))
    }
}

impl AuditFilter {
    pub fn matches(&self, record: &Record) -> bool {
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
