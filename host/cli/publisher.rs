//! `writ publisher …`

use clap::{Subcommand, ValueEnum};
use serde_json::json;

use super::Context;
use super::output::{list, table_under};
use crate::manage::{self, PublisherView, Result};
use crate::policy::Publisher;
use crate::trust::{Fingerprint, PublicKey};

#[derive(Subcommand)]
pub enum Command {
    /// Trust the skills that a key signs
    Add {
        name: String,
        /// As `writ key new` printed it
        #[arg(value_name = "FINGERPRINT|PUBLIC_KEY", value_parser = parse_key)]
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
            manage::publishers::add(&host, &name, Publisher { fingerprint: key, reviewer }).await?;
            context.done(
                &json!({ "name": name, "fingerprint": key, "reviewer": reviewer }),
                &format!("{name} ({key}) is now trusted."),
            );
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
            manage::publishers::remove(&host, &name).await?;
            context.done(&json!({ "removed": name }), &format!("Removed {name}."));
        }
        Command::Require { what: Requirement::Approvals, off } => {
            manage::publishers::require_approvals(&host, !off).await?;
            context.done(
                &json!({ "approvals": !off }),
                if off { "No skill waits for approval." } else { "Only what a trusted reviewer approved may run." },
            );
        }
        Command::Require { what: Requirement::Signatures, off } => {
            manage::publishers::require_signatures(&host, !off).await?;
            context.done(
                &json!({ "signatures": !off }),
                if off { "Any skill may run." } else { "Only skills that a trusted publisher signed may run." },
            );
        }
    }
    Ok(())
}

fn parse_key(text: &str) -> std::result::Result<Fingerprint, &'static str> {
    let of_key = |_| PublicKey::try_from(text.trim().to_owned()).map(|key| key.fingerprint());
    text.parse().or_else(of_key).map_err(|_| "expected a fingerprint of 32 hex digits, or a public key in base64")
}
