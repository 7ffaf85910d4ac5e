//! Handshakes, proofs, and calls to peers.

use crate::a2a::{TaskId, Timestamp};
use crate::audit::Record;
use crate::policy::PeerId;
use crate::store::sql::{Lock, Store, Tx, peering};
use crate::store::{Challenge, Contact, Exchange, ExchangeQuery, Result};
use crate::trust::Digest;

impl Store {
    /// The oldest ones make room for it.
    pub async fn put_challenge(&self, nonce: String, challenge: Challenge) -> Result<()> {
        self.write(Lock::named("challenges"), move |tx| peering::put_challenge(tx.db, &nonce, &challenge)).await
    }

    /// Only the first to ask gets it.
    pub async fn take_challenge(&self, nonce: String) -> Result<Option<Challenge>> {
        self.write(Lock::named("challenges"), move |tx| peering::take_challenge(tx.db, &nonce)).await
    }

    /// [`Error::Conflict`] if it has been spent. It is remembered at least `until` then.
    pub async fn spend_proof(&self, statement: Digest, until: Timestamp) -> Result<()> {
        self.write(Lock::on("proof", 0, &statement.0), move |tx| peering::spend_proof(tx.db, statement, until)).await
    }

    pub async fn is_spent(&self, statement: Digest, until: Timestamp) -> Result<bool> {
        self.read(move |db| peering::is_spent(db, statement, until)).await
    }

    pub async fn contact(&self, peer: PeerId) -> Result<Contact> {
        self.read(move |db| peering::contact(db, peer)).await
    }

    /// Replaces what `news` has of the peer's contact, and the exchange of that id. A removed peer keeps neither.
    pub async fn note_contact(
        &self,
        peer: PeerId,
        news: Contact,
        exchange: Option<Exchange>,
        records: Vec<Record>,
    ) -> Result<()> {
        let write = move |tx: &Tx| {
            peering::note_contact(tx.db, peer, &news)?;
            exchange.iter().try_for_each(|exchange| peering::put_exchange(tx.db, exchange))
        };
        self.writer.run(vec![Lock::on("contact", peer.0, b"")], records, write).await
    }

    /// The messages with which `task` started remote tasks. Only the first to ask gets each.
    pub async fn take_started_by(&self, task: TaskId) -> Result<Vec<Exchange>> {
        self.write(Lock::task(task), move |tx| peering::take_started_by(tx.db, task)).await
    }

    /// Newest first.
    pub async fn exchanges(&self, query: ExchangeQuery) -> Result<Vec<Exchange>> {
        self.read(move |db| peering::exchanges(db, &query)).await
    }

    pub async fn count_exchanges(&self, peer: PeerId) -> Result<u64> {
        self.read(move |db| peering::count_exchanges(db, peer)).await
    }
}
