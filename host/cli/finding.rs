//! `writ finding …`

use clap::{ArgGroup, Args, Subcommand};

use super::Context;
use super::policy_file::Source;
use crate::manage::Result;
use crate::manage::findings::{self, Acceptor};
use crate::policy::{FindingKind, Risk};

#[derive(Subcommand)]
pub enum Command {
    /// Accept the findings of one kind about a skill, a peer or an MCP server, until its grant widens
    #[command(mut_arg("policy", |arg| arg.help("Add it to this policy file, in place of the home")))]
    Accept {
        #[command(flatten)]
        risk: RiskArgs,
        /// Why it can be tolerated
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// Who accepts it
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
        #[command(flatten)]
        source: Source,
    },
    /// Take an acceptance back
    Withdraw(RiskArgs),
}

#[derive(Args)]
#[command(group = ArgGroup::new("party").required(true))]
pub struct RiskArgs {
    /// As `writ report` names it, such as exfiltration
    #[arg(value_name = "KIND")]
    finding: FindingKind,
    /// The skill that the finding is about
    #[arg(long, value_name = "NAME", group = "party")]
    skill: Option<String>,
    /// The peer that the finding is about
    #[arg(long, value_name = "NAME", group = "party")]
    peer: Option<String>,
    /// The MCP server that the finding is about
    #[arg(long, value_name = "NAME", group = "party")]
    mcp_server: Option<String>,
}

pub async fn run(command: Command, context: &Context) -> Result<()> {
    match command {
        Command::Accept { risk, reason, by, source } => {
            let risk = &risk.into();
            let acceptor = &Acceptor { reason: &reason, by: by.as_deref() };
            let accepted = match source.policy.as_ref().zip(source.file(context).await?) {
                Some((path, file)) => {
                    let (text, accepted) = findings::accept_in(&file, context.agent(), risk, acceptor)?;
                    context.output(path)?.write(text.as_bytes()).map(|()| accepted)?
                }
                None => findings::accept(&context.open()?, context.agent(), risk, acceptor).await?,
            };
            let place = source.policy.map(|path| format!(" in {}", path.display())).unwrap_or_default();
            context.done(&accepted, &format!("Accepted{place}. It comes back if the grant widens."));
        }
        Command::Withdraw(risk) => {
            let withdrawn = findings::withdraw(&context.open()?, context.agent(), &risk.into()).await?;
            context.done(&withdrawn, "The report counts it again.");
        }
    }
    Ok(())
}

impl From<RiskArgs> for Risk {
    fn from(RiskArgs { finding, skill, peer, mcp_server }: RiskArgs) -> Self {
        Self { finding, skill, peer, mcp_server }
    }
}
