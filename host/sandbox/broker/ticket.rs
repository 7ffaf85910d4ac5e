//! A tool call's place among those of its turn. The guest's own thread takes it, before anything can wait, so that calls
//! which run side by side have the same order in every run.

use std::marker::PhantomData;

use super::{Broker, Entry, Stage};
use crate::a2a::Failure;
use crate::policy::Allowed;
use crate::policy::capabilities::Capability;
use crate::sandbox::Fault;
use crate::sandbox::replay::{Arguments, Step};

pub(in crate::sandbox) struct Ticket<C> {
    pub(super) function: &'static str,
    /// In the ledger, unless the turn has made too many calls.
    pub(super) place: Result<usize, Fault>,
    pub(super) step: Option<Box<Step>>,
    /// When the guest made the call. An answer that comes later cannot have chosen its arguments.
    pub(super) was_steered: bool,
    tool: PhantomData<fn() -> C>,
}

/// An action that goes on over several calls of the guest's, as reading an open file does. It is counted and recorded
/// once, and each step needs the policy to allow it still.
pub(in crate::sandbox) struct Ongoing<C: Capability> {
    pub(super) action: C::Action,
    pub(super) function: &'static str,
    /// `None` if it was replayed, and today's policy does not allow it.
    pub(super) allowed: Option<Allowed<C::Handle>>,
    /// Of the policy that allowed it.
    pub(super) generation: i64,
    /// In the ledger.
    pub(super) place: usize,
}

impl<C> Ticket<C> {
    /// In the turn's log.
    pub fn number(&self) -> Option<u32> {
        self.step.as_ref().map(|step| step.number)
    }
}

impl<C: Capability> Ongoing<C> {
    pub fn action(&self) -> &C::Action {
        &self.action
    }

    /// Whether that function, on the same thing, would need one.
    pub fn needs_confirmation(&self, function: &str) -> bool {
        self.allowed.as_ref().is_some_and(|allowed| allowed.needs_confirmation(function))
    }

    pub fn handle(&self) -> Option<&C::Handle> {
        self.allowed.as_ref().map(Allowed::handle)
    }
}

impl Broker {
    /// `describe` must give all that the guest said of the call. It runs only in a turn that keeps a log.
    pub(in crate::sandbox) fn ticket<C: Capability>(
        &self,
        function: &'static str,
        describe: impl FnOnce(&mut Arguments),
    ) -> Ticket<C> {
        let place =
            self.count(Entry::new(C::TOOL, function, if self.replay.is_some() { Stage::Held } else { Stage::Live }));
        let step = place.is_ok().then(|| self.step::<C>(function, describe)).flatten();
        Ticket { function, place, step, was_steered: self.provenance.steered_by().is_some(), tool: PhantomData }
    }

    /// The same for a further step of an [`Ongoing`] action, which is not counted.
    pub(in crate::sandbox) fn step<C: Capability>(
        &self,
        function: &'static str,
        describe: impl FnOnce(&mut Arguments),
    ) -> Option<Box<Step>> {
        let log = self.replay.as_ref()?;
        let mut arguments = Arguments::default();
        describe(&mut arguments);
        Some(Box::new(log.step(C::TOOL, function, arguments)))
    }

    pub(super) fn count_failed_step<C: Capability>(&self, ongoing: &Ongoing<C>) -> Result<usize, Fault> {
        let Entry { function, subject, .. } = self.ledger.entries()[ongoing.place].clone();
        let mut entry = Entry::new(C::TOOL, function, Stage::Live);
        entry.subject = subject;
        entry.rule = ongoing.allowed.as_ref().and_then(Allowed::rule).map(str::to_owned);
        self.count(entry)
    }

    /// Returns the call's place in the ledger.
    pub(super) fn count(&self, entry: Entry) -> Result<usize, Fault> {
        let mut entries = self.ledger.entries();
        let most = self.client.limits.tool_calls;
        if entries.len() >= most as usize {
            return Err(Fault::new(Failure::ToolCallLimit, format!("the skill made more than {most} tool calls")));
        }
        entries.push(entry);
        Ok(entries.len() - 1)
    }
}
