//! `progress`: status and partial output, streamed to the caller.

use super::{Answer, Signal, Stop, Toolbox, answer};
use crate::artifact::Tool;
use crate::sandbox::bindings::{progress, types};
use crate::sandbox::call::Guest;

impl progress::Host for Guest {
    async fn status(&mut self, text: String) -> Answer<()> {
        let status = async { Ok(Signal::Status(self.output.text(text)?)) };
        answer(report(&self.tools, "status", status).await)
    }

    async fn emit(&mut self, chunk: types::Artifact, append: bool, last: bool) -> Answer<()> {
        let chunk = async {
            Ok(Signal::Artifact { artifact: Box::new(self.output.artifact(chunk, append).await?), append, last })
        };
        answer(report(&self.tools, "emit", chunk).await)
    }
}

async fn report(
    tools: &Toolbox,
    function: &'static str,
    checked: impl Future<Output = Result<Signal, Stop>>,
) -> Result<(), Stop> {
    let used = tools.open(Tool::Progress, function).await?;
    used.close(checked.await.map(|signal| tools.signal(signal)))
}
