//! `writ audit verify`, `checkpoint`, `export` and `prune`.

use std::io::stdout;
use std::path::{Path, PathBuf};

use clap::{Subcommand, ValueEnum};
use serde_json::json;

use super::Context;
use super::filter::RecordFilterArgs;
use super::output::{fields, print, print_json, say};
use super::progress::Progress;
use crate::a2a::Timestamp;
use crate::a2a::text::{escape_line, inert_json};
use crate::artifact::Size;
use crate::audit::broken;
use crate::manage::{
    self, AuditFilter, Checkpoint, Error, Format, Result, Verdict, Verification, parse_time, read_text, verify_export,
};
use crate::trust::Fingerprint;

#[derive(Subcommand)]
pub enum Command {
    /// Check every record's hash and every commit's signature, here or in an export
    Verify {
        /// From `writ audit export`. It needs no home
        #[arg(requires = "fingerprint")]
        file: Option<PathBuf>,
        /// Of the host's audit key, as `writ audit verify` shows it there
        #[arg(long, value_name = "HEX", value_delimiter = ',')]
        fingerprint: Vec<Fingerprint>,
        /// Also check that the trail still has all that it had at this checkpoint
        #[arg(long, value_name = "FILE")]
        checkpoint: Option<PathBuf>,
    },
    /// Verify the trail, and print where it ends, to be kept elsewhere
    Checkpoint {
        /// Write to this file
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Write the whole trail, with all that it takes to verify it, or with filters an excerpt
    Export {
        /// [default: by the output's ending, or jsonl]
        #[arg(long, value_enum)]
        format: Option<FormatArg>,
        /// Write to this file
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        filter: RecordFilterArgs,
    },
    /// Delete the oldest records. The rest still verifies
    Prune {
        /// A length of time such as 90d, a date, or a time
        #[arg(long, visible_alias = "older-than", value_name = "TIME", value_parser = parse_time)]
        before: Timestamp,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum FormatArg {
    #[value(alias = "json")]
    Jsonl,
    Csv,
}

pub async fn run(command: Command, context: &Context) -> Result<bool> {
    if !matches!(command, Command::Export { .. }) {
        context.refuse_agent_flag("audit verify|checkpoint|prune");
    }
    let bar = Progress::default();
    let progress = &|done, total| bar.count(done, total);
    match command {
        Command::Verify { file, fingerprint: trusted, checkpoint } => {
            let since = checkpoint.as_deref().map(read_checkpoint).transpose()?;
            let verdict = match file {
                Some(file) => verify_export(&file, &trusted, since, progress)?,
                None => manage::trail::verify(&context.open()?, since, progress).await?,
            };
            bar.end();
            let by_trusted = |found: Checkpoint| match found
                .chains
                .iter()
                .find(|chain| !trusted.is_empty() && !trusted.contains(&chain.fingerprint))
            {
                Some(chain) => {
                    Err(broken(0, format!("it is signed by {}, which is not the fingerprint given", chain.fingerprint)))
                }
                None => Ok(found),
            };
            return Ok(show_verdict(verdict.and_then(by_trusted), context));
        }
        Command::Checkpoint { output } => {
            let found = &manage::trail::checkpoint(&context.open()?, progress).await?;
            bar.end();
            match output {
                Some(file) => {
                    context.output(&file)?.write((inert_json(found) + "\n").as_bytes())?;
                    context.done(found, &format!("Wrote {}. Keep it where this host cannot write.", file.display()));
                }
                None => print_json(found),
            }
        }
        Command::Export { format, output, filter } => {
            let host = context.open()?;
            let filter = &filter.read(context);
            let is_csv = output.as_ref().is_some_and(|file| file.extension() == Some("csv".as_ref()));
            let format =
                if format.map_or(is_csv, |format| format == FormatArg::Csv) { Format::Csv } else { Format::JsonLines };
            let records = match &output {
                Some(file) => {
                    let output = context.output(file)?;
                    let (scratch, partial) = output.begin()?;
                    let records = manage::trail::export(&host, filter, format, &partial, progress).await?;
                    output.finish(&scratch, &partial)?;
                    records
                }
                None => manage::trail::export(&host, filter, format, stdout(), &|_, _| {}).await?,
            };
            bar.end();
            let fingerprint = host.store.audit_key().fingerprint();
            let words = match *filter == AuditFilter::default() {
                true => format!(
                    "Exported {records} records. To check them anywhere: writ audit verify FILE --fingerprint {fingerprint}"
                ),
                false => format!(
                    "Exported {records} records. An excerpt has gaps, so only an export with no filter can be verified."
                ),
            };
            if output.is_some() {
                context.done(&json!({ "records": records, "fingerprint": fingerprint }), &words)
            } else {
                say(&words)
            }
        }
        Command::Prune { before } => {
            let pruned = manage::trail::prune(&context.open()?, before, progress).await?;
            bar.end();
            context.done(&pruned, &format!("Pruned {} records from before {before}.", pruned.pruned));
        }
    }
    Ok(true)
}

fn show_verdict(verdict: Verdict, context: &Context) -> bool {
    let holds = verdict.is_ok();
    match (verdict, context.json) {
        (verdict, true) => print_json(&Verification::from(verdict)),
        (Err(broken), false) if broken.restore.is_some() => {
            print(&format!("The audit trail lacks the checkpoint's last records: {}.", escape_line(&broken.message)))
        }
        (Err(broken), false) => print(&format!("The audit trail does not verify: {}.", escape_line(&broken.message))),
        (Ok(found), false) => {
            let facts = found.chains.iter().flat_map(|chain| {
                let records = format!("{} to {}", chain.seq - chain.records + 1, chain.seq);
                [
                    ("chain", chain.chain.clone()),
                    ("signed by", chain.fingerprint.to_string()),
                    ("records", records),
                    ("head", chain.head.to_string()),
                ]
            });
            print(&format!("The audit trail verifies: {} records.\n{}", found.records, fields(facts)));
        }
    }
    holds
}

fn read_checkpoint(file: &Path) -> Result<Checkpoint> {
    Checkpoint::parse(&read_text(file, Size::mib(1))?)
        .map_err(|cause| Error::Refused(format!("{}: {cause}", file.display())))
}
