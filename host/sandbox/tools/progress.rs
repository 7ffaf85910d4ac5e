//! `progress`: status and partial output, streamed to the caller.

use super::{Answer, Signal, Stop, ToolUse, Toolbox, answer};
use crate::artifact::Tool;
use crate::sandbox::bindings::{progress, types};
use crate::sandbox::call::Guest;

impl progress::Host for Guest {
    async fn status(&mut self, text: String) -> Answer<()> {
        let status = async { Ok(Signal::Status(self.output.text(text)?)) };
        answer(report(&mut self.tools, "status", status).await)
    }

    async fn emit(&mut self, chunk: types::Artifact, append: bool, last: bool) -> Answer<()> {
        let chunk = async {
            Ok(Signal::Artifact { artifact: Box::new(self.output.artifact(chunk, append).await?), append, last })
        };
        answer(report(&mut self.tools, "emit", chunk).await)
    }
}

async fn report(
    tools: &mut Toolbox,
    function: &'static str,
    checked: impl Future<Output = Result<Signal, Stop>>,
) -> Result<(), Stop> {
    tools.open(Tool::Progress, function).await?;
    let signal = checked.await?;
    tools.signal(Signal::Used(ToolUse { tool: Tool::Progress, function, rule: None, denied: None }));
    tools.signal(signal);
    Ok(())
}
