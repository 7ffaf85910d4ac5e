//! What a running skill's tools read and write: stored keys, meters and labels.

use crate::a2a::TaskId;
use crate::policy::KvSpace;
use crate::store::sql::{Lock, Store, Tx, effects, kv};
use crate::store::{Effect, KvWrite, Meter, Result};

impl Store {
    pub async fn kv_get(&self, space: KvSpace, key: String) -> Result<Option<Vec<u8>>> {
        self.read(move |db| kv::get(db, &space, &key)).await
    }

    /// Keys that start with `prefix` and sort behind `after`, in byte order.
    pub async fn kv_keys(
        &self,
        space: KvSpace,
        prefix: String,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<String>> {
        self.read(move |db| kv::keys(db, &space, &prefix, after.as_deref(), limit)).await
    }

    /// Says whether the condition held. [`Error::Conflict`] if the task is no longer running.
    pub async fn kv_write(&self, mut write: KvWrite) -> Result<bool> {
        let locks = vec![Lock::task(write.task), Lock::keys(write.space.owner)];
        self.writer.run(locks, std::mem::take(&mut write.records), move |tx| kv::write(tx.db, &write)).await
    }

    /// Commits the effect's record, and returns what was drawn. [`Error::Conflict`] if the task is no longer running,
    /// and [`Error::OverQuota`] if the meter has too little left.
    pub async fn begin_effect(&self, Effect { task, draw, records }: Effect) -> Result<u64> {
        let locks = draw.iter().map(|draw| Lock::named(&draw.meter.0)).chain([Lock::task(task)]).collect();
        let begin = move |tx: &Tx| {
            effects::running(tx.db, task)?;
            tx.renew_lease();
            draw.as_ref().map_or(Ok(0), |draw| effects::draw(tx.db, draw))
        };
        self.writer.run(locks, records, begin).await
    }

    /// For when it is known how much of a draw was used.
    pub async fn correct_meter(&self, meter: Meter, by: i64) -> Result<()> {
        self.write(Lock::named(&meter.0), move |tx| effects::correct(tx.db, &meter, by)).await
    }

    pub async fn label(&self, task: TaskId, label: String) -> Result<Option<Vec<u8>>> {
        self.read(move |db| effects::label(db, task, &label)).await
    }

    /// [`Error::Conflict`] if the task is no longer running.
    pub async fn put_label(&self, task: TaskId, label: String, body: Vec<u8>) -> Result<()> {
        self.write(Lock::task(task), move |tx| effects::put_label(tx, task, &label, &body)).await
    }
}
