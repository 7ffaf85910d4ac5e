//! Cancels a task. The store decides who was first; the bell then stops the guest, wherever it is.

use super::Tasks;
use super::journal::Journal;
use super::upkeep::name_parties;
use crate::a2a::{Reason, Refusal, State, Task};
use crate::audit::{Category, Record};
use crate::policy::Caller;
use crate::sandbox::Reservation;
use crate::store::{self, Follows};

pub(super) const CANCEL: &str = "tasks/cancel";

impl Tasks {
    pub(super) async fn cancel(&self, caller: &Caller, id: &str, held: &mut Reservation) -> Result<Task, Refusal> {
        let (policy, mut journal) = (self.policy().await?, Journal::new(self.find(caller, id).await?));
        journal.push_status(State::Canceled, None);
        let ended = name_parties(journal.state_record(None), &policy, &journal.head);
        let asked = Record { category: Category::Rpc, event: CANCEL.to_owned(), state: None, ..ended.clone() };
        journal.records = vec![asked, ended];
        match journal.commit(&*self.store, Follows::Unfinished).await {
            Err(store::Error::Conflict) => return Err(Reason::TaskNotCancelable.because("the task has already ended")),
            committed => committed?,
        };
        self.bells.ring(journal.head.id, journal.head.version);
        self.get(caller, id, None, held).await
    }
}
