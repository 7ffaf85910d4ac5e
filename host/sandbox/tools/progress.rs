//! `progress`: status and partial output, streamed to the caller.

use super::{Answer, Signal, Stop, ToolUse, answer};
use crate::artifact::Tool;
use crate::sandbox::bindings::{progress, types};
use crate::sandbox::call::Guest;

impl progress::Host for Guest {
    async fn status(&mut self, text: String) -> Answer<()> {
        answer(self.report("status", |guest| Ok(Signal::Status(guest.output.text(text)?))).await)
    }

    async fn emit(&mut self, chunk: types::Artifact, append: bool, last: bool) -> Answer<()> {
        let check = |guest: &mut Self| {
            Ok(Signal::Artifact { artifact: Box::new(guest.output.artifact(chunk, append)?), append, last })
        };
        answer(self.report("emit", check).await)
    }
}

impl Guest {
    async fn report(
        &mut self,
        function: &'static str,
        check: impl FnOnce(&mut Self) -> Result<Signal, Stop>,
    ) -> Result<(), Stop> {
        self.tools.open(Tool::Progress, function).await?;
        let signal = check(self)?;
        self.tools.signal(Signal::Used(ToolUse { tool: Tool::Progress, function, rule: None, denied: None }));
        self.tools.signal(signal);
        Ok(())
    }
}
