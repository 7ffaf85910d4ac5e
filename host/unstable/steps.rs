//! The steps of a call that need no host.

use http::HeaderMap;

use crate::a2a::{Call, Origin, Reply, Responder, Task, TaskId, Timestamp, Update, rpc};
use crate::artifact::SkillFile;
use crate::identity::proof::{self, Head};
use crate::policy::{Grant, admit};
use crate::trust::{Claims, Holder, PrivateKey};

/// Reads and validates a file, and checks its imports against its declaration and an empty grant.
pub fn is_admitted(file: &'static [u8]) -> bool {
    admit(SkillFile::read(file).manifest(), &Grant::default()).is_ok()
}

/// Decodes a JSON-RPC request, and answers a send with a task that holds its message.
pub fn answer(body: &[u8]) -> Vec<u8> {
    encode(rpc::decode(Responder::default(), body, None))
}

pub(super) fn encode((mut responder, call): (Responder, Result<Call, crate::a2a::Refusal>)) -> Vec<u8> {
    let sent = call.and_then(|call| match call {
        Call::Send(request) => request.check().and(request.named_skill()).map(|_| vec![request.message]),
        _ => Ok(Vec::new()),
    });
    match sent {
        Ok(history) => {
            let task = Task { history, ..Task::new(TaskId::generate(), "context".to_owned(), Origin::default()) };
            responder.events(&Update::Task(task.clone()));
            responder.reply(&Reply::Task(task))
        }
        Err(refusal) => responder.refuse(&refusal).1.into_bytes(),
    }
}

/// A key peer that holds a token.
pub struct Prover {
    key: PrivateKey,
    claims: Claims,
}

impl Prover {
    pub fn new(bound: bool) -> Self {
        let key = PrivateKey::generate();
        let (scope, sub, iss, aud, iat, exp, jti) = Default::default();
        let cnf = Holder { jkt: key.public().fingerprint() };
        Self { key, claims: Claims { scope, cnf, sub, iss, aud, iat, exp, jti, bound } }
    }

    pub fn prove(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert(proof::DIGEST_HEADER, proof::content_digest(b"").try_into().expect("base64"));
        for (name, value) in proof::make(&head(&headers), &self.claims, 0, &self.key) {
            headers.insert(name, value.try_into().expect("base64"));
        }
        headers
    }

    pub fn is_proven(&self, headers: &HeaderMap) -> bool {
        proof::check(&head(headers), &self.claims, &self.key.public(), Timestamp::default()).is_ok()
    }
}

fn head(headers: &HeaderMap) -> Head<'_> {
    Head { method: "POST", url: "https://agents.example.com/a2a/main", headers, ethos_method: Some("message/send") }
}
