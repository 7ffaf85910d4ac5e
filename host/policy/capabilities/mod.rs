//! What the policy knows of each tool, in one file per tool. Nothing else in the host asks which tool it deals with.

mod any;
mod folders;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub use any::{AnyCapability, Judged, Supposed};
use url::Url;

use super::{Agent, Allowed, Decider, Denied, Flow, Granting, Policy, Rule, RunningCall, Skill, Source, Target, Term};
use crate::artifact::{Tool, with_tools};

macro_rules! define_capabilities {
    ($($tool:ident $name:literal $module:ident,)*) => {
        $(pub mod $module;)*

        impl Tool {
            pub fn capability(self) -> &'static dyn AnyCapability {
                match self {
                    $(Self::$tool => &any::Erased::<$module::$tool>(std::marker::PhantomData),)*
                }
            }
        }
    };
}
with_tools!(define_capabilities);

/// No item has a default, so that a new tool cannot leave a question open.
pub trait Capability: Sized + 'static {
    const TOOL: Tool;
    const FACTS: Facts;
    /// What a rule's text means. It is parsed once, when the grant is read.
    type Rule: Send + Sync + 'static;
    /// One tool call, reduced to what the decision depends on.
    type Action: Send + Sync;
    /// The authority that the tool acts with. A call in flight is revoked when the policy no longer gives an equal one.
    type Handle: Clone + PartialEq + Send + Sync;

    /// The error says what the tool takes instead.
    fn parse_rule(text: &str) -> Result<ParsedRule<Self>, &'static str>;

    /// The rule that a declaration asks for with `text`. `None` if it names only a slot, which the operator must fill.
    fn declared_rule(text: &str) -> Result<Option<&str>, &'static str>;

    /// From the operator's words to the text that is kept, after checking what they name.
    fn resolve_rule(granting: &Granting, text: &str) -> Result<String, String>;

    /// For a tool whose rules are granted only for what exists: the rules that this one stands for under `policy`.
    fn expand(policy: &Policy, rule: &Self::Rule) -> Option<Vec<String>>;

    /// Why the arguments that the operator names cannot be the targets of `rule`, if they cannot.
    fn check_targets(policy: &Policy, rule: &Self::Rule, names: &BTreeSet<String>) -> Result<(), String>;

    /// Why `rule` cannot carry a secret, if it cannot.
    fn check_secret(rule: &Self::Rule) -> Result<(), &'static str>;

    /// Reads the words of `writ why`. `None` if they ask about the tool as a whole.
    fn parse_action(context: &Context, rules: Rules<Self>, words: &str) -> Result<Option<Self::Action>, Denied>;

    fn decide(context: &Context, rules: Rules<Self>, action: &Self::Action) -> Result<Allowed<Self::Handle>, Denied>;

    /// The file, URL, peer or MCP tool that an action names, for its task's timeline. The skill chose it.
    fn subject(action: &Self::Action) -> Option<String>;

    /// The lines in which `writ why` tells of an allowed action.
    fn explain(handle: &Self::Handle) -> Vec<String>;

    /// Where an allowed action leads, for the person who confirms it. If that changes, they are asked again.
    fn destination(handle: &Self::Handle) -> String;

    /// For the guard: where an allowed action lands, leaving out what its rule fixes. There may be several lists, such as one
    /// for each rule that allows it. It is enough that one of them is vouched for.
    fn targets(rules: Rules<Self>, action: &Self::Action, handle: &Self::Handle, function: &str) -> Vec<Vec<Target>>;

    /// For the guard: whether the answer to an allowed action is text that could steer the task.
    fn source(rules: Rules<Self>, action: &Self::Action, handle: &Self::Handle, function: &str) -> Source;

    /// For the guard: what the skill chose of an action, as far as a trusted source might repeat it in its answer.
    fn chosen_values(action: &Self::Action, handle: &Self::Handle) -> Vec<String>;

    /// Whether every action that `new` allows, `old` allowed, with no secret, network or trust that `old` withheld from it,
    /// and with a confirmation if it needed one. False where that cannot be proved.
    fn covers(old: Rules<Self>, new: Rules<Self>) -> bool;

    /// Where these rules lead.
    fn flows(policy: &Policy, skill: &Skill, rules: Rules<Self>) -> Vec<Flow>;

    /// Actions on what is `sought` for `writ who-can` to try. If `rule` allows any such action, it allows one of these.
    fn witnesses(
        context: &Context,
        rules: Rules<Self>,
        rule: Option<&Self::Rule>,
        sought: &Sought,
    ) -> impl Iterator<Item = Self::Action>;

    /// The rules without which the tool can do nothing, as the words for `writ grant`.
    fn lacking_rules(declared: &[String], granted: Option<Rules<Self>>) -> Vec<String>;

    /// The denial that every action under this rule would meet, if there is one.
    fn check_usable(decider: Decider, rule: &Rule, meaning: &Self::Rule) -> Result<(), Denied>;

    /// The models, peers and MCP tools that these rules refer to.
    fn names(rules: Rules<Self>) -> Vec<Name>;
}

pub struct Facts {
    /// It waits for a model or for peers, so its skills get the longer time limit.
    pub is_slow: bool,
    /// It waits for something outside the host, so its skills have `waiting_instances` in place of `instances`.
    pub waits: bool,
    pub spends_tokens: bool,
    /// It is of no use without peers, which `writ run` does not have.
    pub calls_peers: bool,
    /// The guard could stop one of its actions.
    pub has_targets: bool,
    /// What the operator may add to its rules.
    pub terms: &'static [Term],
    /// Its functions that only look, and so are not asked about under `--confirm`.
    pub unconfirmed: &'static [&'static str],
    /// The rule that says what the tool does when it has none.
    pub implied_rule: Option<&'static str>,
    /// Each rule opens a destination of its own, and so can go unused.
    pub has_many_rules: bool,
    /// Given the start of a rule and the next word, whether that belongs to it. A shell passes them apart unless quoted.
    pub continues_rule: fn(&str, &str) -> bool,
    /// A first rule for `writ new`: as it is declared, and as it is granted.
    pub example: Option<(&'static str, &'static str)>,
}

pub struct ParsedRule<C: Capability> {
    /// In its one canonical spelling.
    pub text: String,
    /// Granting a rule replaces the one that has the same slot: a mount has one folder, and a skill one model.
    pub slot: String,
    pub meaning: C::Rule,
}

/// The granted rules of one tool.
pub struct Rules<'a, C>(&'a [Rule], std::marker::PhantomData<C>);

/// Who acts, under which policy.
pub struct Context<'a> {
    pub decider: Decider<'a>,
    pub agent: &'a Agent,
    /// The version that runs.
    pub skill: &'a Skill,
    pub call: &'a RunningCall,
}

/// What a reviewer looks for. An action must meet all that is given.
#[derive(Default)]
pub struct Sought {
    /// That, or anything below it, with that method or with any.
    pub url: Option<(Option<String>, Url)>,
    /// That, or anything in it. It is absolute.
    pub path: Option<PathBuf>,
}

/// A label that the operator can point somewhere else without touching the grant.
#[derive(Clone, Debug, PartialEq)]
pub enum Name {
    /// `None` is the default one.
    Model(Option<String>),
    Peer(String),
    McpTool {
        server: String,
        tool: String,
    },
}

impl<'a, C: Capability> Rules<'a, C> {
    pub(super) fn new(rules: &'a [Rule]) -> Self {
        Self(rules, std::marker::PhantomData)
    }

    fn iter(self) -> impl Iterator<Item = (&'a Rule, &'a C::Rule)> + Clone {
        self.0.iter().filter_map(|rule| Some((rule, rule.meaning::<C>()?)))
    }

    fn first(self) -> Option<&'a Rule> {
        self.0.first()
    }

    fn is_empty(self) -> bool {
        self.0.is_empty()
    }
}

impl<C> Clone for Rules<'_, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C> Copy for Rules<'_, C> {}

impl Sought {
    pub fn is_anything(&self) -> bool {
        self.url.is_none() && self.path.is_none()
    }
}

impl Tool {
    pub fn facts(self) -> &'static Facts {
        self.capability().facts()
    }
}

/// For a tool that needs at least one rule: those that the skill declares, or else `placeholder`.
fn declared_or(declared: &[String], placeholder: &str) -> Vec<String> {
    if declared.is_empty() { vec![placeholder.to_owned()] } else { declared.to_vec() }
}

/// For `writ why`, `read docs/a.md` means the same as `docs/a.md`.
fn without_function<'a>(words: &'a str, functions: &[&str]) -> &'a str {
    words.split_once(' ').filter(|(first, _)| functions.contains(first)).map_or(words, |(_, rest)| rest)
}

const TAKES_NO_SECRET: Result<(), &str> = Err("only a rule for http carries a secret");

/// For a tool whose rules take no `--target`, so that none is ever given.
const TAKES_NO_TARGETS: Result<(), String> = Ok(());

/// For an action that neither sends nor changes anything, or whose rule fixes where it does.
fn no_targets() -> Vec<Vec<Target>> {
    vec![Vec::new()]
}

/// For an answer from outside the host.
fn source_under(rule: Option<&Rule>) -> Source {
    if rule.is_some_and(|rule| rule.terms.trusted) { Source::NamesTargets } else { Source::Steers }
}
