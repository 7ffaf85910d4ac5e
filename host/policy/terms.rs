//! What the operator adds to a rule. No declaration can give itself any of it.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::artifact::Tool;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Terms {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<Attachment>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_private: bool,
    /// The operator's word that the calls which the rule allows change nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// Each action under the rule waits for a person's yes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub confirm: bool,
    /// The operator's word that the answers under the rule steer nothing, and may name targets.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trusted: bool,
    /// The arguments that say where a call lands. Without it that is all of them, unless the rule is read-only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub targets: Option<BTreeSet<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Term {
    Secret,
    AllowPrivate,
    ReadOnly,
    Confirm,
    Trusted,
    Targets,
}

/// A secret that the host adds to the requests of one rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    pub name: String,
    /// With none, it is a bearer token.
    pub header: Option<String>,
}

impl Terms {
    pub fn given(&self) -> impl Iterator<Item = Term> + use<> {
        let Self { secret, allow_private, read_only, confirm, trusted, targets } = self;
        let all = [
            (secret.is_some(), Term::Secret),
            (*allow_private, Term::AllowPrivate),
            (*read_only, Term::ReadOnly),
            (targets.is_some(), Term::Targets),
            (*trusted, Term::Trusted),
            (*confirm, Term::Confirm),
        ];
        all.into_iter().filter(|(is_given, _)| *is_given).map(|(_, term)| term)
    }

    /// Those of them that `tool` takes.
    pub fn for_tool(&self, tool: Tool) -> Self {
        let takes = |term| tool.facts().terms.contains(&term);
        Self {
            secret: self.secret.clone().filter(|_| takes(Term::Secret)),
            allow_private: self.allow_private && takes(Term::AllowPrivate),
            read_only: self.read_only && takes(Term::ReadOnly),
            confirm: self.confirm && takes(Term::Confirm),
            trusted: self.trusted && takes(Term::Trusted),
            targets: self.targets.clone().filter(|_| takes(Term::Targets)),
        }
    }

    /// Whether it has a person confirm, if `held` does.
    pub(super) fn keeps_confirmation_of(&self, held: &Self) -> bool {
        self.confirm || !held.confirm
    }

    /// Whether it trusts answers only if `held` does.
    pub(super) fn trusts_no_more_than(&self, held: &Self) -> bool {
        held.trusted || !self.trusted
    }

    /// With those of `held` that it does not name.
    pub fn added_to(&self, held: &Self) -> Self {
        let held_header = held.secret.as_ref().and_then(|secret| secret.header.clone());
        let named = self.secret.clone().map(|secret| Attachment { header: secret.header.or(held_header), ..secret });
        Self {
            secret: named.or_else(|| held.secret.clone()),
            allow_private: self.allow_private || held.allow_private,
            read_only: self.read_only || held.read_only,
            confirm: self.confirm || held.confirm,
            trusted: self.trusted || held.trusted,
            targets: match (&self.targets, &held.targets) {
                (Some(named), Some(held)) if !named.is_empty() => Some(named | held),
                (named, held) => named.clone().or_else(|| held.clone()),
            },
        }
    }

    /// Splits a line into a rule's text and the terms that its flags give.
    pub fn split_from(tool: Tool, line: &str) -> Result<(&str, Self), String> {
        let taken = tool.facts().terms;
        let mut terms = Self::default();
        // A folder's name may hold ` --`.
        if taken.iter().all(|term| matches!(term, Term::Confirm | Term::Trusted)) {
            let mut text = line;
            while let Some((rest, flag)) = text.rsplit_once(" --") {
                match flag {
                    "confirm" if taken.contains(&Term::Confirm) => terms.confirm = true,
                    "trusted" if taken.contains(&Term::Trusted) => terms.trusted = true,
                    _ => break,
                }
                text = rest;
            }
            return Ok((text, terms));
        }
        let mut pieces = line.split(" --");
        let text = pieces.next().unwrap_or_default();
        for flag in pieces {
            match (&flag.split_whitespace().collect::<Vec<_>>()[..], &mut terms.secret) {
                (["allow-private"], _) if taken.contains(&Term::AllowPrivate) => terms.allow_private = true,
                (["read-only"], _) if taken.contains(&Term::ReadOnly) => terms.read_only = true,
                (["confirm"], _) if taken.contains(&Term::Confirm) => terms.confirm = true,
                (["trusted"], _) if taken.contains(&Term::Trusted) => terms.trusted = true,
                (["no-target"], _) if taken.contains(&Term::Targets) => _ = terms.targets.get_or_insert_default(),
                (["target", name], _) if taken.contains(&Term::Targets) => {
                    terms.targets.get_or_insert_default().insert((*name).to_owned());
                }
                (["secret", name], secret @ None) if taken.contains(&Term::Secret) => {
                    *secret = Some(Attachment { name: (*name).to_owned(), header: None })
                }
                (["header", name], Some(secret)) => secret.header = Some((*name).to_owned()),
                _ => {
                    let flags = Vec::from_iter(taken.iter().map(|term| term.usage())).join(", and ");
                    return Err(format!("`{}` may go on with {flags}", text.trim()));
                }
            }
        }
        Ok((text, terms))
    }
}

impl Term {
    pub(super) fn usage(self) -> &'static str {
        match self {
            Self::Secret => "--secret NAME, then --header NAME",
            Self::AllowPrivate => "--allow-private",
            Self::ReadOnly => "--read-only",
            Self::Confirm => "--confirm",
            Self::Trusted => "--trusted",
            Self::Targets => "--target ARG or --no-target",
        }
    }

    /// For when it is given to a tool that does not take it, or with no rule.
    pub fn where_it_goes(self) -> &'static str {
        match self {
            Self::Secret | Self::AllowPrivate => {
                "--secret and --allow-private go with a rule for http; a model, a peer and an MCP server have their own"
            }
            Self::ReadOnly => "--read-only goes with a rule for mcp",
            Self::Trusted => "--trusted goes with a rule for http, fs-read, a2a-send or mcp; name that rule too",
            Self::Targets => "--target and --no-target go with a rule for mcp; name that rule too",
            Self::Confirm => {
                "--confirm goes with a rule, and there is none to add it to; name one, such as a URL, a mount or a model (progress takes none)"
            }
        }
    }
}

impl fmt::Display for Terms {
    /// What follows a rule on the `writ grant` line that makes it, with a space before each flag.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Attachment { name, header }) = &self.secret {
            write!(f, " --secret {name}")?;
            header.iter().try_for_each(|header| write!(f, " --header {header}"))?;
        }
        match &self.targets {
            Some(names) if names.is_empty() => f.write_str(" --no-target")?,
            names => names.iter().flatten().try_for_each(|name| write!(f, " --target {name}"))?,
        }
        let mut flags = self.given().filter(|term| !matches!(term, Term::Secret | Term::Targets));
        flags.try_for_each(|term| write!(f, " {}", term.usage()))
    }
}
