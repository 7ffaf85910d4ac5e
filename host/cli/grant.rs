//! `writ grant` and `writ revoke`.

use clap::Args;

use super::Context;
use super::skill::show_changed;
use crate::artifact::Tool;
use crate::manage::{self, Error, Result};
use crate::policy::{Attachment, GrantRequest, Terms};

#[derive(Args)]
pub struct Grant {
    #[command(flatten)]
    what: What,
    #[command(flatten)]
    terms: TermsArgs,
    /// Drop the secret and every other flag from these rules, unless it is named again
    #[arg(long)]
    replace: bool,
}

#[derive(Args)]
pub struct What {
    skill: String,
    tool: String,
    /// http: 'GET https://host/path/*'. fs-read, fs-write: NAME=FOLDER. llm: a model. a2a-send: a peer. kv: shared.
    /// mcp: 'SERVER/TOOL ARG=GLOB…'
    #[arg(value_name = "RULE")]
    rules: Vec<String>,
}

#[derive(Args)]
pub struct TermsArgs {
    /// Have the host add this secret to the requests of these http rules, as a bearer token
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
    /// Send the secret in this header instead
    #[arg(long, value_name = "NAME", requires = "secret")]
    header: Option<String>,
    /// Let these http rules reach loopback and private networks
    #[arg(long)]
    allow_private: bool,
    /// Vouch that the calls under these mcp rules change nothing
    #[arg(long)]
    read_only: bool,
    /// Have a person confirm each action under these rules. With no rule named, under all of the tool's
    #[arg(long)]
    confirm: bool,
    /// Vouch for the answers under these rules: they steer nothing, and may name targets
    #[arg(long)]
    trusted: bool,
    /// An argument of these mcp rules that says where a call lands. It adds to those named before [default: all, or none if --read-only]
    #[arg(long = "target", value_name = "ARG", value_delimiter = ',')]
    targets: Vec<String>,
    /// No argument of these mcp rules says where a call lands, as for an edit that can be undone. Links and addresses still count
    #[arg(long, conflicts_with = "targets")]
    no_target: bool,
}

pub async fn grant(Grant { what, terms, replace }: Grant, context: &Context) -> Result<()> {
    let host = context.open()?;
    let (tool, rules) = what.read()?;
    let request = GrantRequest { tool, rules, terms: terms.into(), replace };
    show_changed(&manage::grants::grant(&host, context.agent(), &what.skill, &request).await?, context);
    Ok(())
}

pub async fn revoke(what: What, context: &Context) -> Result<()> {
    let host = context.open()?;
    let (tool, rules) = what.read()?;
    show_changed(&manage::grants::revoke(&host, context.agent(), &what.skill, tool, &rules).await?, context);
    Ok(())
}

impl What {
    /// A rule for http or mcp that was not quoted arrives as several words.
    fn read(&self) -> Result<(Tool, Vec<String>)> {
        let tool = self.tool.parse::<Tool>().map_err(Error::Refused)?;
        let mut rules = Vec::<String>::new();
        for word in &self.rules {
            match rules.last_mut().filter(|start| (tool.facts().continues_rule)(start, word)) {
                Some(start) => *start = format!("{start} {word}"),
                None => rules.push(word.clone()),
            }
        }
        Ok((tool, rules))
    }
}

impl From<TermsArgs> for Terms {
    fn from(
        TermsArgs { secret, header, allow_private, read_only, confirm, trusted, targets, no_target }: TermsArgs,
    ) -> Self {
        let secret = secret.map(|name| Attachment { name, header });
        let targets = (no_target || !targets.is_empty()).then(|| targets.into_iter().collect());
        Self { secret, allow_private, read_only, confirm, trusted, targets }
    }
}
