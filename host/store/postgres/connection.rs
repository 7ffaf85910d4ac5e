//! One connection. It is driven by the thread that uses it, and sends deferred statements in one flight with the next.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::error::Error as _;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::TryStreamExt;
use futures_util::future::{maybe_done, poll_immediate};
use tokio::runtime::Runtime;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, Statement};

use super::dialer::Dialer;
use crate::store::sql::{Db, Lock, Role, Row, Value};
use crate::store::{Error, Result};

/// How long connecting, or the policy check, may take before the database counts as away.
const QUICK: Duration = Duration::from_secs(2);
const SLOW: Duration = Duration::from_secs(120);
const MAX_DEFERRED_BYTES: usize = 1 << 20;

/// Every statement here has its index, and a plan that was made while a table was small must not outlive that.
const SESSION: &str = "SET enable_seqscan = off; SET jit = off; SET client_min_messages = error;
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';";
/// A frozen server must not keep the others waiting for its locks.
const WRITER_SESSION: &str = "SET idle_in_transaction_session_timeout = '3s'; SET lock_timeout = '10s';";

type Failure = Box<dyn std::error::Error + Sync + Send>;

pub(super) struct Connection {
    client: Client,
    driver: Driver,
    dialer: Dialer,
    /// As the dialer counted them when this was made.
    outages: usize,
    role: Role,
    prepared: RefCell<HashMap<String, Statement>>,
    deferred: RefCell<Vec<(Statement, Vec<Value<'static>>)>>,
    deferred_bytes: Cell<usize>,
    changes: Cell<u64>,
    is_lost: Cell<bool>,
}

/// A runtime that may be dropped inside another.
struct Driver(Option<Runtime>);

impl Connection {
    pub fn open(dialer: Dialer, role: Role) -> Result<Self> {
        let driver = Driver(Some(tokio::runtime::Builder::new_current_thread().enable_all().build()?));
        let target = &*dialer.0;
        let connect = async |config: &Config| {
            let (client, connection) = config.connect(target.tls.clone()).await.map_err(failed)?;
            if connection.parameter("server_encoding") != Some("UTF8") {
                return Err(Error::Unusable(
                    "the database is not in UTF-8; make one with `createdb -E UTF8 -T template0`".to_owned(),
                ));
            }
            tokio::spawn(connection);
            let settings = format!("{SESSION} {}", if role == Role::Writer { WRITER_SESSION } else { "" });
            client.batch_execute(&settings).await.map(|()| client).map_err(failed)
        };
        let first = target.current.load(Ordering::SeqCst);
        let mut faults = Vec::new();
        let mut places = (0..target.hosts.len()).map(|offset| (first + offset) % target.hosts.len());
        let (place, client) = loop {
            let Some(place) = places.next() else { return Err(Error::Away(faults.join("; "))) };
            let config = &target.hosts[place];
            let patience = config.get_connect_timeout().copied().unwrap_or(QUICK);
            match driver.run(patience, connect(config)).unwrap_or_else(|| Err(late(patience))) {
                Ok(client) => break (place, client),
                Err(Error::Away(cause)) if target.hosts.len() > 1 => {
                    faults.push(format!("host {}: {cause}", place + 1))
                }
                Err(error) => return Err(error),
            }
        };
        if target.current.swap(place, Ordering::SeqCst) != place {
            target.outages.fetch_add(1, Ordering::SeqCst);
        }
        let outages = target.outages.load(Ordering::SeqCst);
        let (prepared, deferred, deferred_bytes, changes, is_lost) = Default::default();
        Ok(Self { client, driver, dialer, outages, role, prepared, deferred, deferred_bytes, changes, is_lost })
    }

    pub fn batch(&self, sql: &str) -> Result<()> {
        self.send(self.client.batch_execute(sql))
    }

    /// Sends what was deferred and then `last`, without waiting in between.
    fn send<T>(&self, last: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>) -> Result<T> {
        let deferred = self.deferred.take();
        self.deferred_bytes.set(0);
        self.wait(async {
            // A request is queued when it is first polled.
            let mut sent = Vec::with_capacity(deferred.len());
            for (statement, values) in &deferred {
                let request = sent.push_mut(Box::pin(maybe_done(self.client.execute_raw(statement, values))));
                poll_immediate(request).await;
            }
            let mut last = pin!(maybe_done(last));
            poll_immediate(&mut last).await;
            for request in &mut sent {
                request.as_mut().await;
                request.as_mut().take_output().transpose()?;
            }
            last.as_mut().await;
            last.take_output().expect("it has been awaited")
        })
    }

    fn wait<T>(&self, work: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>) -> Result<T> {
        let patience = if self.role == Role::Policy { QUICK } else { SLOW };
        let mut outage = self.dialer.0.outage.subscribe();
        let was_usable = self.is_usable();
        self.is_lost.set(true);
        let ended = self.driver.run(patience, async {
            tokio::select! {
                biased;
                Ok(cause) = outage.wait_for(Option::is_some) => Err(cause.clone().unwrap_or_else(|| late(patience))),
                done = work, if was_usable => Ok(done),
                () = async {}, if !was_usable => Err(late(patience)),
            }
        });
        let done = ended.ok_or_else(|| late(patience)).inspect_err(|error| self.dialer.note_outage(error))??;
        // Only an error that the database gave, and that leaves the session open, says what became of a statement.
        let is_plain = |error: &tokio_postgres::Error| {
            error.as_db_error().is_some_and(|error| error.parsed_severity() == Some(Severity::Error))
        };
        // After a failover the old primary still answers, but takes no writes.
        let is_read_only = done.as_ref().is_err_and(|error| error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION));
        self.is_lost.set(is_read_only || done.as_ref().is_err_and(|error| !is_plain(error)));
        done.map_err(failed).inspect_err(|error| {
            if is_read_only {
                self.dialer.note_outage(error)
            }
        })
    }

    fn prepare(&self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.prepared.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let mut pieces = sql.split('?');
        let mut numbered = pieces.next().unwrap_or_default().to_owned();
        for (piece, number) in pieces.zip(1..) {
            let has_number = piece.starts_with(|c: char| c.is_ascii_digit());
            numbered += &if has_number { format!("${piece}") } else { format!("${number}{piece}") };
        }
        let statement = self.wait(self.client.prepare(&numbered))?;
        self.prepared.borrow_mut().insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    fn count_changes(&self, count: u64) {
        self.changes.set(self.changes.get() + count);
    }
}

impl Db for Connection {
    fn begin_read(&self) -> Result<()> {
        self.batch("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    }

    fn begin_write(&self, locks: &[Lock]) -> Result<()> {
        let keys = Vec::from_iter(locks.iter().map(|lock| lock.0.to_string())).join(",");
        let lock = format!("SELECT count(pg_advisory_xact_lock(key)) FROM unnest('{{{keys}}}'::bigint[]) AS key");
        self.batch(&format!("BEGIN ISOLATION LEVEL READ COMMITTED; {}", if locks.is_empty() { "" } else { &lock }))
    }

    fn commit(&self) -> Result<()> {
        self.batch("COMMIT")
    }

    fn rollback(&self) {
        self.deferred.take();
        self.is_lost.set(self.batch("ROLLBACK").is_err());
    }

    fn each(&self, sql: &str, values: &[Value], take: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let statement = self.prepare(sql)?;
        let mut rows = pin!(self.send(self.client.query_raw(&statement, values))?);
        while let Some(row) = self.wait(rows.try_next())? {
            self.count_changes(sql.contains("RETURNING").into());
            let values = (0..row.len()).map(|column| row.try_get(column)).collect::<std::result::Result<Vec<_>, _>>();
            take(Row(values.map_err(failed)?.into_iter()))?;
        }
        Ok(())
    }

    fn execute(&self, sql: &str, values: &[Value]) -> Result<u64> {
        let statement = self.prepare(sql)?;
        self.send(self.client.execute_raw(&statement, values)).inspect(|count| self.count_changes(*count))
    }

    fn defer(&self, sql: &str, values: &[Value]) -> Result<()> {
        let size = |value: &Value| if let Value::Text(bytes) | Value::Blob(bytes) = value { bytes.len() } else { 64 };
        self.deferred_bytes.set(self.deferred_bytes.get() + values.iter().map(size).sum::<usize>());
        self.count_changes(1);
        if self.deferred_bytes.get() > MAX_DEFERRED_BYTES {
            return self.execute(sql, values).map(drop);
        }
        let statement = self.prepare(sql)?;
        self.deferred.borrow_mut().push((statement, values.iter().cloned().map(Value::into_owned).collect()));
        Ok(())
    }

    fn changes(&self) -> u64 {
        self.changes.get()
    }

    fn is_usable(&self) -> bool {
        !self.is_lost.get() && self.outages == self.dialer.0.outages.load(Ordering::SeqCst)
    }

    /// The lowest that is free, so that there are only as many chains as there have been writers at once.
    fn claim_chain(&self) -> Result<usize> {
        let mut chain = 1;
        while self.execute("SELECT 1 WHERE pg_try_advisory_lock(?)", &[Value::Int(Lock::on("chain", chain, b"").0)])?
            == 0
        {
            chain += 1;
        }
        Ok(chain as usize)
    }

    fn clock(&self) -> &'static str {
        "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"
    }

    fn resume_ids(&self, table: &str, column: &str) -> Result<()> {
        self.batch(&format!("SELECT setval(pg_get_serial_sequence('{table}', '{column}'), max({column})) FROM {table}"))
    }
}

impl Driver {
    /// `None` if it took too long.
    fn run<T>(&self, patience: Duration, work: impl Future<Output = T>) -> Option<T> {
        self.0.as_ref()?.block_on(async { tokio::time::timeout(patience, work).await.ok() })
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> std::result::Result<IsNull, Failure> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(number) => number.to_sql_checked(wanted, out),
            Self::Text(text) => str::from_utf8(text)?.to_sql_checked(wanted, out),
            Self::Blob(bytes) => (&bytes[..]).to_sql_checked(wanted, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value<'static> {
    fn from_sql(found: &Type, raw: &[u8]) -> std::result::Result<Self, Failure> {
        Ok(match *found {
            Type::INT8 => Self::Int(i64::from_sql(found, raw)?),
            Type::INT4 => Self::Int(i32::from_sql(found, raw)?.into()),
            Type::TEXT => Self::Text(raw.to_vec().into()),
            _ => Self::Blob(raw.to_vec().into()),
        })
    }

    fn from_sql_null(_: &Type) -> std::result::Result<Self, Failure> {
        Ok(Self::Null)
    }

    fn accepts(found: &Type) -> bool {
        [Type::INT8, Type::INT4, Type::TEXT, Type::BYTEA].contains(found)
    }
}

/// Without the database's detail, which may quote a row.
fn failed(error: tokio_postgres::Error) -> Error {
    Error::Away(match (error.as_db_error(), error.source()) {
        (Some(said), _) => said.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    })
}

fn late(patience: Duration) -> Error {
    Error::Away(format!("no answer came within {} s", patience.as_secs()))
}
