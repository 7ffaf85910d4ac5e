//! `progress`: status and partial output, streamed to the caller.
//!
//! Output is counted and signalled beside the broker's call, so that a replay does both again. The task leaves out the
//! signals whose events it has already.

use std::future::ready;

use crate::policy::capabilities::progress::Progress;
use crate::sandbox::Fault;
use crate::sandbox::bindings::{bind_tool, types};
use crate::sandbox::broker::{Answer, Signal, Stop, answer};
use crate::sandbox::call::Guest;
use crate::sandbox::replay::Arguments;

bind_tool!(progress, "import writ:skill/progress@1.0.0;");

impl wit::Host for Guest {
    async fn status(&mut self, text: String) -> Answer<()> {
        let ticket = self.broker.ticket::<Progress>("status", |arguments| _ = arguments.add("text", &text));
        let checked = self.output.text(text);
        let answer = self.broker.call(ticket, (), |_| ready(verdict(&checked))).await;
        if let (Ok(Ok(())), Ok(text)) = (&answer, checked) {
            self.broker.signal(Signal::Status(text));
        }
        answer
    }

    async fn emit(&mut self, chunk: types::Artifact, append: bool, last: bool) -> Answer<()> {
        let Self { broker, output, emitting, .. } = self;
        let describe = |arguments: &mut Arguments| {
            let types::Artifact { id, name, description, parts, metadata, extras } = &chunk;
            arguments.add("artifact", id).add_each("name", name).add_each("description", description);
            arguments.add_each("metadata", metadata).add_each("extras", extras);
            arguments.add("append", append.to_string()).add("last", last.to_string());
            parts.iter().fold(arguments, Arguments::add_part);
        };
        // Chunks are bounded by the limit on output, so they go on with the call before them.
        let (told, checked) = match emitting.as_ref().filter(|_| append) {
            Some(ongoing) => {
                let step = broker.step::<Progress>("emit", describe);
                let checked = output.artifact(chunk, append).await;
                (broker.resume(ongoing, step, |_| ready(verdict(&checked))).await, checked)
            }
            None => {
                let ticket = broker.ticket("emit", describe);
                let checked = output.artifact(chunk, append).await;
                let begun = broker.begin(ticket, (), |_| ready(verdict(&checked))).await;
                (begun.map(|((), ongoing)| *emitting = Some(ongoing)), checked)
            }
        };
        if told.is_ok() {
            broker.signal(Signal::Artifact { artifact: Box::new(checked?), append, last });
        }
        answer(told)
    }
}

fn verdict<T>(checked: &Result<T, Fault>) -> Result<(), Stop> {
    checked.as_ref().map(drop).map_err(|fault| fault.clone().into())
}
