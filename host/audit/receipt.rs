//! An agent's signed word on one task: which code ran for whom, with which tools, on what, and with what result.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::a2a::{EXTENSION, Message, Object, Part, Role, Task};
use crate::artifact::Tool;
use crate::trust::{Digest, Fingerprint, PrivateKey, canonical, jose};

const KIND: &str = "writ-receipt+jwt";

/// The payload of the JWS.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub iss: Fingerprint,
    /// In seconds.
    pub iat: i64,
    pub agent: String,
    pub task: String,
    pub state: String,
    pub caller: String,
    pub caller_fingerprint: Option<Fingerprint>,
    pub skill: String,
    pub digest: Digest,
    pub tools_granted: BTreeSet<Tool>,
    pub tools_used: BTreeSet<Tool>,
    /// `None` if the parts have no canonical form, or the host had no memory for it.
    pub input_hash: Option<Digest>,
    pub output_hash: Option<Digest>,
}

/// In a status message's metadata. The salt is beside the JWS, so that the JWS can be shown without telling anything of
/// the content.
#[derive(Serialize, Deserialize)]
pub struct Attached {
    pub receipt: String,
    pub salt: String,
}

impl Receipt {
    /// Signs it, and adds it to the task's status message.
    pub fn attach(&self, key: &PrivateKey, salt: String, message: &mut Message) {
        let mut metadata = metadata_of(message);
        metadata[EXTENSION]["receipt"] = jose::sign_with_key(key, KIND, self).into();
        metadata[EXTENSION]["salt"] = salt.into();
        message.metadata = Some(Object::of(&metadata));
        message.extensions = vec![EXTENSION.to_owned()];
    }

    /// `Err` says what is wrong. With no `signer`, the caller must compare `iss` itself.
    pub fn open(jws: &str, signer: Option<Fingerprint>) -> Result<Self, String> {
        let opened = jose::open_with_key::<Self>(KIND, jws).filter(|(key, receipt)| *key == receipt.iss);
        let (key, receipt) = opened.ok_or("it is no receipt, or it was altered")?;
        match signer.filter(|signer| *signer != key) {
            Some(signer) => Err(format!("it was signed by {key}, not by {signer}")),
            None => Ok(receipt),
        }
    }

    /// The receipt that a task carries, if it is about that very task, with its messages and results.
    pub fn of_task(task: &Task<String>, signer: Option<Fingerprint>) -> Result<Self, String> {
        let Attached { receipt, salt } = attached(task).ok_or("the task has no receipt")?;
        let receipt = Self::open(&receipt, signer)?;
        let (input, output) = hashes(&salt, task);
        let fault = if receipt.task != task.id || receipt.state != task.status.state.name() {
            "it is for another task or state"
        } else if input.is_none() || input != receipt.input_hash {
            "the caller's messages in the task's history are not those that it vouches for"
        } else if output.is_none() || output != receipt.output_hash {
            "the task's results are not those that it vouches for"
        } else {
            return Ok(receipt);
        };
        Err(fault.to_owned())
    }
}

pub fn attached<Id>(task: &Task<Id>) -> Option<Attached> {
    Attached::deserialize(&metadata_of(task.status.message.as_ref()?)[EXTENSION]).ok()
}

/// Of the parts of the caller's messages, and of those of the artifacts and then the status message.
pub fn hashes<Id>(salt: &str, task: &Task<Id>) -> (Option<Digest>, Option<Digest>) {
    let input = task.history.iter().filter(|message| message.role == Role::User).flat_map(|message| &message.parts);
    let made = task.artifacts.iter().flat_map(|artifact| &artifact.parts);
    (hash(salt, input), hash(salt, made.chain(task.status.message.iter().flat_map(|message| &message.parts))))
}

fn hash<'a>(salt: &str, parts: impl Iterator<Item = &'a Part>) -> Option<Digest> {
    let parts = parts.map(|part| serde_json::to_value(part).ok().map(|part| canonical::standard(&part)));
    Some(Digest::of(format!("{salt}[{}]", parts.collect::<Option<Vec<_>>>()?.join(",")).as_bytes()))
}

fn metadata_of(message: &Message) -> Value {
    message.metadata.as_ref().and_then(|metadata| metadata.decode().ok()).unwrap_or(json!({}))
}
