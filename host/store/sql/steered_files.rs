//! The table of the files that steered tasks have written. A mark stays, since a reader may still hold what the file had.

use std::path::Path;

use super::db::{Db, list};
use super::value::{Param, values};
use crate::policy::mount::Place;
use crate::store::Result;

/// In one caller's part of a mount. With more, that whole folder is marked in their place.
const MAX_MARKS: usize = 1_000;

pub(super) fn mark(db: &dyn Db, place: &Place) -> Result<()> {
    let path = place.real_path();
    if is_in_marked(db, &path)? {
        return Ok(());
    }
    // Anonymous visitors each have a folder inside their peer's.
    let folder = key(&place.own.first().map_or(place.base.clone(), |own| place.base.join(own)));
    let is_full = count_within(db, &folder, MAX_MARKS)? == MAX_MARKS;
    if is_full {
        db.defer("DELETE FROM steered_files WHERE path > ? AND path < ?", values![folder, end_of(&folder)])?;
    }
    db.defer(
        "INSERT INTO steered_files VALUES (?) ON CONFLICT DO NOTHING",
        values![if is_full { folder } else { key(&path) }],
    )
}

/// Whether it is marked, lies in a folder that is, or holds something that is.
pub(super) fn is_marked(db: &dyn Db, path: &Path) -> Result<bool> {
    Ok(count_within(db, &key(path), 1)? > 0 || is_in_marked(db, path)?)
}

fn is_in_marked(db: &dyn Db, path: &Path) -> Result<bool> {
    let keys = Vec::from_iter(path.ancestors().map(key));
    let (marks, keys) = list(keys.iter().map(Param::value));
    Ok(db.number(&format!("SELECT count(*) FROM steered_files WHERE path IN {marks}"), &keys)? > 0)
}

fn count_within(db: &dyn Db, folder: &[u8], most: usize) -> Result<usize> {
    let sql = "SELECT count(*) FROM (SELECT 1 FROM steered_files WHERE path > ? AND path < ? LIMIT ?) AS marks";
    Ok(db.number(sql, values![folder, end_of(folder), most])? as usize)
}

/// Some file systems take a name in either case.
fn key(path: &Path) -> Vec<u8> {
    format!("{}/", path.to_string_lossy().trim_end_matches('/').to_lowercase()).into()
}

/// No UTF-8 has the byte 0xff.
fn end_of(folder: &[u8]) -> Vec<u8> {
    [folder, b"\xff"].concat()
}
