//! The one writer: a thread that commits whatever is waiting as a group, with one full sync and one signature.

use std::cell::Cell;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{JoinHandle, Thread};
use std::time::Duration;

use tokio::sync::oneshot;

use super::audit::Signer;
use super::db::{Backend, Db, Lock, Role, begin};
use super::task_counts::TaskCounts;
use super::usage::Usage;
use super::value::values;
use crate::audit::{Record, Unchained};
use crate::store::{Error, Result};

/// Bounds how long the first job of a group waits for the last.
const MAX_GROUP: usize = 512;

pub(super) struct Writer {
    queue: Option<mpsc::Sender<Box<dyn Job>>>,
    thread: Option<JoinHandle<()>>,
    /// This process's id and the length of its lease, once it is one of several servers.
    pub lease: Arc<OnceLock<(i64, Duration)>>,
}

/// One group's transaction.
pub(super) struct Tx<'a> {
    pub db: &'a dyn Db,
    pub usage: Usage,
    pub counts: TaskCounts,
    lease: Option<(i64, Duration)>,
    renews: Cell<bool>,
    /// For the last record of the job that is running.
    policy_binding: Cell<Option<String>>,
}

/// A job that is queued is done even if its caller stops waiting.
struct WakeOnDrop<'a>(&'a Thread);

struct Committer {
    backend: Arc<dyn Backend>,
    /// With the number of its audit chain.
    connection: Option<(Box<dyn Db>, usize)>,
    signer: Signer,
    lease: Arc<OnceLock<(i64, Duration)>>,
}

trait Job: Send {
    /// May be called again, after a rollback.
    fn apply(&mut self, tx: &Tx) -> Result<()>;
    fn locks(&self) -> &[Lock];

    /// The records to add. A job that was refused has none.
    fn records(&self) -> &[Unchained];

    fn finish(self: Box<Self>, committed: Result<()>);
}

struct Pending<T, F> {
    operation: F,
    locks: Vec<Lock>,
    records: Vec<Unchained>,
    result: Result<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl Writer {
    /// Without a `connection`, it makes one for its first write.
    pub fn start(backend: Arc<dyn Backend>, connection: Option<Box<dyn Db>>, signer: Signer) -> Result<Self> {
        let (queue, jobs) = mpsc::channel::<Box<dyn Job>>();
        let lease = Arc::new(OnceLock::new());
        let mut committer =
            Committer { backend, connection: connection.map(|db| (db, 0)), signer, lease: lease.clone() };
        let thread = std::thread::Builder::new().name("writ-store".to_owned()).spawn(move || {
            loop {
                let mut group = match jobs.try_recv() {
                    Ok(first) => vec![first],
                    Err(mpsc::TryRecvError::Empty) => {
                        std::thread::park();
                        continue;
                    }
                    Err(mpsc::TryRecvError::Disconnected) => return,
                };
                group.extend(jobs.try_iter().take(MAX_GROUP - 1));
                committer.commit_or_split(group);
            }
        });
        Ok(Self { queue: Some(queue), thread: Some(thread?), lease })
    }

    /// Runs `operation` and adds `records`, both or neither. Returns once they are on disk.
    pub async fn run<T: Send + 'static>(
        &self,
        locks: Vec<Lock>,
        records: Vec<Record>,
        operation: impl Fn(&Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let stopped = || Error::Unavailable("its writer has stopped".to_owned());
        let (reply, answer) = oneshot::channel();
        let records = records.into_iter().map(Unchained::from).collect();
        let job = Box::new(Pending { operation, locks, records, result: Err(Error::Conflict), reply });
        self.queue.as_ref().and_then(|queue| queue.send(job).ok()).ok_or_else(stopped)?;
        // The writer is woken only once this thread's other calls have had their turn, so that they share the commit.
        let alarm = self.thread.as_ref().map(|writer| WakeOnDrop(writer.thread()));
        tokio::task::yield_now().await;
        drop(alarm);
        answer.await.map_err(|_| stopped())?
    }
}

impl Drop for Writer {
    /// Waits for the connection to close, which folds the write-ahead log into the database.
    fn drop(&mut self) {
        self.queue = None;
        if let Some(writer) = self.thread.take() {
            writer.thread().unpark();
            // A panic has been reported where it happened.
            let _ = writer.join();
        }
    }
}

impl Drop for WakeOnDrop<'_> {
    fn drop(&mut self) {
        self.0.unpark();
    }
}

impl Tx<'_> {
    /// Returns this server's id, if it holds a lease.
    pub fn renew_lease(&self) -> Option<i64> {
        self.renews.set(true);
        self.lease.map(|(id, _)| id)
    }

    pub fn bind_policy(&self, binding: String) {
        self.policy_binding.set(Some(binding));
    }

    fn close(&self, writer: usize) -> Result<()> {
        if let Some((id, length)) = self.lease.filter(|_| self.renews.get()) {
            let sql = format!(
                "INSERT INTO servers VALUES (?, {} + ?) ON CONFLICT (id) DO UPDATE SET until = excluded.until",
                self.db.clock()
            );
            self.db.defer(&sql, values![id, length.as_millis() as i64])?;
        }
        self.counts.write(self.db, writer)?;
        self.usage.write(self.db, writer)
    }
}

impl Committer {
    /// A savepoint for each job would double its cost. Jobs check before they write, so one rarely fails
    /// half-way; then the group is run again a job at a time, and the bad one fails alone.
    fn commit_or_split(&mut self, mut group: Vec<Box<dyn Job>>) {
        let committed = match self.commit(&mut group) {
            Ok(Err(_)) if group.len() > 1 => return group.into_iter().for_each(|job| self.commit_or_split(vec![job])),
            committed => committed.flatten(),
        };
        let jobs = group.len();
        group.into_iter().for_each(|job| job.finish(committed.clone()));
        self.backend.note_commit(jobs);
    }

    /// The inner error is of a group that was certainly rolled back, perhaps for one job's fault.
    fn commit(&mut self, group: &mut [Box<dyn Job>]) -> Result<Result<()>> {
        let Self { backend, connection, signer, lease } = self;
        let mut locks: Vec<Lock> = group.iter().flat_map(|job| job.locks()).copied().collect();
        locks.sort_unstable();
        locks.dedup();
        let connect = || {
            let db = backend.connect(Role::Writer)?;
            let chain = db.claim_chain()?;
            signer.register(&*db, chain).map(|()| (db, chain))
        };
        let (db, chain) = begin(connection, |(db, _)| &**db, connect, |db| db.begin_write(&locks))?;
        let tx = Tx {
            db: &**db,
            usage: Usage::default(),
            counts: TaskCounts::default(),
            lease: lease.get().copied(),
            renews: Cell::new(false),
            policy_binding: Cell::new(None),
        };
        let committed = db.finish(|| {
            for job in group.iter_mut() {
                let changes = db.changes();
                match job.apply(&tx) {
                    Err(Error::Conflict | Error::OverQuota | Error::TooManyWebhooks(_)) if db.changes() == changes => {}
                    applied => applied?,
                }
            }
            tx.close(*chain)?;
            signer.append(tx.db, *chain, group.iter().flat_map(|job| job.records()))
        });
        if db.is_usable() { Ok(committed) } else { committed.map(Ok) }
    }
}

impl<T: Send, F: Fn(&Tx) -> Result<T> + Send> Job for Pending<T, F> {
    fn apply(&mut self, tx: &Tx) -> Result<()> {
        self.result = (self.operation)(tx);
        if let Some((binding, last)) = tx.policy_binding.take().zip(self.records.last_mut()) {
            last.bind_policy(binding);
        }
        self.result.as_ref().map(drop).map_err(Error::clone)
    }

    fn locks(&self) -> &[Lock] {
        &self.locks
    }

    fn records(&self) -> &[Unchained] {
        if self.result.is_ok() { &self.records } else { &[] }
    }

    fn finish(self: Box<Self>, committed: Result<()>) {
        // The caller may have stopped waiting.
        let _ = self.reply.send(committed.and(self.result));
    }
}
