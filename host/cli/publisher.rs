//! `writ publisher …`

use clap::{Subcommand, ValueEnum};

use super::Context;
use super::output::{list, table_under};
use crate::manage::{self, PublisherView, Result};
use crate::policy::Publisher;
use crate::trust::Fingerprint;

#[derive(Subcommand)]
pub enum Command {
    /// Trust the skills that a key signs
    Add {
        name: String,
        /// As `writ key new` printed it
        #[arg(value_name = "FINGERPRINT|PUBLIC_KEY", value_parser = manage::publishers::parse_key)]
        key: Fingerprint,
        /// Take its approvals, in place of its skills
        #[arg(long)]
        reviewer: bool,
    },
    /// List the trusted keys
    List,
    /// Stop trusting a key
    Remove { name: String },
    /// Refuse, and block, every skill that lacks this
    Require {
        what: Requirement,
        /// Stop requiring it
        #[arg(long)]
        off: bool,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Requirement {
    /// A trusted publisher's signature
    Signatures,
    /// A trusted reviewer's approval of the file with its grant
    Approvals,
}

pub async fn run(command: Command, context: &Context) -> Result<()> {
    context.refuse_agent_flag("publisher");
    let host = context.open()?;
    match command {
        Command::Add { name, key, reviewer } => {
            let added = manage::publishers::add(&host, &name, Publisher { fingerprint: key, reviewer }).await?;
            let trusted_for =
                if reviewer { "to approve skills" } else { "to sign skills. A reviewer needs --reviewer" };
            context.done(&added, &format!("{name} ({key}) is now trusted {trusted_for}."));
        }
        Command::List => {
            let row = |view: &PublisherView| {
                [
                    view.name.clone(),
                    if view.reviewer { "reviewer" } else { "publisher" }.to_owned(),
                    view.fingerprint.to_string(),
                    list(&view.skills),
                ]
            };
            context.show_all(
                &manage::publishers::list(&host).await?,
                "No publishers. To add one: writ publisher add NAME FINGERPRINT",
                |views| table_under(["NAME", "ROLE", "FINGERPRINT", "SKILLS"], views.iter().map(row)),
            );
        }
        Command::Remove { name } => {
            context.done(&manage::publishers::remove(&host, &name).await?, &format!("Removed {name}."));
        }
        Command::Require { what: Requirement::Approvals, off } => {
            context.done(
                &manage::publishers::require(&host, None, Some(!off)).await?,
                if off { "No skill waits for approval." } else { "Only what a trusted reviewer approved may run." },
            );
        }
        Command::Require { what: Requirement::Signatures, off } => {
            context.done(
                &manage::publishers::require(&host, Some(!off), None).await?,
                if off { "Any skill may run." } else { "Only skills that a trusted publisher signed may run." },
            );
        }
    }
    Ok(())
}
