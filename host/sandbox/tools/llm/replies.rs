//! The replies that a guest has open. Each is one call through the broker, which runs beside the guest.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::{oneshot, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::conversation::Conversation;
use super::wit;
use crate::a2a::{Draft, Failure, MAX_ID_BYTES};
use crate::policy::capabilities::llm::Llm;
use crate::sandbox::bindings::types::ToolError;
use crate::sandbox::broker::{Answer, Stop, Ticket};
use crate::sandbox::replay::Input;
use crate::sandbox::{Broker, Fault, Signal};
use crate::trust::{ChunkScrubber, Scrubber};

const MAX_OPEN: usize = 8;

#[derive(Default)]
pub(in crate::sandbox) struct Replies {
    open: HashMap<u32, Open>,
    opened: u32,
}

/// Dropping it closes the connection to the model.
struct Open {
    call: BoxFuture<'static, Answer<wit::Answer>>,
    /// In the turn's log.
    number: Option<u32>,
    text: watch::Receiver<String>,
    read: usize,
}

/// Passes a reply's text on, scrubbed: to the guest and, if that asked for it, to the caller.
pub(super) struct Relay {
    broker: Arc<Broker>,
    /// What is in the answer's size is paid for with it.
    text: watch::Sender<String>,
    /// The artifact, and the number of this reply.
    draft_of: Option<(String, u32)>,
    begun: Option<oneshot::Sender<()>>,
    scrubber: Option<Scrubber>,
    held_back: ChunkScrubber,
}

impl Replies {
    /// Returns once the call is allowed, paid for and on record.
    pub(super) async fn open(
        &mut self,
        broker: &Arc<Broker>,
        ticket: Ticket<Llm>,
        mut conversation: Result<Conversation, Stop>,
        draft_of: Option<String>,
    ) -> Answer<u32> {
        if self.open.len() == MAX_OPEN {
            conversation =
                Err(ToolError::OverLimit(format!("{MAX_OPEN} replies are open; finish or close one")).into());
        }
        if draft_of.as_ref().is_some_and(|id| !(1..=MAX_ID_BYTES).contains(&id.len())) {
            conversation = Err(Stop::invalid(format!("an artifact's id must have 1 to {MAX_ID_BYTES} bytes")));
        }
        self.opened += 1;
        let (begun, has_begun) = oneshot::channel();
        let (text, read) = watch::channel(String::new());
        let draft_of = draft_of.map(|id| (id, self.opened));
        let held_back = ChunkScrubber::default();
        let whole_text = text.clone();
        let relay = Relay { broker: broker.clone(), text, draft_of, begun: Some(begun), scrubber: None, held_back };
        let own = broker.clone();
        let number = ticket.number();
        let call = async move {
            let answer = own.call(ticket, None, |call| super::ask(call, conversation, Some(relay))).await;
            // An answer from the log was not relayed.
            if let Ok(Ok(answer)) = &answer
                && whole_text.borrow().is_empty()
            {
                whole_text.send_replace(answer.text.clone());
            }
            answer
        };
        let call = AbortOnDropHandle::new(broker.io.spawn(Box::pin(call).in_current_span()));
        let mut call = call.map(|ended| ended.map_err(|_| host_failed())?).boxed();
        if !broker.observe(Input::ReplyOpened, async { has_begun.await.is_ok() }).await {
            match call.await? {
                Ok(logged) => call = std::future::ready(Ok(Ok(logged))).boxed(),
                Err(error) => return Ok(Err(error)),
            }
        }
        self.open.insert(self.opened, Open { call, number, text: read, read: 0 });
        Ok(Ok(self.opened))
    }

    pub(super) async fn read(&mut self, broker: &Broker, reply: u32) -> Option<String> {
        let Open { text, read, number, .. } = self.open.get_mut(&reply)?;
        let more = async {
            let more = async { Some(text.wait_for(|text| text.len() > *read).await.ok()?.get(*read..)?.to_owned()) };
            let more = broker.turn.while_waiting(more).await;
            // Asked again, the model would not go on from what the guest has read.
            broker.replay.iter().zip(*number).for_each(|(log, number)| log.forbid_repeat(number));
            more
        };
        broker.observe(Input::ReplyText, more).await.inspect(|more| *read += more.len())
    }

    pub(super) async fn finish(&mut self, broker: &Broker, reply: u32) -> Answer<wit::Answer> {
        let Some(Open { call, text, .. }) = self.open.remove(&reply) else {
            return Ok(Err(ToolError::NotFound("no such reply is open".to_owned())));
        };
        drop(text);
        broker.turn.while_waiting(call).await
    }

    /// It is logged, so that a later run gives the reply up before it would ask the model again.
    pub(super) async fn close(&mut self, broker: &Broker, reply: u32) {
        self.open.remove(&reply);
        broker.observe(Input::ReplyClosed, async {}).await;
    }
}

impl Relay {
    pub fn begin(&mut self, scrubber: Scrubber) {
        self.scrubber = Some(scrubber);
        // The guest may have been stopped.
        self.begun.take().map(|begun| begun.send(()));
    }

    pub fn pass_on(&mut self, piece: &str) {
        self.push(piece, false);
    }

    /// Returns all that was passed on. Scrubbing the text in one piece could give a slightly different one.
    pub fn end(mut self) -> String {
        self.push("", true);
        self.text.borrow().clone()
    }

    fn push(&mut self, piece: &str, is_last: bool) {
        let Some(scrubber) = &self.scrubber else { return };
        let text = self.held_back.push(scrubber, piece, is_last);
        if text.is_empty() {
            return;
        }
        let at = self.text.borrow().len();
        self.text.send_modify(|all| *all += &text);
        if let Some((artifact_id, number)) = self.draft_of.clone() {
            self.broker.signal(Signal::Draft(Draft { artifact_id, number: number.into(), at, text }));
        }
    }
}

fn host_failed() -> Fault {
    Fault::new(Failure::SkillCrashed, "the host failed")
}
