//! What a caller or a publisher signs. Each kind names its `context`, so that no signature can pass for another's.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Digest, Fingerprint, PrivateKey, PublicKey, canonical};

/// Times are milliseconds since 1970.
#[derive(Serialize)]
#[serde(tag = "context")]
pub enum Statement<'a> {
    /// Ethos' answer to a challenge. It names the server only by the name that the server gave.
    #[serde(rename = "a2a-auth-challenge")]
    Challenge { nonce: &'a str, target_agent_id: &'a str, timestamp: i64 },
    /// One that only the holder of the server's key can use, so that no peer can relay it to another.
    #[serde(rename = "writ-auth-challenge")]
    BoundChallenge { nonce: &'a str, server: Fingerprint, timestamp: i64 },
    /// Ethos' proof that a token's holder has its key. `method` is JSON-RPC's.
    #[serde(rename = "a2a-request-pop")]
    Proof { jti: &'a str, method: &'a str, timestamp: i64 },
    /// One that holds for a single request. `method` is HTTP's, and one of the headers is the body's digest.
    #[serde(rename = "writ-request-proof")]
    BoundProof {
        jti: &'a str,
        nonce: &'a str,
        timestamp: i64,
        method: &'a str,
        url: &'a str,
        headers: BTreeMap<&'a str, &'a str>,
    },
    /// A publisher's word for all of a file that comes before the signature.
    #[serde(rename = "writ-skill")]
    Skill { digest: Digest },
    #[serde(rename = "a2a-delegation")]
    Delegation { depth: u32, trace_id: &'a str },
}

impl Statement<'_> {
    pub fn sign(&self, key: &PrivateKey) -> String {
        key.sign_base64(canonical::standard(self).as_bytes())
    }

    /// If the signature holds, what identifies the statement, however it was spelled on the wire.
    pub fn verify(&self, key: &PublicKey, signature: &str) -> Option<Digest> {
        let signed = canonical::standard(self);
        key.verifies_base64(signed.as_bytes(), signature).then(|| Digest::of(signed.as_bytes()))
    }
}
