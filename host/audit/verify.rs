//! Checks a chain one link at a time, in constant memory.

use rayon::iter::{IndexedParallelIterator, IntoParallelRefIterator, ParallelIterator};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Head, Link, Record};
use crate::a2a::Timestamp;
use crate::trust::{Digest, Fingerprint, PublicKey};

pub(super) struct ChainVerifier {
    head: Head,
    key: PublicKey,
    /// The last record that a signature vouched for.
    signed: i64,
    /// The last record that is gone.
    start: i64,
    checkpoint: Option<Verified>,
    /// Set once the chain has gone another way than the checkpoint's. A later record may say why.
    parted: Option<Break>,
}

/// A chain that held up to `seq`. Kept elsewhere, it is a checkpoint.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "VerifiedChain")]
pub struct Verified {
    pub chain: String,
    /// Of the key that signed it.
    pub fingerprint: Fingerprint,
    /// How many were checked. Those before them were pruned.
    pub records: i64,
    pub seq: i64,
    /// The hash of the record `seq`.
    pub head: Digest,
}

/// The first place where a chain does not hold.
#[derive(Debug)]
pub struct Break {
    pub seq: i64,
    pub message: String,
    /// Set if the trail holds in itself, and lacks a checkpoint's records only because of this.
    pub restore: Option<Restore>,
}

/// A restore from a backup, as the trail's signed record has it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Restore {
    pub time: Timestamp,
    pub actor: Option<String>,
    /// For each chain, the last record that the backup had.
    pub through: Vec<i64>,
}

impl ChainVerifier {
    /// `start` is what comes before the first link. The chain must go through `checkpoint`.
    pub fn new(start: Head, key: PublicKey, checkpoint: Option<Verified>) -> Result<Self, Break> {
        let mut verifier = Self { key, signed: start.seq, start: start.seq, head: start, checkpoint, parted: None };
        match &verifier.checkpoint {
            Some(saved) if saved.chain != verifier.head.chain || saved.fingerprint != key.fingerprint() => Err(broken(
                saved.seq,
                "the checkpoint is of another chain or key, so the trail was replaced".to_owned(),
            )),
            Some(Verified { seq, .. }) if *seq < verifier.start => Err(broken(
                *seq,
                format!("the checkpoint's record {seq} is gone; if it was pruned, check an export that has it"),
            )),
            _ => {
                verifier.compare_with_checkpoint();
                Ok(verifier)
            }
        }
    }

    /// For each link, whether it has a signature of the key's over the hash that it states. That is most of the work of
    /// a check, and needs no other link, so it is done on all cores.
    pub fn check_signatures(&self, links: &[Link]) -> Vec<bool> {
        let holds = |link: &Link| {
            link.signature.as_ref().zip(link.hash.as_array()).is_some_and(|(signature, hash)| {
                Head { chain: self.head.chain.clone(), seq: link.seq, hash: Digest(*hash) }
                    .is_signed(signature, &self.key)
            })
        };
        links.par_iter().with_min_len(64).map(holds).collect()
    }

    /// `is_signed` is what [`check_signatures`](Self::check_signatures) found for it.
    pub fn check(&mut self, link: &Link, is_signed: bool) -> Result<(), Break> {
        let seq = self.head.seq.saturating_add(1);
        if link.seq > seq {
            return Err(broken(seq, format!("record {seq} is missing: the next one is {}", link.seq)));
        }
        let hash = self.head.hash.then(&link.body);
        if link.seq != seq || link.hash != hash.0 {
            return Err(match serde_json::from_slice::<Record>(&link.body) {
                Ok(record) if record.seq != seq => broken(
                    seq,
                    format!("record {seq} is out of order or missing: record {} stands in its place", record.seq),
                ),
                _ => broken(seq, format!("record {seq} was altered: it does not match its hash")),
            });
        }
        self.head.seq = seq;
        self.head.hash = hash;
        match &link.signature {
            Some(_) if is_signed => self.signed = seq,
            Some(_) => return Err(self.unvouched("the signature does not hold, so the chain was rewritten there")),
            None => {}
        }
        self.compare_with_checkpoint();
        Ok(())
    }

    /// Also returns how it differs from the checkpoint, against which alone a tail that was cut off at a commit shows.
    pub fn finish(self) -> Result<(Verified, Option<Break>), Break> {
        let Head { chain, seq, hash } = self.head.clone();
        if seq == self.start {
            return Err(broken(seq + 1, format!("record {} is missing: the whole chain is gone", seq + 1)));
        }
        if self.signed < seq {
            return Err(self.unvouched("no signature follows, so records were added or the end was removed"));
        }
        let cut_short = self.checkpoint.filter(|saved| saved.seq > seq).map(|saved| {
            let message =
                format!("the trail was cut short: it ends at record {seq}, and the checkpoint is at {}", saved.seq);
            broken(seq + 1, message)
        });
        let verified =
            Verified { chain, fingerprint: self.key.fingerprint(), records: seq - self.start, seq, head: hash };
        Ok((verified, self.parted.or(cut_short)))
    }

    fn compare_with_checkpoint(&mut self) {
        let Head { seq, hash, .. } = &self.head;
        if self.checkpoint.as_ref().is_some_and(|saved| saved.seq == *seq && saved.head != *hash) {
            self.parted = Some(broken(*seq, format!("the trail was rewritten: record {seq} is not the checkpoint's")));
        }
    }

    fn unvouched(&self, cause: &str) -> Break {
        let first = self.signed + 1;
        let last = self.head.seq;
        let records = if first == last { format!("record {first}") } else { format!("records {first} to {last}") };
        broken(first, format!("{records}: {cause}"))
    }
}

pub fn broken(seq: i64, message: String) -> Break {
    Break { seq, message, restore: None }
}
