//! The table of the files that steered tasks have written. A mark stays, since a reader may still hold what the file had.

use std::collections::HashSet;
use std::path::Path;

use super::db::{Db, list};
use super::value::{Param, values};
use crate::policy::mount::Place;
use crate::store::Result;

/// In one caller's part of a mount. With more, that whole folder is marked in their place.
const MAX_MARKS: usize = 1_000;
/// A folder with more marks below it counts as marked.
const MAX_COMPARED: usize = 10_000;

pub(super) fn mark(db: &dyn Db, place: &Place) -> Result<()> {
    let path = place.real_path();
    if is_in_marked(db, &path)? {
        return Ok(());
    }
    // Anonymous visitors each have a folder inside their peer's.
    let folder = key(&place.own.first().map_or(place.base.clone(), |own| place.base.join(own)));
    let count = "SELECT count(*) FROM (SELECT 1 FROM steered_files WHERE path > ? AND path < ? LIMIT ?) AS marks";
    let is_full = db.number(count, values![folder, end_of(&folder), MAX_MARKS])? == MAX_MARKS as i64;
    if is_full {
        db.defer("DELETE FROM steered_files WHERE path > ? AND path < ?", values![folder, end_of(&folder)])?;
    }
    db.defer(
        "INSERT INTO steered_files VALUES (?) ON CONFLICT DO NOTHING",
        values![if is_full { folder } else { key(&path) }],
    )
}

/// Whether one of the `names` in a folder is marked, or has something in it that is.
pub(super) fn has_marked(db: &dyn Db, folder: &Path, names: &[String]) -> Result<bool> {
    let start = key(folder);
    let names = HashSet::<String>::from_iter(names.iter().map(|name| name.to_lowercase()));
    let sql = "SELECT path FROM steered_files WHERE path > ? AND path < ? LIMIT ?";
    let marks = db.all::<Vec<u8>>(sql, values![start, end_of(&start), MAX_COMPARED])?;
    let is_listed = |mark: &Vec<u8>| {
        String::from_utf8_lossy(&mark[start.len()..]).split('/').next().is_some_and(|name| names.contains(name))
    };
    Ok(marks.len() == MAX_COMPARED || marks.iter().any(is_listed) || is_in_marked(db, folder)?)
}

/// Whether it is marked, or lies in a folder that is.
pub(super) fn is_in_marked(db: &dyn Db, path: &Path) -> Result<bool> {
    let keys = Vec::from_iter(path.ancestors().map(key));
    let (marks, keys) = list(keys.iter().map(Param::value));
    Ok(db.number(&format!("SELECT count(*) FROM steered_files WHERE path IN {marks}"), &keys)? > 0)
}

/// Some file systems take a name in either case.
fn key(path: &Path) -> Vec<u8> {
    format!("{}/", path.to_string_lossy().trim_end_matches('/').to_lowercase()).into()
}

/// No UTF-8 has the byte 0xff.
fn end_of(folder: &[u8]) -> Vec<u8> {
    [folder, b"\xff"].concat()
}
