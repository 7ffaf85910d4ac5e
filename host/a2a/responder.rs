//! Answers a request in the binding and dialect that it came in.

use serde::Serialize;
use serde_json::json;

use super::{Dialect, Json, Refusal, Reply, Task, Update, early, ethos, eyas, v03};

/// What is needed to answer a request, even one that could not be read.
#[derive(Clone, Debug, Default)]
pub struct Responder {
    /// The JSON-RPC id.
    pub(super) id: Option<Json>,
    pub(super) dialect: Dialect,
    /// HTTP+JSON, which has no envelope.
    is_rest: bool,
    /// The method is the same in 0.3 and early, so the task's origin chooses between them.
    pub(super) follows_task: bool,
    pub(super) asked_for_stream: bool,
    /// The caller does not wait for the task, which Ethos answers in another shape.
    pub(super) is_detached: bool,
    early_stream: early::Stream,
}

impl Responder {
    pub fn rest() -> Self {
        Self { is_rest: true, ..Self::default() }
    }

    pub fn ethos() -> Self {
        Self { dialect: Dialect::Ethos, ..Self::default() }
    }

    pub fn reply(&mut self, reply: &Reply) -> Vec<u8> {
        if let Reply::Task(task) = reply {
            self.follow(task);
        }
        let mut body = Vec::with_capacity(1024);
        match self.dialect {
            Dialect::V1 | Dialect::Chat | Dialect::Mcp => self.write_result(&mut body, reply),
            Dialect::V03 => self.write_result(&mut body, v03::Encoded(reply)),
            Dialect::Early => self.write_result(&mut body, early::Encoded(reply)),
            Dialect::Eyas => self.write_result(&mut body, eyas::Encoded(reply)),
            Dialect::Ethos => self.write_result(&mut body, ethos::Encoded { reply, is_async: self.is_detached }),
        }
        body
    }

    /// The server-sent events that tell of `update`.
    pub fn events(&mut self, update: &Update) -> Vec<u8> {
        if let Update::Task(task) = update {
            self.follow(task);
        }
        let mut body = Vec::with_capacity(512);
        match self.dialect {
            Dialect::V1 | Dialect::Chat | Dialect::Mcp => self.write_event(&mut body, update),
            Dialect::V03 => self.write_event(&mut body, v03::Encoded(update)),
            Dialect::Early | Dialect::Eyas | Dialect::Ethos => {
                self.early_stream.events(update).into_iter().for_each(|event| self.write_event(&mut body, event))
            }
        }
        body
    }

    /// The HTTP status and the body.
    pub fn refuse(&self, refusal: &Refusal) -> (u16, String) {
        let reason = refusal.reason;
        let message = &refusal.message;
        let details = json!([{
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": reason.name(),
            "domain": "a2a-protocol.org",
        }]);
        if self.is_rest {
            let (code, status) = reason.in_rest();
            let error = json!({ "code": code, "status": status, "message": message, "details": details });
            return (code, format!(r#"{{"error":{error}}}"#));
        }
        let (status, error) = match (self.dialect, reason.in_rpc()) {
            (Dialect::Ethos, _) => ethos::error(refusal),
            (_, (code, status)) => (status, Json::of(&json!({ "code": code, "message": message, "data": details }))),
        };
        (status, format!(r#"{{"jsonrpc":"2.0","id":{},"error":{}}}"#, Json::of(&self.id).as_str(), error.as_str()))
    }

    /// The server-sent event that ends a stream with a refusal.
    pub fn refusal_event(&self, refusal: &Refusal) -> Vec<u8> {
        // Without an envelope, only the event's name tells an error from an update.
        let name = if self.is_rest { "event: error\n" } else { "" };
        format!("{name}data: {}\n\n", self.refuse(refusal).1).into_bytes()
    }

    /// Clients from before 1.0 that ask for a stream hide any other reply behind a complaint about its type.
    pub fn refuses_in_a_stream(&self) -> bool {
        self.asked_for_stream && matches!(self.dialect, Dialect::V03 | Dialect::Early)
    }

    fn follow(&mut self, task: &Task) {
        if self.follows_task && task.origin.dialect == Dialect::Early {
            self.dialect = Dialect::Early;
        }
    }

    fn write_event(&self, body: &mut Vec<u8>, result: impl Serialize) {
        body.extend(b"data: ");
        self.write_result(body, result);
        body.extend(b"\n\n");
    }

    fn write_result(&self, body: &mut Vec<u8>, result: impl Serialize) {
        #[derive(Serialize)]
        struct Response<'a, R> {
            jsonrpc: &'static str,
            id: &'a Option<Json>,
            result: R,
        }
        let written = match self.is_rest {
            true => serde_json::to_writer(body, &result),
            false => serde_json::to_writer(body, &Response { jsonrpc: "2.0", id: &self.id, result }),
        };
        written.expect("the model has string keys");
    }
}
