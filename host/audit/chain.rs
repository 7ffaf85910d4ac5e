//! Joins records into a hash chain, and signs the chain's head once per commit.

use std::ops::Range;

use super::Record;
use crate::trust::{Digest, PrivateKey, PublicKey};

/// The end of a chain.
#[derive(Clone, Debug)]
pub struct Head {
    pub chain: String,
    /// 0 for a chain with no records.
    pub seq: i64,
    pub hash: Digest,
}

/// A record as it is stored. The fields are bytes, because whoever tampers need not keep them well formed.
#[derive(Clone, Debug)]
pub struct Link {
    pub seq: i64,
    /// The record's JSON.
    pub body: Vec<u8>,
    /// SHA-256 of the previous link's hash followed by `body`.
    pub hash: Vec<u8>,
    /// On the last link of each commit. It vouches for every link up to it.
    pub signature: Option<Vec<u8>>,
}

/// A record's JSON, which lacks only its place in a chain. It is made where the record was, so that the one writer has
/// little left to do.
pub struct Unchained {
    json: String,
    /// Where the values of `chain` and `seq` stand.
    chain: Range<usize>,
    seq: Range<usize>,
    binds_policy: bool,
    pub kind_for_grants: Option<Digest>,
}

/// A host's first chain has the name `root`, and the others their number behind that.
pub fn chain_name(root: &str, number: usize) -> String {
    if number == 0 { root.to_owned() } else { format!("{root}.{number}") }
}

impl From<Record> for Unchained {
    fn from(mut record: Record) -> Self {
        record.chain.clear();
        record.seq = 0;
        let mut json = Vec::with_capacity(512);
        serde_json::to_writer(&mut json, &record).expect("a record has string keys");
        let json = String::from_utf8(json).expect("JSON is text");
        // Inside a JSON string every quote is escaped, so no value can imitate a key.
        let value = |key: &str, length: usize| {
            let start = json.find(key).expect("every record has this key") + key.len();
            start..start + length
        };
        Self {
            chain: value(r#","chain":"#, r#""""#.len()),
            seq: value(r#","seq":"#, "0".len()),
            json,
            binds_policy: record.policy.is_some(),
            kind_for_grants: record.kind_for_grants(),
        }
    }
}

impl Unchained {
    pub fn bind_policy(&mut self, binding: String) {
        let record = serde_json::from_str(&self.json).expect("it was made from a record");
        *self = Record { policy: Some(binding), ..record }.into();
    }

    fn placed(&self, quoted_chain: &str, seq: i64) -> String {
        let before = &self.json[..self.chain.start];
        let between = &self.json[self.chain.end..self.seq.start];
        [before, quoted_chain, between, &seq.to_string(), &self.json[self.seq.end..]].concat()
    }
}

impl Head {
    pub fn start(chain: String) -> Self {
        Self { chain, seq: 0, hash: Digest::default() }
    }

    /// The links that add `records` to the chain, as one signed commit.
    pub fn extend(&mut self, records: &[&Unchained], key: &PrivateKey) -> Vec<Link> {
        let quoted_chain = serde_json::Value::from(self.chain.as_str()).to_string();
        let mut links = Vec::with_capacity(records.len());
        for record in records {
            self.seq += 1;
            let body = record.placed(&quoted_chain, self.seq).into_bytes();
            self.hash = self.hash.then(&body);
            // A record that binds the policy is checked by itself whenever the policy is loaded.
            let signature = record.binds_policy.then(|| key.sign(self.statement().as_bytes()).to_vec());
            links.push(Link { seq: self.seq, body, hash: self.hash.0.to_vec(), signature });
        }
        if let Some(last) = links.last_mut() {
            last.signature = Some(key.sign(self.statement().as_bytes()).to_vec());
        }
        links
    }

    /// Whether `link` is the next one, and carries a signature of `key`'s.
    pub fn is_followed_by_signed(&self, link: &Link, key: &PublicKey) -> bool {
        let next = Self { chain: self.chain.clone(), seq: link.seq, hash: self.hash.then(&link.body) };
        link.signature.as_ref().is_some_and(|signature| next.is_signed(signature, key))
    }

    pub fn is_signed(&self, signature: &[u8], key: &PublicKey) -> bool {
        key.verifies(self.statement().as_bytes(), signature)
    }

    /// What a signature says.
    fn statement(&self) -> String {
        format!("writ-audit-v1 {} {} {}", self.chain, self.seq, self.hash)
    }
}
