//! The audit trail as a whole: verifying, exporting and pruning it. Each takes constant memory.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::ops::ControlFlow;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::audit::unreadable;
use super::{AuditFilter, Error, Host, Result, refuse};
use crate::a2a::Timestamp;
use crate::a2a::text::{excerpt, inert_json};
use crate::audit::{Break, Category, Link, Record, Restore, Row, Verified, Verifier, broken};
use crate::config;
use crate::store::{self, ChainSpan, Store};
use crate::trust::{Fingerprint, PublicKey};

/// Far above any record, so that a file which is no export is not read into memory.
const MAX_LINE_BYTES: u64 = 16 << 20;
/// Keeps one commit short, so that pruning does not hold up calls.
const PRUNE_BATCH: i64 = 4_096;
const NOT_WHOLE: &str =
    "it is not the first line of a whole export; one that was made with a filter cannot be verified";

/// Is told how much of how much has been done.
type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);
pub type Verdict = std::result::Result<Checkpoint, Break>;

/// What a verification found. Kept elsewhere, it shows later whether the trail was cut short or rewritten.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Checkpoint {
    pub records: i64,
    pub chains: Vec<Verified>,
    /// When it was taken. Only a later restore can explain that the trail lacks its records.
    #[serde(default)]
    pub time: Timestamp,
}

/// A verdict, as programs get it. One that holds can serve as a checkpoint.
#[derive(Default, Serialize, JsonSchema)]
pub struct Verification {
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chains: Option<Vec<Verified>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
    /// The first record that does not hold, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Set if the trail holds in itself, and differs from the checkpoint only because of this restore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restore>,
}

#[derive(Serialize, JsonSchema)]
pub struct Pruned {
    pub pruned: i64,
}

#[derive(Serialize, JsonSchema)]
pub struct PolicyAccepted {
    /// False if the trail already vouched for it.
    pub accepted: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[serde(rename = "jsonl")]
    JsonLines,
    Csv,
}

/// The chains, and that the policy is the one which they last bound.
pub async fn verify(host: &Host, since: Option<Checkpoint>, progress: Progress<'_>) -> Result<Verdict> {
    let verdict = verify_store(&host.store, since, progress).await?;
    match host.store.policy().await {
        // A restore explains missing records, and never this.
        Err(altered @ store::Error::PolicyAltered) => {
            Ok(Err(verdict.err().filter(|fault| fault.restore.is_none()).unwrap_or(broken(0, altered.to_string()))))
        }
        policy => Ok(policy.map(|_| verdict)?),
    }
}

pub async fn checkpoint(host: &Host, progress: Progress<'_>) -> Result<Checkpoint> {
    let verdict = verify(host, None, progress).await?;
    verdict.or_else(|fault| refuse(format!("the audit trail does not verify: {}", fault.message)))
}

/// Returns how many records it wrote. With a filter they are an excerpt, which has gaps and so cannot be verified.
pub async fn export(
    host: &Host,
    filter: &AuditFilter,
    format: Format,
    output: impl Write + Send,
    progress: Progress<'_>,
) -> Result<u64> {
    filter.check(host).await?;
    let is_whole = *filter == AuditFilter::default();
    let failed = |error: &dyn std::fmt::Display| Error::Refused(format!("cannot write the export: {error}"));
    let spans = host.store.audit_chains().await?;
    let mut count = 0;
    let quoting = if format == Format::Csv { csv::QuoteStyle::Necessary } else { csv::QuoteStyle::Never };
    let mut lines = csv::WriterBuilder::new().quote_style(quoting).from_writer(output);
    if format == Format::Csv {
        lines.write_record(Row::COLUMNS).map_err(|error| failed(&error))?;
    }
    for (chain, span) in spans.iter().enumerate() {
        let mut start = is_whole.then(|| (span.start.hash, host.store.audit_key()));
        each_link(&host.store, &spans, chain, progress, |link| {
            let row = Row::of(link, start.take()).map_err(|_| unreadable(link.seq))?;
            if !filter.matches(row.record()) {
                return Ok(ControlFlow::Continue(()));
            }
            count += 1;
            let cells = if format == Format::Csv { row.cells() } else { vec![inert_json(&row)] };
            lines.write_record(cells).map(ControlFlow::Continue).map_err(|error| failed(&error))
        })
        .await?;
    }
    lines.flush().map_err(|error| failed(&error))?;
    Ok(count)
}

/// Deletes the records of each chain that come before its first one of that time or later.
pub async fn prune(host: &Host, before: Timestamp, progress: Progress<'_>) -> Result<Pruned> {
    host.check_is_owner("prune the audit trail")?;
    if let Err(broken) = verify(host, None, progress).await? {
        return refuse(format!(
            "nothing was pruned, since that would hide that the trail does not verify: {}",
            broken.message
        ));
    }
    let spans = host.store.audit_chains().await?;
    let mut through: Vec<i64> = spans.iter().map(|span| span.start.seq).collect();
    for (chain, span) in spans.iter().enumerate() {
        each_link(&host.store, &spans, chain, progress, |link| {
            // A chain goes on from its last record. Only a lone one is sure to get the record of this pruning.
            let must_stay = link.seq == span.last && spans.len() > 1;
            if must_stay
                || serde_json::from_slice::<Record>(&link.body).map_err(|_| unreadable(link.seq))?.time >= before
            {
                return Ok(ControlFlow::Break(()));
            }
            through[chain] = link.seq;
            Ok(ControlFlow::Continue(()))
        })
        .await?;
    }
    let count = spans.iter().zip(&through).map(|(span, through)| through - span.start.seq).sum();
    if count > 0 {
        host.store
            .record_with_policy(Record { actor: Some(host.actor.clone()), ..Record::of_pruning(&through) })
            .await?;
    }
    for (chain, (span, through)) in spans.iter().zip(through).enumerate() {
        for from in (span.start.seq..through).step_by(PRUNE_BATCH as usize) {
            host.store.prune_audit(chain, through.min(from + PRUNE_BATCH)).await?;
        }
    }
    Ok(Pruned { pruned: count })
}

/// Binds the policy into the trail as the store has it now, after it was changed past Writ.
pub async fn accept_policy(host: &Host) -> Result<PolicyAccepted> {
    host.check_is_owner("vouch for the policy")?;
    match host.store.policy().await {
        Err(store::Error::PolicyAltered) => {}
        policy => return Ok(policy.map(|_| PolicyAccepted { accepted: false })?),
    }
    let (_, seen) = host.store.unchecked_policy().await?;
    if !host.yes {
        return Err(Error::NeedsYes(vec![
            "it vouches for a change that was made past Writ, whoever made it".to_owned(),
        ]));
    }
    let record = Record { actor: Some(host.actor.clone()), ..Record::new(Category::Admin, "policy.accept") };
    Ok(host
        .store
        .accept_policy(seen, record.failed("POLICY_ALTERED"))
        .await
        .map(|()| PolicyAccepted { accepted: true })?)
}

/// The key comes from under the master key, so whoever can only write to the store cannot swap it.
pub(super) async fn verify_store(store: &Store, since: Option<Checkpoint>, progress: Progress<'_>) -> Result<Verdict> {
    let spans = store.audit_chains().await?;
    let mut verifier = Checkpoint::verifier(since, store.audit_key());
    for (chain, span) in spans.iter().enumerate() {
        if let Err(broken) = verifier.begin(span.start.clone()) {
            return Ok(Err(broken));
        }
        let check = |links: &[Link]| Ok(verifier.check(links).map_or_else(ControlFlow::Break, ControlFlow::Continue));
        if let Some(broken) = each_page(store, &spans, chain, progress, check).await? {
            return Ok(Err(broken));
        }
    }
    Ok(verifier.finish().map(Checkpoint::of))
}

async fn each_link(
    store: &Store,
    spans: &[ChainSpan],
    chain: usize,
    progress: Progress<'_>,
    mut take: impl FnMut(&Link) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let take_all = |links: &[Link]| {
        for link in links {
            if take(link)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    };
    each_page(store, spans, chain, progress, take_all).await.map(drop)
}

/// Goes as far as the chain went when `spans` were read, so that it ends on a busy host too. The next page is read
/// while one is taken.
async fn each_page<T>(
    store: &Store,
    spans: &[ChainSpan],
    chain: usize,
    progress: Progress<'_>,
    mut take: impl FnMut(&[Link]) -> Result<ControlFlow<T>>,
) -> Result<Option<T>> {
    let records = |spans: &[ChainSpan]| spans.iter().map(|span| span.last.abs_diff(span.start.seq)).sum::<u64>();
    let ChainSpan { start, last } = &spans[chain];
    let read = async |after: i64| {
        let mut links = if after < *last { store.audit_links(chain, after).await? } else { Vec::new() };
        links.retain(|link| link.seq <= *last);
        Ok::<_, Error>(links)
    };
    let mut links = read(0).await?;
    while let Some(cursor) = links.last().map(|link| link.seq) {
        let (next, taken) = tokio::join!(biased; read(cursor), async { take(&links) });
        if let ControlFlow::Break(found) = taken? {
            return Ok(Some(found));
        }
        progress(records(&spans[..chain]) + cursor.abs_diff(start.seq), records(spans));
        links = next?;
    }
    Ok(None)
}

/// Needs no home. The file carries its key, which must have one of these fingerprints.
pub fn verify_export(
    path: &Path,
    trusted: &[Fingerprint],
    since: Option<Checkpoint>,
    progress: Progress,
) -> Result<Verdict> {
    let file = File::open(path).map_err(config::Error::io("read", path))?;
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    let mut reader = BufReader::new(file);
    let mut line = String::new();
    let mut read = 0;
    let mut columns = None;
    let mut verifier = None;
    let mut since = since;
    for number in 1.. {
        line.clear();
        match reader.by_ref().take(MAX_LINE_BYTES).read_line(&mut line).map_err(config::Error::io("read", path))? {
            0 => break,
            bytes => read += bytes as u64,
        }
        progress(read, size);
        let mut check = || -> std::result::Result<(), Break> {
            let at_line = |cause: String| broken(0, format!("line {number}: {}", excerpt(&cause, 300)));
            let Some(row) = parse(line.trim_start_matches('\u{feff}').trim(), &mut columns).map_err(at_line)? else {
                return Ok(());
            };
            if let Some((start, key)) = row.start() {
                if !trusted.contains(&key.fingerprint()) {
                    return Err(at_line(format!(
                        "the trail is signed by {}, which is not the fingerprint given",
                        key.fingerprint()
                    )));
                }
                verifier.get_or_insert_with(|| Checkpoint::verifier(since.take(), key)).begin(start)?;
            }
            let verifier = verifier.as_mut().ok_or_else(|| at_line(NOT_WHOLE.to_owned()))?;
            verifier.check(&[row.link().map_err(at_line)?])
        };
        if let Err(broken) = check() {
            return Ok(Err(broken));
        }
    }
    let empty = broken(1, "the file has no records".to_owned());
    Ok(verifier.map_or(Err(empty), Verifier::finish).map(Checkpoint::of))
}

/// A line of either format. `None` for a blank one, and for the one that names the `columns`. No cell holds a line break.
fn parse(line: &str, columns: &mut Option<csv::StringRecord>) -> std::result::Result<Option<Row>, String> {
    if line.starts_with('{') {
        return serde_json::from_str(line).map(Some).map_err(|error| error.to_string());
    }
    let mut reader = csv::ReaderBuilder::new().has_headers(false).buffer_capacity(1024).from_reader(line.as_bytes());
    let Some(cells) = reader.records().next().transpose().map_err(|error| error.to_string())? else { return Ok(None) };
    match columns {
        None if cells.iter().any(|name| name == "hash") => *columns = Some(cells),
        Some(names) if names.len() == cells.len() => {
            return Row::from_cells(names.iter().zip(&cells)).map(Some).map_err(|error| error.to_string());
        }
        _ => return Err("it is neither JSON nor CSV with commas, as `writ audit export` writes them".to_owned()),
    }
    Ok(None)
}

impl Checkpoint {
    pub fn parse(text: &str) -> std::result::Result<Self, &'static str> {
        serde_json::from_str(text).map_err(|_| "it is no checkpoint; give what `writ audit checkpoint` printed")
    }

    fn of(chains: Vec<Verified>) -> Self {
        Self { records: chains.iter().map(|chain| chain.records).sum(), chains, time: Timestamp::now() }
    }

    fn verifier(since: Option<Self>, key: PublicKey) -> Verifier {
        let (chains, time) = since.map(|since| (since.chains, since.time)).unwrap_or_default();
        Verifier::new(key, chains, time)
    }
}

impl From<Verdict> for Verification {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Ok(Checkpoint { records, chains, time }) => {
                Self { ok: true, records: Some(records), chains: Some(chains), time: Some(time), ..Self::default() }
            }
            Err(Break { seq, message, restore }) => {
                Self { seq: Some(seq), message: Some(message), restore, ..Self::default() }
            }
        }
    }
}
