//! The one writer: a thread that commits whatever is waiting as a group, with one full sync and one signature.

use std::sync::mpsc;
use std::thread::JoinHandle;

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::audit::Chain;
use crate::audit::Record;
use crate::store::{Error, Result};

/// Bounds how long the first job of a group waits for the last.
const MAX_GROUP: usize = 512;

pub(super) struct Writer {
    queue: Option<mpsc::Sender<Box<dyn Job>>>,
    thread: Option<JoinHandle<()>>,
}

trait Job: Send {
    /// May be called again, after a rollback.
    fn apply(&mut self, connection: &Connection) -> Result<()>;

    /// The records to add. A job that was refused has none.
    fn records(&mut self) -> &mut [Record];

    fn finish(self: Box<Self>, committed: Result<()>);
}

struct Pending<T, F> {
    operation: F,
    records: Vec<Record>,
    result: Result<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl Writer {
    pub fn start(mut connection: Connection, chain: Chain) -> Result<Self> {
        let (queue, jobs) = mpsc::channel::<Box<dyn Job>>();
        let thread = std::thread::Builder::new().name("writ-store".to_owned()).spawn(move || {
            while let Ok(first) = jobs.recv() {
                let group = std::iter::once(first).chain(jobs.try_iter().take(MAX_GROUP - 1)).collect();
                commit_or_split(&mut connection, &chain, group);
            }
        });
        Ok(Self { queue: Some(queue), thread: Some(thread?) })
    }

    /// Runs `operation` and adds `records`, both or neither. Returns once they are on disk.
    pub async fn run<T: Send + 'static>(
        &self,
        records: Vec<Record>,
        operation: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let stopped = || Error::Unavailable("its writer has stopped".to_owned());
        let (reply, answer) = oneshot::channel();
        let job = Box::new(Pending { operation, records, result: Err(Error::Conflict), reply });
        self.queue.as_ref().and_then(|queue| queue.send(job).ok()).ok_or_else(stopped)?;
        answer.await.map_err(|_| stopped())?
    }
}

impl Drop for Writer {
    /// Waits for the connection to close, which folds the write-ahead log into the database.
    fn drop(&mut self) {
        self.queue = None;
        self.thread.take().map(JoinHandle::join);
    }
}

enum Aborted {
    /// One job went wrong half-way.
    ByJob(Error),
    ByStore(Error),
}

/// A savepoint for each job would double its cost. Jobs check before they write, so one rarely fails
/// half-way; then the group is run again a job at a time, and the bad one fails alone.
fn commit_or_split(connection: &mut Connection, chain: &Chain, mut group: Vec<Box<dyn Job>>) {
    let committed = match commit(connection, chain, &mut group) {
        Err(Aborted::ByJob(_)) if group.len() > 1 => {
            return group.into_iter().for_each(|job| commit_or_split(connection, chain, vec![job]));
        }
        Err(Aborted::ByJob(error) | Aborted::ByStore(error)) => Err(error),
        Ok(()) => Ok(()),
    };
    group.into_iter().for_each(|job| job.finish(committed.clone()));
}

fn commit(connection: &mut Connection, chain: &Chain, group: &mut [Box<dyn Job>]) -> std::result::Result<(), Aborted> {
    let by_store = |error: rusqlite::Error| Aborted::ByStore(error.into());
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(by_store)?;
    for job in group.iter_mut() {
        let changes = transaction.total_changes();
        match job.apply(&transaction) {
            Ok(()) => {}
            Err(Error::Conflict | Error::OverQuota | Error::TooManyWebhooks(_))
                if transaction.total_changes() == changes => {}
            Err(error) => return Err(Aborted::ByJob(error)),
        }
    }
    chain.append(&transaction, group.iter_mut().flat_map(|job| job.records())).map_err(Aborted::ByStore)?;
    transaction.commit().map_err(by_store)
}

impl<T: Send, F: Fn(&Connection) -> Result<T> + Send> Job for Pending<T, F> {
    fn apply(&mut self, connection: &Connection) -> Result<()> {
        self.result = (self.operation)(connection);
        self.result.as_ref().map(drop).map_err(Error::clone)
    }

    fn records(&mut self) -> &mut [Record] {
        if self.result.is_ok() { &mut self.records } else { &mut [] }
    }

    fn finish(self: Box<Self>, committed: Result<()>) {
        // The caller may have stopped waiting.
        let _ = self.reply.send(committed.and(self.result));
    }
}

#[cfg(test)]
mod tests {
    use super::super::schema;
    use super::*;
    use crate::audit::Category;
    use crate::trust::MasterKey;

    #[tokio::test]
    async fn a_job_that_fails_half_way_fails_alone_and_leaves_nothing() {
        let mut connection = schema::connect(None).unwrap();
        let (id, key) = schema::prepare(&mut connection, &MasterKey::generate()).unwrap();
        let writer = Writer::start(connection, Chain { id, key }).unwrap();
        let job = |sql: &'static str, event| {
            writer.run(vec![Record::new(Category::Admin, event)], move |db| Ok(db.execute_batch(sql)?))
        };
        // The first job holds the writer until the other three are queued, so that they form one group.
        let (release, held) = mpsc::channel::<()>();
        let (_, first, bad, last, ()) = tokio::join!(
            biased;
            writer.run(Vec::new(), move |_| Ok(held.recv().is_ok())),
            job("INSERT INTO task_usage VALUES (1, 0)", "first"),
            job("INSERT INTO task_usage VALUES (2, 0); INSERT INTO nowhere VALUES (0)", "bad"),
            job("INSERT INTO task_usage VALUES (3, 0)", "last"),
            async move { drop(release) },
        );
        assert!(first.is_ok() && bad.is_err() && last.is_ok());
        let sql =
            "SELECT (SELECT group_concat(owner) FROM task_usage) || ' ' || group_concat(body ->> 'event') FROM audit";
        let kept: String = writer.run(Vec::new(), |db| Ok(db.query_row(sql, [], |row| row.get(0))?)).await.unwrap();
        assert_eq!(kept, "1,3 first,last");
    }
}
