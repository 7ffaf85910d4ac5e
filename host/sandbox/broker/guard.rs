//! The broker's part in the guard: it asks the policy about each action, and notes what each answer does to the task.

use super::{Broker, Entry, Ongoing, Stage, Stop, ToolCall, Verbatim};
use crate::artifact::Tool;
use crate::policy::capabilities::Capability;
use crate::policy::capabilities::mcp::Mcp;
use crate::policy::{Attempt, Denied, Doubt, Lookup, Policy, Reading, Source, Verdict};
use crate::sandbox::tools::mcp;

impl Broker {
    pub(super) fn guard<C: Capability>(&self, policy: &Policy, attempt: &Attempt<C>) -> Result<Verdict, Denied> {
        if !C::FACTS.has_targets {
            return Ok(Verdict::Passes);
        }
        self.decider(policy).guard(&self.running, attempt, &self.provenance.kept().trusted)
    }

    /// Whether the guard would let that function be done to what `ongoing` is about.
    pub(in crate::sandbox) fn would_pass<C: Capability>(
        &self,
        policy: &Policy,
        ongoing: &Ongoing<C>,
        function: &str,
    ) -> bool {
        let Ongoing { action, allowed: Some(allowed), .. } = ongoing else { return false };
        let attempt = Attempt::<C> { function, action, allowed, steered_by: self.provenance.steered_by() };
        matches!(self.guard(policy, &attempt), Ok(Verdict::Passes))
    }

    /// The doubt that a person must be asked about, if there is one.
    pub(super) fn heed(&self, verdict: Verdict, policy: &Policy, place: usize) -> Result<Option<Doubt>, Denied> {
        let shown = |doubt: Doubt| doubt.shown(|text| self.client.scrubber(policy).text(text).into_owned());
        match verdict {
            Verdict::Passes => Ok(None),
            Verdict::Denies(doubt) => {
                let doubt = shown(doubt);
                let flag = policy.agent_flag(&self.permit.agent);
                let line = |words: &str| format!("writ skill targets {}{flag} {words}", self.permit.skill.name());
                self.ledger.entries()[place].fix = doubt.words_to_know().map(|words| (line(&words), line("TARGET")));
                Err(doubt.denial())
            }
            Verdict::Asks(doubt) => {
                let doubt = shown(doubt);
                self.ledger.entries()[place].detail = Some(doubt.to_string());
                Ok(Some(doubt))
            }
        }
    }

    /// Before an action starts, since a part of its answer may reach the guest before it has ended.
    pub(super) fn note_source<C: Capability>(
        &self,
        policy: &Policy,
        attempt: &Attempt<C>,
        place: usize,
    ) -> Result<Source, Denied> {
        // Nothing that it reads could change what becomes of such a task.
        if attempt.steered_by.is_some() && !self.permit.skill.is_guarded() {
            return Ok(Source::Steers);
        }
        let source = self.decider(policy).source(&self.running, attempt, &self.provenance.kept().trusted)?;
        match source {
            Source::Steers => self.note_untrusted(place, ""),
            Source::MayRepeatQuestion => {
                let detail = "its answer names no targets, since it was asked with words that stand in no trusted text";
                self.ledger.entries()[place].detail.get_or_insert_with(|| detail.to_owned());
            }
            Source::SteersNothing | Source::NamesTargets => {}
        }
        Ok(source)
    }

    /// The answer to the call at `place` steers the task. `more` follows the words for that call.
    pub(super) fn note_untrusted(&self, place: usize, more: &str) {
        if self.provenance.steered_by().is_none() {
            let entry = self.ledger.entries()[place].clone();
            let subject = entry.subject.as_ref().map(|subject| format!(" `{subject}`")).unwrap_or_default();
            self.note_reading(Reading::Untrusted(format!("{}{subject}{more}", entry.event())));
        }
    }

    /// Asks the skill's lookups for its known targets, once in a run. Says whether it has any.
    pub(super) async fn look_up_known_targets(&self, policy: &Policy) -> bool {
        let skill = policy.version(self.running.own.skill, self.running.digest);
        let lookups = Vec::from_iter(skill.into_iter().flat_map(|skill| &skill.known_targets.lookups));
        if lookups.is_empty() {
            return false;
        }
        let all = async || drop(futures_util::future::join_all(lookups.iter().map(|it| self.look_up(it))).await);
        self.provenance.lookups().get_or_init(all).await;
        true
    }

    /// It is counted and recorded as a tool call, and is not logged, since the guest learns nothing of it. One that fails
    /// names no targets.
    async fn look_up(&self, lookup: &Lookup) {
        let mut entry = Entry::new(Tool::Mcp, "call", Stage::Live);
        entry.detail = Some(format!("the host's own call, for the known targets {lookup}"));
        let Ok(place) = self.count(entry) else { return };
        let add_detail = |more: &str| {
            self.ledger.entries()[place].detail.iter_mut().for_each(|detail| *detail += &format!(": {more}"))
        };
        let answer = async {
            let policy = self.client.policy.current().await?;
            let unusable = |cause: String| {
                add_detail(&cause);
                Denied::new("NO_RULE", format!("a lookup of known targets is not allowed: {cause}"))
            };
            let (action, allowed) = self.decider(&policy).lookup_call(&self.running, lookup).map_err(unusable)?;
            self.ledger.entries()[place].subject = Mcp::subject(&action);
            self.ledger.entries()[place].rule = allowed.rule().map(str::to_owned);
            let call = ToolCall::<Mcp>::new(self, policy.clone(), &allowed, place, None);
            let read = async |call| {
                let answer = mcp::send(call, None).await?;
                let readings = if answer.is_error { Vec::new() } else { lookup.read(answer.texts()) };
                match &readings[..] {
                    [] => add_detail("the tool answered with an error, or with nothing"),
                    [Reading::Listed(values)] => add_detail(&format!("that field has {} of them", values.len())),
                    _ => {}
                }
                Ok::<_, Stop>(Verbatim(readings))
            };
            self.run(call, policy.generation, &action, &allowed, read).await
        };
        let readings = self.close(place, None, answer.await).unwrap_or_default();
        readings.into_iter().for_each(|reading| self.keep(reading, |_| {}));
    }
}
