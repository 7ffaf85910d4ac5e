//! The rules that each tool takes, and what they allow.

mod kv;
pub mod mount;
pub mod url;

pub use kv::{KvSpace, shares_keys};

use super::{AgentId, Model, Peer, Policy, Rule};
use crate::a2a::text::excerpt;
use crate::artifact::{Tool, is_skill_name};

/// Why a tool call is not made.
#[derive(Clone, Debug)]
pub struct Denied {
    pub reason: &'static str,
    /// For the skill, which may pass it on. It holds nothing of the host's.
    pub message: String,
    /// The origin, mount or peer that was refused.
    pub target: Option<String>,
    pub remedy: Option<Remedy>,
}

/// What follows `writ grant SKILL TOOL` in the line that would allow a call.
#[derive(Clone, Debug)]
pub struct Remedy {
    pub exact: String,
    /// The same with no path that the skill chose, for the audit trail.
    pub general: String,
}

/// Reads a rule for `tool`, as the operator gives it.
pub fn parse(tool: Tool, text: &str) -> Result<Rule, String> {
    let parsed = match (tool, text.trim()) {
        (Tool::Kv, kv::SHARED) => Ok(kv::SHARED.to_owned()),
        (Tool::Kv, _) => Err("its only rule is `shared`"),
        (Tool::Progress, _) => Err("it takes no rules"),
        (Tool::Http, text) => url::Pattern::parse(text).map(|pattern| pattern.to_string()),
        (Tool::FsRead | Tool::FsWrite, text) => mount::Mount::parse(text).map(|_| text.to_owned()),
        (Tool::Llm | Tool::A2aSend, name) if is_name(name) => Ok(name.to_owned()),
        (Tool::Llm, _) => Err("it takes the name of a model, as `writ model list` shows it"),
        (Tool::A2aSend, _) => Err("it takes the names of peers, as `writ peer list` shows them"),
    };
    parsed.map(Rule::new).map_err(|takes| format!("`{}` is not a rule for {tool}: {takes}", excerpt(text, 100)))
}

/// Reads a rule that a declaration asks for. `None` for a mount, whose folder only the operator can give.
pub fn parse_declared(tool: Tool, text: &str) -> Result<Option<Rule>, String> {
    match tool {
        Tool::FsRead | Tool::FsWrite if is_name(text) => Ok(None),
        Tool::FsRead | Tool::FsWrite => Err(format!(
            "`{}` is not a rule for {tool}: a declaration names only the mount, such as `docs`",
            excerpt(text, 100)
        )),
        _ => parse(tool, text).map(Some),
    }
}

/// Whether `outer` allows all that `inner` does, as far as that can be proved.
pub fn covers(tool: Tool, outer: &str, inner: &str) -> bool {
    match (tool, url::Pattern::parse(outer.trim()), url::Pattern::parse(inner.trim())) {
        (Tool::Http, Ok(outer), Ok(inner)) => outer.covers(&inner),
        (Tool::FsRead | Tool::FsWrite, ..)
            if let (Ok(outer), Ok(inner)) = (mount::Mount::parse(outer), mount::Mount::parse(inner)) =>
        {
            outer.covers(&inner)
        }
        _ => outer.trim() == inner.trim(),
    }
}

pub fn is_same(tool: Tool, one: &str, other: &str) -> bool {
    covers(tool, one, other) && covers(tool, other, one)
}

/// Of a mount, a model, a peer or an agent. It goes into URLs, shell lines and tables as it is.
pub fn is_name(text: &str) -> bool {
    is_skill_name(&text.replace('_', "-"))
}

/// A rule as one word of a shell line.
pub fn quoted(text: &str) -> String {
    let is_word = text.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_./=".contains(&c));
    if is_word { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

impl Denied {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), target: None, remedy: None }
    }

    pub fn at(self, target: &str) -> Self {
        Self { target: Some(target.to_owned()), ..self }
    }

    pub fn mended_by(self, words: String) -> Self {
        Self { remedy: Some(Remedy { exact: words.clone(), general: words }), ..self }
    }
}

impl Policy {
    /// The model that these rules for `llm` give: the one they name, or the default.
    pub fn granted_model(&self, rules: &[Rule]) -> Option<&Model> {
        rules.first().map_or_else(|| self.default_model(), |rule| self.model(&rule.text))
    }

    /// The peer that a skill means by its name or its card's URL, if a rule for `a2a-send` has it.
    pub fn granted_peer<'a>(
        &'a self,
        agent: AgentId,
        rules: &'a [Rule],
        meant: &str,
    ) -> Result<(&'a Peer, &'a Rule), Denied> {
        let url = ::url::Url::parse(meant).ok();
        let is_meant = |peer: &Peer| {
            peer.name == meant
                || peer.remote.as_ref().is_some_and(|remote| url.as_ref().is_some_and(|url| remote.has_card_at(url)))
        };
        let mut granted = rules.iter().filter_map(|rule| Some((&**self.peer_named(agent, &rule.text)?, rule)));
        granted.find(|(peer, _)| is_meant(peer)).ok_or_else(|| {
            let denied = Denied::new("NO_RULE", "no such peer is granted; `peers` lists those that are");
            match self.peers_of(agent).find(|peer| is_meant(peer)) {
                Some(peer) => denied.at(&peer.name).mended_by(peer.name.clone()),
                None => denied,
            }
        })
    }
}
