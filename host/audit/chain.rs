//! Joins records into a hash chain, and signs the chain's head once per commit.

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

/// A host's first chain has the name `root`, and the others their number behind that.
pub fn chain_name(root: &str, number: usize) -> String {
    if number == 0 { root.to_owned() } else { format!("{root}.{number}") }
}

impl Head {
    pub fn start(chain: String) -> Self {
        Self { chain, seq: 0, hash: Digest::default() }
    }

    /// The links that add `records` to the chain, as one signed commit.
    pub fn extend<'a>(&mut self, records: impl IntoIterator<Item = &'a mut Record>, key: &PrivateKey) -> Vec<Link> {
        let mut links = Vec::new();
        for record in records {
            self.seq += 1;
            record.seq = self.seq;
            record.chain.clone_from(&self.chain);
            let mut body = Vec::with_capacity(512);
            serde_json::to_writer(&mut body, record).expect("a record has string keys");
            self.hash = self.hash.then(&body);
            // A record that binds the policy is checked by itself whenever the policy is loaded.
            let signature = record.policy.as_ref().map(|_| key.sign(self.statement().as_bytes()).to_vec());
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
        link.signature.as_ref().is_some_and(|signature| key.verifies(next.statement().as_bytes(), signature))
    }

    /// What a signature says.
    pub(super) fn statement(&self) -> String {
        format!("writ-audit-v1 {} {} {}", self.chain, self.seq, self.hash)
    }
}
