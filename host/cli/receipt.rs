//! The constraints that `writ call` can put on a Writ peer, and `writ receipt verify`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::json;

use super::Context;
use super::output::{fields, list, say};
use crate::a2a::outbound::{self, Protocol};
use crate::a2a::text::inert_json;
use crate::a2a::{CallerConstraints, Message, Task, Timestamp, Update};
use crate::artifact::{Size, Tool};
use crate::audit::receipt::Receipt;
use crate::manage::{Error, Outbound, Result, read_text};
use crate::trust::{Digest, Fingerprint};

#[derive(Args)]
pub struct ConstraintArgs {
    /// Have the peer refuse unless this very file would run
    #[arg(long, value_name = "HEX")]
    expect_digest: Option<Digest>,
    /// Have it refuse if the skill has any other tool. `none` allows none
    #[arg(long, value_name = "A,B|none", value_parser = parse_tools)]
    max_tools: Option<std::vec::Vec<String>>,
    /// Ask for a signed receipt, check it, and save it with its task [default: TASK.receipt.json]
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    receipt: Option<Option<PathBuf>>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check a receipt, with no home and no network
    Verify {
        /// A task that carries a receipt, as JSON, or the JWS alone
        file: PathBuf,
        /// The agent's, which you have compared
        #[arg(long, value_name = "HEX")]
        fingerprint: Fingerprint,
    },
}

impl ConstraintArgs {
    pub fn onto(&self, message: Message) -> Message {
        let expect_digest = self.expect_digest.map(String::from);
        let max_tools = self.max_tools.clone();
        CallerConstraints { expect_digest, max_tools, receipt: self.receipt.is_some() }.onto(message)
    }

    /// Before the call, so that no receipt is lost to a path that is refused.
    pub fn check_receipt_file(&self, context: &Context) -> Result<()> {
        self.receipt.iter().flatten().try_for_each(|file| context.output(file).map(drop))
    }

    /// Saves the task before it checks it, so that a bad receipt is evidence too.
    pub fn keep_receipt(
        &self,
        task: Option<&Task<String>>,
        (outbound, peer): (&Outbound, &str),
        context: &Context,
    ) -> Result<()> {
        let Some(file) = &self.receipt else { return Ok(()) };
        let task =
            task.ok_or_else(|| Error::Refused("the peer answered with no task, and so with no receipt".to_owned()))?;
        let name = String::from_iter(task.id.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(64));
        let file = file.clone().unwrap_or_else(|| format!("{name}.receipt.json").into());
        context.output(&file)?.write((inert_json(task) + "\n").as_bytes())?;
        let checked = outbound.receipt(peer, task, self.expect_digest);
        let (receipt, is_pinned) = checked.map_err(|fault| does_not_hold(&file, &fault.to_string()))?;
        let whose = if is_pinned { "the peer's pinned key" } else { "which is not pinned, so compare it" };
        say(&format!("The receipt is in {}. It is signed by {}, {whose}.", file.display(), receipt.iss));
        Ok(())
    }
}

pub fn run(Command::Verify { file, fingerprint }: Command, context: &Context) -> Result<()> {
    context.refuse_agent_flag("receipt");
    let text = read_text(&file, Size::mib(256))?;
    let text = text.trim();
    let signer = Some(fingerprint);
    let has_content = text.starts_with('{');
    let receipt = match outbound::open(text).map(|opened| outbound::read(Protocol::V1, opened.result)) {
        _ if !has_content => Receipt::open(text, signer),
        Ok(Ok(Update::Task(task))) => Receipt::of_task(&task, signer),
        _ => Err("the file is neither a task as JSON nor a JWS".to_owned()),
    };
    let receipt = receipt.map_err(|fault| does_not_hold(&file, &fault))?;
    context.show(&json!({ "ok": true, "content_checked": has_content, "receipt": receipt }), |_| {
        let facts = fields([
            ("signed by", format!("{} ({})", receipt.iss, receipt.agent)),
            ("time", Timestamp::from_millis(receipt.iat.saturating_mul(1000)).to_string()),
            ("task", format!("{} ({})", receipt.task, receipt.state)),
            (
                "caller",
                format!("{} {}", receipt.caller, receipt.caller_fingerprint.map(String::from).unwrap_or_default()),
            ),
            ("skill", format!("{} {}", receipt.skill, receipt.digest)),
            ("tools granted", list(&receipt.tools_granted)),
            ("tools used", list(&receipt.tools_used)),
            (
                "content",
                if has_content { "matches the hashes" } else { "not checked: the file has no task" }.to_owned(),
            ),
        ]);
        format!("The receipt verifies.\n{facts}")
    });
    Ok(())
}

fn does_not_hold(file: &Path, fault: &str) -> Error {
    Error::Refused(format!("the receipt in {} does not verify: {fault}", file.display()))
}

fn parse_tools(text: &str) -> std::result::Result<Vec<String>, String> {
    let names = text.split(',').filter(|name| !["", "none"].contains(&name.trim()));
    names.map(|name| name.parse::<Tool>().map(|tool| tool.to_string())).collect()
}
