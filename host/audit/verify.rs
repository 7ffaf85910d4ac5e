//! Checks a chain one link at a time, in constant memory.

use serde::Serialize;

use super::{Head, Link, Record};
use crate::trust::PublicKey;

pub struct Verifier {
    head: Head,
    key: PublicKey,
    /// The last record that a signature vouched for.
    signed: i64,
}

/// The first place where a chain does not hold.
#[derive(Debug, Serialize)]
pub struct Break {
    pub seq: i64,
    pub message: String,
}

impl Verifier {
    pub fn new(chain: String, key: PublicKey) -> Self {
        Self { head: Head::start(chain), key, signed: 0 }
    }

    pub fn check(&mut self, link: &Link) -> Result<(), Break> {
        let seq = self.head.seq + 1;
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
        (self.head.seq, self.head.hash) = (seq, hash);
        match &link.signature {
            Some(signature) if self.key.verifies(self.head.statement().as_bytes(), signature) => self.signed = seq,
            Some(_) => return Err(self.unvouched("the signature does not hold, so the chain was rewritten there")),
            None => {}
        }
        Ok(())
    }

    /// The head of the verified chain. A tail that was cut off at a commit shows only against an earlier head.
    pub fn finish(self) -> Result<Head, Break> {
        if self.head.seq == 0 {
            return Err(broken(1, "record 1 is missing: the trail is empty".to_owned()));
        }
        if self.signed < self.head.seq {
            return Err(self.unvouched("no signature follows, so records were added or the end was removed"));
        }
        Ok(self.head)
    }

    fn unvouched(&self, cause: &str) -> Break {
        let (first, last) = (self.signed + 1, self.head.seq);
        let records = if first == last { format!("record {first}") } else { format!("records {first} to {last}") };
        broken(first, format!("{records}: {cause}"))
    }
}

fn broken(seq: i64, message: String) -> Break {
    Break { seq, message }
}
