//! Cancels a task. The store decides who was first; a notification then stops the guest, wherever it is.

use super::journal::Journal;
use super::upkeep::name_parties;
use super::{Attempt, Tasks};
use crate::a2a::{Reason, Refusal, State, Task};
use crate::policy::Caller;
use crate::sandbox::Reservation;
use crate::store::{self, Follows, MAX_STALENESS};
use crate::trust::Digest;

impl Tasks {
    /// Returns once the operator has blocked that file.
    pub(super) async fn until_blocked(&self, digest: Digest) {
        loop {
            tokio::time::sleep(MAX_STALENESS / 2).await;
            if self.policy.current().await.is_ok_and(|policy| policy.trust.blocked.contains(&digest)) {
                return;
            }
        }
    }

    pub(super) async fn cancel(
        &self,
        caller: &Caller,
        id: &str,
        attempt: Attempt,
        held: &mut Reservation,
    ) -> Result<Task, Refusal> {
        let (policy, mut journal) = (self.policy().await?, Journal::new(self.find(caller, id).await?));
        journal.push_status(State::Canceled, None);
        let ended = name_parties(journal.state_record(None), &policy, &journal.head);
        journal.records = vec![attempt.record_on(&policy, &journal.head), ended];
        match journal.commit(&self.store, Follows::Unfinished).await {
            Err(store::Error::Conflict) => return Err(Reason::TaskNotCancelable.because("the task has already ended")),
            committed => committed?,
        };
        self.notifier.notify(journal.head.id, journal.head.version);
        self.get(caller, id, None, held).await
    }
}
