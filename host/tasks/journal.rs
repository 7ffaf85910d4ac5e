//! Gathers a task's events and audit records, and commits them together.

use crate::a2a::{Event, Failure, Message, State, Status, Timestamp};
use crate::artifact::Size;
use crate::audit::{Category, Record};
use crate::store::{
    self, Confirmation, EventBatch, Follows, LogCounts, LogWrite, NewWebhook, SendKey, Store, TaskHead, TaskWrite,
};

pub(super) struct Journal {
    pub head: TaskHead,
    events: Vec<Event>,
    pub records: Vec<Record>,
    /// What the skill saved, to go with the next commit.
    pub saved: Option<Vec<u8>>,
    /// The owner's storage limit, checked at the next commit only: a turn that was let in may finish.
    pub quota: Option<Size>,
    /// These also go with the next commit.
    pub timeline: Option<Vec<u8>>,
    pub key: Option<SendKey>,
    pub webhook: Option<NewWebhook>,
    pub log: Option<LogWrite>,
    pub counts: Option<LogCounts>,
    pub confirmation: Option<Box<(Confirmation, String)>>,
}

impl Journal {
    pub fn new(head: TaskHead) -> Self {
        Self {
            head,
            events: Vec::new(),
            records: Vec::new(),
            saved: None,
            quota: None,
            timeline: None,
            key: None,
            webhook: None,
            log: None,
            counts: None,
            confirmation: None,
        }
    }

    pub fn push(&mut self, event: Event) {
        if let Event::Status(status) = &event {
            self.head.state = status.state;
            self.head.updated = status.timestamp;
            self.head.wake = None;
        }
        self.events.push(event);
    }

    pub fn push_status(&mut self, state: State, message: Option<Message>) {
        let message = message.map(|message| self.address(message));
        self.push(Event::Status(Status::now(state, message)));
    }

    /// Leaves the task to whichever server finds it due at `wake`. The commit must end its run.
    pub fn suspend_until(&mut self, wake: Timestamp) {
        self.head.wake = Some(wake);
        self.head.deadline = TaskHead::NO_DEADLINE;
    }

    /// The events that the next commit will hold.
    pub fn pending(&self) -> &[Event] {
        &self.events
    }

    /// Gives a message the ids of this task, or of its context alone if the caller knows of no task.
    pub fn address(&self, message: Message) -> Message {
        Message {
            context_id: Some(self.head.context.clone()),
            task_id: (!self.head.bare).then(|| self.head.id.to_string()),
            ..message
        }
    }

    /// The record of the state that the task is now in.
    pub fn state_record(&self, failure: Option<Failure>) -> Record {
        let record = Record {
            state: Some(self.head.state.name().to_owned()),
            task: Some(self.head.id.to_string()),
            digest: Some(self.head.digest),
            ..Record::new(Category::Task, "task-state")
        };
        match failure {
            Some(failure) => record.failed(failure.name()),
            None => record,
        }
    }

    /// Returns the events once they are durable, which is when anyone may be told of them.
    pub async fn commit(&mut self, store: &Store, follows: Follows) -> store::Result<Vec<Event>> {
        if !self.events.is_empty() || self.log.is_some() || follows == Follows::EndsRun {
            let write = TaskWrite {
                head: self.head.clone(),
                follows,
                events: EventBatch::encode(&self.events),
                saved: self.saved.take(),
                timeline: self.timeline.take(),
                quota: self.quota.take(),
                key: self.key.take(),
                webhook: self.webhook.take(),
                log: self.log.take(),
                counts: self.counts.take(),
                confirmation: self.confirmation.take(),
                records: std::mem::take(&mut self.records),
            };
            self.head.version = store.write_task(write).await?;
            self.head.run += u32::from(follows == Follows::EndsRun);
        }
        Ok(std::mem::take(&mut self.events))
    }
}
