//! The audit trail as a whole: verifying, exporting and pruning it. Each takes constant memory.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::ops::ControlFlow;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::audit::unreadable;
use super::{Error, Host, Result, refuse};
use crate::a2a::Timestamp;
use crate::a2a::text::{excerpt, inert_json};
use crate::audit::{Break, Link, Record, Row, Verified, Verifier};
use crate::config;
use crate::store::Store;
use crate::trust::Fingerprint;

/// Far above any record, so that a file which is no export is not read into memory.
const MAX_LINE_BYTES: u64 = 16 << 20;
/// Keeps one commit short, so that pruning does not hold up calls.
const PRUNE_BATCH: i64 = 4_096;

/// Is told how much of how much has been done.
type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);
type Verdict = std::result::Result<Checkpoint, Break>;

/// What a verification found. Kept elsewhere, it shows later whether the trail was cut short or rewritten.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    pub records: i64,
    pub chains: [Verified; 1],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    JsonLines,
    Csv,
}

impl Host {
    pub async fn verify_audit(&self, since: Option<Checkpoint>, progress: Progress<'_>) -> Result<Verdict> {
        verify_store(&*self.store, since, progress).await
    }

    /// Returns how many records it wrote.
    pub async fn export_audit(&self, format: Format, output: impl Write + Send, progress: Progress<'_>) -> Result<u64> {
        let failed = |error: &dyn std::fmt::Display| Error::Refused(format!("cannot write the export: {error}"));
        let (mut start, mut count) = (Some((self.store.audit_span().await?.0.hash, self.store.audit_key())), 0);
        let quoting = if format == Format::Csv { csv::QuoteStyle::Necessary } else { csv::QuoteStyle::Never };
        let mut lines = csv::WriterBuilder::new().quote_style(quoting).from_writer(output);
        if format == Format::Csv {
            lines.write_record(Row::COLUMNS).map_err(|error| failed(&error))?;
        }
        each_link::<()>(&*self.store, progress, |link| {
            let row = Row::of(link, start.take()).map_err(|_| unreadable(link.seq))?;
            count += 1;
            let cells = if format == Format::Csv { row.cells() } else { vec![inert_json(&row)] };
            lines.write_record(cells).map(ControlFlow::Continue).map_err(|error| failed(&error))
        })
        .await?;
        lines.flush().map_err(|error| failed(&error))?;
        Ok(count)
    }

    /// Deletes the records that come before the first one of that time or later. Returns how many.
    pub async fn prune_audit(&self, before: Timestamp, progress: Progress<'_>) -> Result<i64> {
        if let Err(broken) = self.verify_audit(None, progress).await? {
            return refuse(format!(
                "nothing was pruned, since that would hide that the trail does not verify: {}",
                broken.message
            ));
        }
        let start = self.store.audit_span().await?.0.seq;
        let mut through = start;
        each_link(&*self.store, progress, |link| {
            if serde_json::from_slice::<Record>(&link.body).map_err(|_| unreadable(link.seq))?.time >= before {
                return Ok(ControlFlow::Break(()));
            }
            through = link.seq;
            Ok(ControlFlow::Continue(()))
        })
        .await?;
        if through > start {
            self.store.record(vec![Record { actor: Some(self.actor.clone()), ..Record::of_pruning(through) }]).await?;
        }
        for from in (start..through).step_by(PRUNE_BATCH as usize) {
            self.store.prune_audit(through.min(from + PRUNE_BATCH)).await?;
        }
        Ok(through - start)
    }
}

/// The key comes from under the master key, so whoever can only write to the store cannot swap it.
pub(super) async fn verify_store(
    store: &dyn Store,
    since: Option<Checkpoint>,
    progress: Progress<'_>,
) -> Result<Verdict> {
    let (start, key) = (store.audit_span().await?.0, store.audit_key());
    let mut verifier = match Verifier::new(start, key, since.map(Checkpoint::into_chain)) {
        Ok(verifier) => verifier,
        Err(broken) => return Ok(Err(broken)),
    };
    let broken = each_link(store, progress, |link| {
        Ok(verifier.check(link).map_or_else(ControlFlow::Break, ControlFlow::Continue))
    })
    .await?;
    Ok(broken.map_or_else(|| verifier.finish().map(Checkpoint::of), Err))
}

/// Goes as far as the trail went when it began, so that it ends on a busy host too.
async fn each_link<T>(
    store: &dyn Store,
    progress: Progress<'_>,
    mut take: impl FnMut(&Link) -> Result<ControlFlow<T>>,
) -> Result<Option<T>> {
    let ((start, last), mut cursor) = (store.audit_span().await?, i64::MIN);
    while cursor < last {
        let links = store.audit_links(cursor).await?;
        cursor = links.last().map_or(last, |link| link.seq);
        for link in links.iter().take_while(|link| link.seq <= last) {
            if let ControlFlow::Break(found) = take(link)? {
                return Ok(Some(found));
            }
        }
        progress(cursor.abs_diff(start.seq), last.abs_diff(start.seq));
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
    let (mut reader, mut line, mut read) = (BufReader::new(file), String::new(), 0);
    let (mut columns, mut verifier, mut since) = (None, None, since.map(Checkpoint::into_chain));
    for number in 1.. {
        line.clear();
        match reader.by_ref().take(MAX_LINE_BYTES).read_line(&mut line).map_err(config::Error::io("read", path))? {
            0 => break,
            bytes => read += bytes as u64,
        }
        progress(read, size);
        let mut check = || -> std::result::Result<(), Break> {
            let at_line = |cause: String| Break { seq: 0, message: format!("line {number}: {}", excerpt(&cause, 300)) };
            let Some(row) = parse(line.trim_start_matches('\u{feff}').trim(), &mut columns).map_err(at_line)? else {
                return Ok(());
            };
            let verifier = match &mut verifier {
                Some(verifier) => verifier,
                None => {
                    let (start, key) =
                        row.start().ok_or_else(|| at_line("it is not the first line of an export".to_owned()))?;
                    if !trusted.contains(&key.fingerprint()) {
                        return Err(at_line(format!(
                            "the trail is signed by {}, which is not the fingerprint given",
                            key.fingerprint()
                        )));
                    }
                    verifier.insert(Verifier::new(start, key, since.take())?)
                }
            };
            verifier.check(&row.link().map_err(at_line)?)
        };
        if let Err(broken) = check() {
            return Ok(Err(broken));
        }
    }
    let empty = Break { seq: 1, message: "the file has no records".to_owned() };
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
    fn of(chain: Verified) -> Self {
        Self { records: chain.records, chains: [chain] }
    }

    fn into_chain(self) -> Verified {
        let [chain] = self.chains;
        chain
    }
}
