//! Reading the audit trail.

use std::collections::VecDeque;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Error, Filter, Host, Result};
use crate::a2a::text::excerpt;
use crate::a2a::{TaskId, Timestamp};
use crate::audit::{Category, Decision, Link, Record};
use crate::policy::{Agent, OPERATOR};
use crate::review::{Activity, ActivityCounter};
use crate::store::{AUDIT_PAGE, Store};

/// Bounds the work of one search from the end.
const MAX_SEARCHED: usize = 200_000;
/// How far a clock may have been set back without a search by time missing records.
const CLOCK_MARGIN: Duration = Duration::from_secs(86_400);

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
#[derive(Default, PartialEq)]
pub struct AuditFilter {
    pub shared: Filter,
    pub agent: Option<String>,
    pub category: Option<Category>,
    pub task: Option<String>,
    pub subject: Option<String>,
    pub denied: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct RecordPage {
    /// Newest first.
    pub records: Vec<Record>,
    /// The `before` to go on with, if the search stopped before the trail's start.
    pub next: Option<String>,
}

/// Oldest first.
pub async fn records(host: &Host) -> Result<Records<'_>> {
    let mut records = Records { store: &host.store, chains: Vec::new(), is_backward: false };
    records.catch_up().await.map(|()| records)
}

/// The same, once the filter has been checked, and without most of those that are too old for it.
pub async fn records_for<'a>(host: &'a Host, filter: &AuditFilter) -> Result<Records<'a>> {
    filter.check(host).await?;
    let mut records = records(host).await?;
    if let Some(since) = filter.shared.since {
        records.skip_before(since.minus(CLOCK_MARGIN)).await?;
    }
    Ok(records)
}

/// Those that tell when each grant was made and last used, oldest first.
pub(super) async fn grant_records(host: &Host) -> Result<Vec<Record>> {
    let read = |link: Link| serde_json::from_slice::<Record>(&link.body).map_err(|_| unreadable(link.seq));
    let mut records = host.store.grant_records().await?.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    records.sort_by_key(|record| record.time);
    Ok(records)
}

/// Without a period, of the last day.
pub async fn activity(host: &Host, agent: Option<&str>, filter: Filter) -> Result<Activity> {
    let filter =
        AuditFilter { shared: filter.or_last_day(), agent: agent.map(str::to_owned), ..AuditFilter::default() };
    let mut counter = ActivityCounter::new(filter.shared.peer.is_some());
    let mut found = records_for(host, &filter).await?;
    while let Some(record) = found.next().await? {
        if filter.matches(&record) {
            counter.note(record);
        }
    }
    let Filter { since, until, .. } = filter.shared;
    if host.store.audit_chains().await?.iter().any(|chain| chain.start.seq > 0)
        && let Some(first) = records(host).await?.next().await?.filter(|first| since < Some(first.time))
    {
        host.warn(format!("the trail was pruned, so nothing from before {} is counted", first.time));
    }
    Ok(counter.finish(since, until))
}

/// The latest that match.
pub async fn latest_records(
    host: &Host,
    filter: &AuditFilter,
    before: Option<&str>,
    most: usize,
) -> Result<RecordPage> {
    let mut records = Records { is_backward: true, ..records_for(host, filter).await? };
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
            let next = Some(Vec::from_iter(records.chains.iter().map(end)).join("."));
            return Ok(RecordPage { records: found, next });
        }
        found.extend(page.pop_front().filter(|_| matches));
    }
    Ok(RecordPage { records: found, next: None })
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

    /// A record may be written some time after its event, so a chain is only roughly in order of time. The latest time
    /// on a page is close to when it was written, and that is in order.
    async fn skip_before(&mut self, time: Timestamp) -> Result<()> {
        for (number, chain) in self.chains.iter_mut().enumerate() {
            let mut end = chain.through;
            while end - chain.after > 2 * AUDIT_PAGE {
                let middle = chain.after.midpoint(end);
                let links = self.store.audit_links(number, middle).await?;
                let is_older =
                    |body: &[u8]| serde_json::from_slice::<Record>(body).is_ok_and(|record| record.time < time);
                if links.iter().all(|link| is_older(&link.body)) { chain.after = middle } else { end = middle }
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
            (self.agent.as_deref(), &record.agent),
            (self.shared.peer_name(), &record.peer),
            (self.shared.subject(), &record.subject),
            (self.shared.skill.as_deref(), &record.skill),
            (self.task.as_deref(), &record.task),
            (self.subject.as_deref(), &record.subject),
        ];
        names.iter().all(|(wanted, found)| wanted.is_none() || *wanted == found.as_deref())
            && self.category.is_none_or(|category| category == record.category)
            && (!self.denied || record.decision == Decision::Denied)
            && self.shared.has_time(record.time)
    }

    /// A misspelled name must not pass for "nothing happened". One that is gone is still known from the trail.
    pub(super) async fn check(&self, host: &Host) -> Result<()> {
        self.shared.check_period()?;
        // The trail is where one looks when the policy was altered.
        let policy = host.store.unchecked_policy().await.map(|(policy, _)| policy).unwrap_or_default();
        let is_meant = |agent: &str| self.agent.as_deref().is_none_or(|meant| meant == agent);
        let has = |has: &dyn Fn(&Agent) -> bool| policy.agents().any(|agent| is_meant(&agent.name) && has(agent));
        let has_task = match self.task.as_deref().and_then(TaskId::parse) {
            Some(id) => host.store.task_head(id).await?.is_some(),
            None => false,
        };
        type Field = fn(&Record) -> &Option<String>;
        let names: [(&str, Option<&str>, Field); 6] = [
            ("agent", self.agent.as_deref().filter(|_| !has(&|_| true)), |record| &record.agent),
            (
                "peer",
                self.shared
                    .peer_name()
                    .filter(|name| *name != OPERATOR && !has(&|agent| policy.peer_named(agent.id, name).is_some())),
                |record| &record.peer,
            ),
            (
                "skill",
                self.shared.skill.as_deref().filter(|name| !has(&|agent| policy.skill_named(agent.id, name).is_some())),
                |record| &record.skill,
            ),
            ("task", self.task.as_deref().filter(|_| !has_task), |record| &record.task),
            ("subject", self.subject.as_deref(), |record| &record.subject),
            ("subject", self.shared.subject(), |record| &record.subject),
        ];
        let mut unknown =
            Vec::from_iter(names.into_iter().filter_map(|(kind, name, field)| Some((kind, name?, field))));
        let mut records = records(host).await?;
        while let Some((kind, name, _)) = unknown.first() {
            let Some(record) = records.next().await? else {
                let name = excerpt(name, 64);
                if *kind == "subject" {
                    return Err(Error::Missing(format!(
                        "the audit trail names no subject `{name}`; give a token's `sub`"
                    )));
                }
                let agent = self.agent.as_ref().filter(|_| *kind != "agent");
                let whose = agent.map_or("this host".to_owned(), |agent| format!("the agent {agent}"));
                return Err(Error::Missing(format!(
                    "{whose} has no {kind} `{name}`, and the audit trail names none; see `writ {kind} list`"
                )));
            };
            if record.agent.as_deref().is_some_and(is_meant) {
                unknown.retain(|(_, name, field)| field(&record).as_deref() != Some(name));
            }
        }
        Ok(())
    }
}

pub(super) fn unreadable(seq: i64) -> Error {
    Error::Refused(format!("audit record {seq} cannot be read; run `writ audit verify`"))
}
