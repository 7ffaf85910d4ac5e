//! What only shows inside the store. Its behaviour is tested through the binary, on both databases.

use std::sync::mpsc;

use super::*;
use crate::audit::Category;
use crate::audit::Record;
use crate::store::sqlite;
use crate::trust::MasterKey;

#[tokio::test]
async fn a_job_that_fails_half_way_fails_alone_and_leaves_nothing() {
    let store = sqlite::in_memory(&MasterKey::generate()).unwrap();
    let job = |name: &'static str, table: &'static str| {
        store.writer.run(Vec::new(), vec![Record::new(Category::Admin, name)], move |tx| {
            tx.db.defer("INSERT INTO peer_folders VALUES (?)", value::values![name])?;
            tx.db.defer(&format!("DELETE FROM {table}"), &[])
        })
    };
    // The first job holds the writer until the other three are queued, so that they form one group.
    let (release, held) = mpsc::channel::<()>();
    let (_, first, bad, last, ()) = tokio::join!(
        biased;
        store.writer.run(Vec::new(), Vec::new(), move |_| Ok(held.recv().is_ok())),
        job("first", "kv"),
        job("bad", "nowhere"),
        job("last", "kv"),
        async move { drop(release) },
    );
    assert!(first.is_ok() && bad.is_err() && last.is_ok());
    let sql = "SELECT name FROM peer_folders UNION ALL SELECT body ->> 'event' FROM audit";
    assert_eq!(store.read(|db| db.all::<String>(sql, &[])).await.unwrap(), ["first", "last", "first", "last"]);
}

#[tokio::test]
async fn a_copy_leaves_out_no_table_but_the_leases() {
    let store = sqlite::in_memory(&MasterKey::generate()).unwrap();
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
    let mut tables = store.read(|db| db.all::<String>(sql, &[])).await.unwrap();
    tables.retain(|table| !copy::TABLES.contains(&table.as_str()));
    assert_eq!(tables, ["servers"]);
}
