//! `mcp`: calls to the pinned tools of MCP servers, with arguments that fit one of its rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Capability, Context, Facts, Name, ParsedRule, Rules, Sought, TAKES_NO_SECRET, declared_or};
use crate::artifact::Tool;
use crate::policy::glob::{Glob, climbs};
use crate::policy::mcp_rule::{
    ToolPattern, in_quotes_if_needed, is_argument_name, scalar, split_arguments, split_tool,
};
use crate::policy::mcp_server::{Definition, Endpoint, McpServer, Transport};
use crate::policy::network::Denial;
use crate::policy::{
    Allowed, Decider, Denied, Effects, Flow, Granting, Policy, Rule, Skill, Source, Target, Term, mcp_targets, quoted,
};

/// A longer value is left out of a timeline and of a suggested rule. Cutting it could leave half of a secret.
const MAX_SHOWN_BYTES: usize = 200;

pub struct Mcp;

/// As the skill wrote them.
pub struct McpCall {
    pub server: String,
    pub tool: String,
    /// What is sent, since it is what was matched.
    pub arguments: Arc<Map<String, Value>>,
}

#[derive(Clone)]
pub struct ToolAccess {
    pub server: Arc<McpServer>,
    pub tool: String,
    pub arguments: Arc<Map<String, Value>>,
    rule: Rule,
}

/// A tool that a skill may call.
pub struct GrantedTool<'a> {
    pub server: String,
    pub name: String,
    pub definition: &'a Definition,
    /// What follows `SERVER/TOOL` in each of its rules. Empty if one of them allows any arguments.
    pub conditions: Vec<String>,
}

impl Capability for Mcp {
    const TOOL: Tool = Tool::Mcp;
    const FACTS: Facts = Facts {
        is_slow: true,
        waits: true,
        spends_tokens: false,
        calls_peers: false,
        has_targets: true,
        terms: &[Term::ReadOnly, Term::Targets, Term::Trusted, Term::Confirm],
        unconfirmed: &[],
        implied_rule: None,
        has_many_rules: true,
        continues_rule: |_, word| word.split(['/', '=']).next().is_some_and(|name| word[name.len()..].starts_with('=')),
        example: None,
    };
    type Rule = ToolPattern;
    type Action = McpCall;
    type Handle = ToolAccess;

    fn parse_rule(text: &str) -> Result<ParsedRule<Self>, &'static str> {
        let pattern = ToolPattern::parse(text)?;
        Ok(ParsedRule { text: pattern.to_string(), slot: pattern.to_string(), meaning: pattern })
    }

    fn declared_rule(text: &str) -> Result<Option<&str>, &'static str> {
        Ok(Some(text))
    }

    fn resolve_rule(Granting { policy, .. }: &Granting, text: &str) -> Result<String, String> {
        // The caller parses it again, and says what is wrong with it.
        let Ok(pattern) = ToolPattern::parse(text) else { return Ok(text.to_owned()) };
        let name = &pattern.server;
        let missing = || format!("there is no MCP server `{name}`; run `writ mcp-server add {name} --url URL`");
        let server = policy.mcp_server(name).ok_or_else(missing)?;
        if fitting_tools(server, &pattern).next().is_some() {
            return Ok(text.to_owned());
        }
        let tool = pattern.tool.text();
        let foreign = server.tools.get(tool).and_then(|it| Some((it, pattern.foreign_argument(it)?)));
        Err(match foreign {
            Some((definition, argument)) => no_such_argument(name, tool, definition, argument),
            None => format!(
                "no pinned tool fits `{pattern}`; see `writ mcp-server show {name}`, or run `writ mcp-server refresh {name}` for new ones"
            ),
        })
    }

    /// A wildcard becomes one rule for each tool that there is now, so it takes in none that comes later.
    fn expand(policy: &Policy, pattern: &ToolPattern) -> Option<Vec<String>> {
        let tools = policy.mcp_server(&pattern.server).into_iter().flat_map(|server| fitting_tools(server, pattern));
        Some(tools.filter_map(|tool| Some(pattern.for_tool(tool)?.to_string())).collect())
    }

    /// A misspelt name would leave the real argument unguarded.
    fn check_targets(policy: &Policy, pattern: &ToolPattern, names: &BTreeSet<String>) -> Result<(), String> {
        let ToolPattern { server, tool, .. } = pattern;
        let Some((_, definition)) = policy.mcp_tool(server, tool.text()) else { return Ok(()) };
        let unknown = names.iter().find(|name| !is_argument_name(name) || definition.arguments().all(|it| it != *name));
        unknown.map_or(Ok(()), |name| Err(no_such_argument(server, tool.text(), definition, name)))
    }

    fn check_secret(_: &ToolPattern) -> Result<(), &'static str> {
        TAKES_NO_SECRET
    }

    /// `SERVER/TOOL`, and then `ARG=VALUE …` or a JSON object.
    fn parse_action(_: &Context, _: Rules<Self>, words: &str) -> Result<Option<McpCall>, Denied> {
        if words.is_empty() {
            return Ok(None);
        }
        let invalid = || {
            Denied::new(
                "INVALID",
                r#"give SERVER/TOOL, and then ARG=VALUE … (with spaces: 'ARG="a b"') or the arguments as a JSON object"#,
            )
        };
        let (server, tool, rest) = split_tool(words).map_err(|_| invalid())?;
        let as_words =
            || Some(split_arguments(rest).ok()?.into_iter().map(|(name, value)| (name, value.into())).collect());
        let arguments = serde_json::from_str(rest).ok().or_else(as_words).ok_or_else(invalid)?;
        Ok(Some(McpCall { server: server.to_owned(), tool: tool.to_owned(), arguments: Arc::new(arguments) }))
    }

    fn decide(context: &Context, rules: Rules<Self>, call: &McpCall) -> Result<Allowed<ToolAccess>, Denied> {
        let not_granted = || Denied::new("NO_RULE", "no such tool is granted");
        let unknown =
            || not_granted().because("no such tool is pinned; see `writ mcp-server list` and `show`".to_owned());
        let server = context.decider.policy.mcp_server(&call.server).ok_or_else(unknown)?;
        let definition = server.tools.get(&call.tool).ok_or_else(|| unknown().at(&server.name))?;
        let target = format!("{}/{}", call.server, call.tool);
        let of_tool = rules.iter().filter(|(_, it)| it.server == call.server && it.tool.text() == call.tool);
        let fitting = of_tool.clone().filter(|(_, pattern)| pattern.misfit(definition, &call.arguments).is_none());
        // A rule with `--confirm` holds unless one inside it, with none, fits too.
        let is_exempted = |outer: &ToolPattern| fitting.clone().any(|(rule, inner)| exempts(rule, inner, outer));
        // With read-only rules next, taking a rule away never makes another call count as read-only.
        let order =
            |(rule, pattern): &(&Rule, &'_ ToolPattern)| (rule.terms.confirm, rule.terms.read_only, pattern.rank());
        let deciding = fitting.clone().filter(|(rule, pattern)| !rule.terms.confirm || !is_exempted(pattern));
        let Some((rule, _)) = deciding.max_by_key(order) else {
            let closest = of_tool.min_by_key(|(_, pattern)| pattern.rank());
            let denied = closest.map(|(rule, pattern)| misfit(call, definition, rule, pattern));
            let scalars = definition.arguments().filter(|name| call.arguments.get(*name).and_then(scalar).is_some());
            let first_rule = || not_granted().mended_by_either(suggestion(call, scalars, true), quoted(&target));
            return Err(denied.unwrap_or_else(first_rule).at(&target));
        };
        let access = ToolAccess {
            server: server.clone(),
            tool: call.tool.clone(),
            arguments: call.arguments.clone(),
            rule: rule.clone(),
        };
        if let Some(endpoint) = server.transport.endpoint() {
            let check = |url| context.decider.check_address(url, endpoint.allow_private);
            endpoint.urls().try_for_each(check).map_err(|denial| access.denied(denial))?;
        }
        // A rule with `--confirm` also asks about a call that another allows, if the server might read it as its own.
        let asks = |(other, pattern): &(&Rule, &ToolPattern)| {
            other.terms.confirm && pattern.may_fit(definition, &call.arguments) && !is_exempted(pattern)
        };
        let asking = of_tool.filter(|_| !rule.terms.confirm).find(asks);
        Ok(Allowed::new(Some(asking.map_or(rule, |(other, _)| other).text()), access))
    }

    fn subject(McpCall { server, tool, arguments }: &McpCall) -> Option<String> {
        let shown = |(name, value): (&String, &Value)| {
            let value = scalar(value).filter(|value| value.len() <= MAX_SHOWN_BYTES);
            format!(" {name}={}", value.map_or("…".to_owned(), |value| in_quotes_if_needed(&value)))
        };
        Some(format!("{server}/{tool}{}", String::from_iter(arguments.iter().take(16).map(shown))))
    }

    fn explain(ToolAccess { server, rule, .. }: &ToolAccess) -> Vec<String> {
        let effect = if rule.terms.read_only { "is read-only on the operator's word" } else { "may change something" };
        let program = server.transport.program().map(|_| format!("{} is a program outside the sandbox", server.name));
        let mut steps = vec![format!("the call fits the rule `{}`, and {effect}", rule.text())];
        steps.extend(program);
        steps.extend(server.transport.secrets().map(|name| format!("the host adds the secret {name}")));
        steps.push("the tool's definition is compared with the pinned one when a real call connects".to_owned());
        steps
    }

    fn destination(ToolAccess { server, tool, .. }: &ToolAccess) -> String {
        let place = match &server.transport {
            Transport::Http(endpoint) => format!("at {}", endpoint.url),
            Transport::Stdio(program) => format!("which runs {}", program.command_line()),
        };
        format!("the tool {tool} of the {}, {place}", server.label())
    }

    fn targets(rules: Rules<Self>, _: &McpCall, access: &ToolAccess, _: &str) -> Vec<Vec<Target>> {
        let under = |(rule, pattern): (&Rule, _)| {
            Some(mcp_targets::of_call(&rule.terms, pattern, access.pinned()?, &access.arguments))
        };
        access.fitting(rules).filter_map(under).collect()
    }

    fn source(rules: Rules<Self>, _: &McpCall, access: &ToolAccess, _: &str) -> Source {
        if is_trusted(rules, access) { Source::NamesTargets } else { Source::Steers }
    }

    fn chosen_values(_: &McpCall, access: &ToolAccess) -> Vec<String> {
        access.pinned().map(|definition| mcp_targets::strings_of(definition, &access.arguments)).unwrap_or_default()
    }

    /// Calling a rule read-only is a widening, since findings and the guard then make less of it.
    fn covers(old: Rules<Self>, new: Rules<Self>) -> bool {
        let was_allowed = |(rule, pattern): (&Rule, &ToolPattern)| {
            old.iter().any(|(Rule { terms: held, .. }, outer)| {
                outer.covers(pattern)
                    && (held.read_only || !rule.terms.read_only)
                    && rule.terms.trusts_no_more_than(held)
                    && mcp_targets::are_kept(held, &rule.terms)
            })
        };
        // Where a rule that asks no one meets an old one that asked, it was exempt from that already, or still is not.
        let asks_as_before = |(rule, pattern): (&Rule, &ToolPattern)| {
            let mut asked = old.iter().filter(|(held, other)| held.terms.confirm && other.may_overlap(pattern));
            rule.terms.confirm
                || asked.all(|(held, outer)| {
                    let still_asks = new.iter().any(|(kept, _)| kept.terms.confirm && kept.text() == held.text());
                    old.iter().any(|(exempt, inner)| exempts(exempt, inner, outer) && inner.covers(pattern))
                        || still_asks && !exempts(rule, pattern, outer)
                })
        };
        new.iter().all(was_allowed) && new.iter().all(asks_as_before)
    }

    fn flows(policy: &Policy, _: &Skill, rules: Rules<Self>) -> Vec<Flow> {
        Vec::from_iter(rules.iter().filter_map(|(rule, pattern)| {
            let (server, _) = policy.mcp_tool(&pattern.server, pattern.tool.text())?;
            let effects =
                Effects { reads_private: true, reads_untrusted: true, sends: true, changes: !rule.terms.read_only };
            let mut secrets = server.transport.secrets().map(str::to_owned);
            Some(Flow {
                secret: secrets.next(),
                other_secrets: secrets.collect(),
                allow_private: server.transport.endpoint().is_some_and(|endpoint| endpoint.allow_private),
                mcp_tool: Some((server.name.clone(), pattern.tool.text().to_owned())),
                ..Flow::new(Self::TOOL, &server.label(), Some(rule), effects)
            })
        }))
    }

    fn witnesses(
        context: &Context,
        _: Rules<Self>,
        pattern: Option<&ToolPattern>,
        Sought { url, path }: &Sought,
    ) -> impl Iterator<Item = McpCall> {
        let is_sought = |pattern: &&ToolPattern| {
            let server = context.decider.policy.mcp_server(&pattern.server);
            let own = || server.and_then(|server| server.transport.endpoint()).into_iter().flat_map(Endpoint::urls);
            let is_reached =
                |url: &url::Url| own().any(|own| own.origin() == url.origin() && own.path().starts_with(url.path()));
            path.is_none() && url.iter().all(|(_, url)| is_reached(url))
        };
        // A narrower rule may take one sample away from this one.
        pattern.filter(is_sought).into_iter().flat_map(|pattern| {
            ["x", "0", "any-value"].map(|filler| McpCall {
                server: pattern.server.clone(),
                tool: pattern.tool.text().to_owned(),
                arguments: Arc::new(
                    pattern.conditions.iter().map(|(name, glob)| (name.clone(), glob.sample(filler).into())).collect(),
                ),
            })
        })
    }

    fn lacking_rules(declared: &[String], granted: Option<Rules<Self>>) -> Vec<String> {
        if granted.is_none_or(Rules::is_empty) { declared_or(declared, "SERVER/TOOL") } else { Vec::new() }
    }

    fn check_usable(decider: Decider, _: &Rule, pattern: &ToolPattern) -> Result<(), Denied> {
        let Some((_, definition)) = decider.policy.mcp_tool(&pattern.server, pattern.tool.text()) else {
            return Ok(());
        };
        let gone =
            pattern.foreign_argument(definition).map(|name| format!("the tool no longer has the argument {name}"));
        let compound = pattern.conditions.keys().find(|name| definition.takes_no_scalar(name));
        let cause = gone.or(compound.map(|name| format!("{name} is a list or an object, which no pattern matches")));
        cause.map_or(Ok(()), |cause| Err(Denied::new("ARGUMENT_NOT_ALLOWED", cause)))
    }

    fn names(rules: Rules<Self>) -> Vec<Name> {
        let name =
            |(_, it): (_, &ToolPattern)| Name::McpTool { server: it.server.clone(), tool: it.tool.text().to_owned() };
        rules.iter().map(name).collect()
    }
}

impl ToolAccess {
    /// `SERVER/TOOL`
    pub fn target(&self) -> String {
        format!("{}/{}", self.server.name, self.tool)
    }

    /// On the operator's word.
    pub fn is_read_only(&self) -> bool {
        self.rule.terms.read_only
    }

    /// For a call that the operator wrote, in which an unknown argument is a mistake.
    pub(in crate::policy) fn check_has_arguments(&self) -> Result<(), String> {
        let Some(definition) = self.pinned().filter(|it| !it.takes_any_argument()) else { return Ok(()) };
        let unknown = self.arguments.keys().find(|name| definition.arguments().all(|known| known != *name));
        unknown.map_or(Ok(()), |name| Err(no_such_argument(&self.server.name, &self.tool, definition, name)))
    }

    /// `live` is what the server says of the tool now.
    pub fn check_is_as_pinned(&self, live: Option<&Definition>) -> Result<(), Denied> {
        if self.pinned().zip(live).is_some_and(|(pinned, live)| pinned.reads_as(live)) {
            return Ok(());
        }
        let what = if live.is_some() { "has changed" } else { "no longer offers" };
        let cause = format!(
            "the server {what} this tool; see the difference with `writ mcp-server refresh {}`",
            self.server.name
        );
        let message = format!("the server {what} this tool, so it is blocked until the operator has looked at that");
        Err(Denied::new("TOOL_CHANGED", message).because(cause).at(&self.target()))
    }

    fn denied(&self, denial: Denial) -> Denied {
        Denied::address(denial).at(&self.target()).by(self.rule.text())
    }

    /// The rules that allow the call.
    fn fitting<'a>(&self, rules: Rules<'a, Mcp>) -> impl Iterator<Item = (&'a Rule, &'a ToolPattern)> {
        rules.iter().filter(|(_, pattern)| {
            (&pattern.server, pattern.tool.text()) == (&self.server.name, &self.tool)
                && self.pinned().is_some_and(|definition| pattern.misfit(definition, &self.arguments).is_none())
        })
    }

    fn pinned(&self) -> Option<&Definition> {
        self.server.tools.get(&self.tool)
    }
}

/// A change to the server's other tools, or a call's coming under another rule, does not revoke it.
impl PartialEq for ToolAccess {
    fn eq(&self, other: &Self) -> bool {
        self.server.is_reached_as(&other.server)
            && self.pinned().zip(other.pinned()).is_some_and(|(own, other)| own.reads_as(other))
    }
}

/// `rules` are the texts of a skill's rules.
pub fn granted_tools<'a>(policy: &'a Policy, rules: &[String]) -> Vec<GrantedTool<'a>> {
    let mut by_tool = BTreeMap::<_, Vec<String>>::new();
    for pattern in rules.iter().filter_map(|text| ToolPattern::parse(text).ok()) {
        by_tool
            .entry((pattern.server.clone(), pattern.tool.text().to_owned()))
            .or_default()
            .push(pattern.conditions_text());
    }
    Vec::from_iter(by_tool.into_iter().filter_map(|((server, name), conditions)| {
        let (_, definition) = policy.mcp_tool(&server, &name)?;
        let conditions = if conditions.iter().any(String::is_empty) { Vec::new() } else { conditions };
        Some(GrantedTool { server, name, definition, conditions })
    }))
}

/// Whether `rule`, whose pattern is `inner`, takes its calls out from under a rule with `--confirm`.
fn exempts(rule: &Rule, inner: &ToolPattern, confirmed: &ToolPattern) -> bool {
    !rule.terms.confirm && confirmed.covers(inner) && !inner.covers(confirmed)
}

/// Whether one of the rules that allow a call trusts its answer.
pub(in crate::policy) fn is_trusted(rules: Rules<Mcp>, access: &ToolAccess) -> bool {
    access.fitting(rules).any(|(rule, _)| rule.terms.trusted)
}

fn no_such_argument(server: &str, tool: &str, definition: &Definition, argument: &str) -> String {
    let known = Vec::from_iter(definition.arguments().map(String::as_str));
    let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
    format!("{server}/{tool} has no argument `{argument}`; it has {known}")
}

fn fitting_tools<'a>(server: &'a McpServer, pattern: &'a ToolPattern) -> impl Iterator<Item = &'a String> {
    let fits =
        |(name, it): &(&String, &Definition)| pattern.tool.matches(name) && pattern.foreign_argument(it).is_none();
    server.tools.iter().filter(fits).map(|(name, _)| name)
}

fn misfit(call: &McpCall, definition: &Definition, rule: &Rule, pattern: &ToolPattern) -> Denied {
    let cause = pattern.misfit(definition, &call.arguments).unwrap_or_default();
    let denied =
        Denied::new("ARGUMENT_NOT_ALLOWED", format!("no rule allows these arguments: {cause}")).by(rule.text());
    let value = |name: &String| call.arguments.get(name).and_then(scalar);
    let has_other_value = |(name, glob): (&String, &Glob)| value(name).is_some_and(|value| !glob.matches(&value));
    if !pattern.conditions.iter().any(has_other_value) {
        return denied;
    }
    let [exact, general] =
        [true, false].map(|values| format!("{}{}", suggestion(call, pattern.conditions.keys(), values), rule.terms));
    denied.mended_by_either(exact, general)
}

/// A rule with conditions on these arguments. `GLOB` is a blank, for each value that is not to be shown or pasted.
fn suggestion<'a>(call: &McpCall, arguments: impl Iterator<Item = &'a String>, with_values: bool) -> String {
    let condition = |name: &String| {
        let is_fit =
            |value: &String| with_values && value.len() <= MAX_SHOWN_BYTES && !value.contains('*') && !climbs(value);
        let value = call.arguments.get(name).and_then(scalar).filter(is_fit);
        format!(" {name}={}", value.map_or("GLOB".to_owned(), |value| in_quotes_if_needed(&value)))
    };
    quoted(&format!("{}/{}{}", call.server, call.tool, String::from_iter(arguments.map(condition))))
}
