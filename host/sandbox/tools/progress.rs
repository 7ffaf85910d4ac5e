//! `progress`: status and partial output, streamed to the caller.

use crate::policy::capabilities::progress::Progress;
use crate::sandbox::bindings::{bind_tool, types};
use crate::sandbox::broker::{Answer, Signal, ToolCall, answer};
use crate::sandbox::call::Guest;

bind_tool!(progress, "import writ:skill/progress@1.0.0;");

impl wit::Host for Guest {
    async fn status(&mut self, text: String) -> Answer<()> {
        let output = &mut self.output;
        let work = |call: ToolCall<'_, Progress>| {
            let signalled = output.text(text).map(|text| call.broker.signal(Signal::Status(text)));
            std::future::ready(signalled.map_err(Into::into))
        };
        self.broker.call("status", (), work).await
    }

    async fn emit(&mut self, chunk: types::Artifact, append: bool, last: bool) -> Answer<()> {
        let Self { broker, output, emitting, .. } = self;
        let broker = &*broker;
        let work = move |_: ToolCall<'_, Progress>| async move {
            broker.signal(Signal::Artifact { artifact: Box::new(output.artifact(chunk, append).await?), append, last });
            Ok(())
        };
        // Chunks are bounded by the limit on output, so they go on with the call before them.
        answer(match emitting.as_ref().filter(|_| append) {
            Some(ongoing) => broker.resume(ongoing, work).await,
            None => broker.begin("emit", (), work).await.map(|((), ongoing)| *emitting = Some(ongoing)),
        })
    }
}
