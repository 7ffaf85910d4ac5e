//! The steps on files, as a C library would make them.

use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{self, Descriptor, DescriptorFlags, DescriptorType, ErrorCode, OpenFlags, PathFlags};
use wasip2::io::streams::{InputStream, OutputStream, StreamError};
use writ_skill::{Value, json};

use crate::{Answer, lossy, text};

const FOLLOW: PathFlags = PathFlags::SYMLINK_FOLLOW;

pub enum Held {
    Reading(InputStream),
    Writing(OutputStream),
}

pub fn step(name: &str, step: &Value, held: &mut Option<Held>) -> Answer {
    act(name, step, held).map_err(|code| {
        let kind = match code {
            ErrorCode::Access | ErrorCode::NotPermitted | ErrorCode::ReadOnly => "Denied",
            ErrorCode::NoEntry => "NotFound",
            ErrorCode::Quota | ErrorCode::InsufficientSpace => "OverLimit",
            ErrorCode::Io => "Unavailable",
            _ => "Invalid",
        };
        (kind, code.name().to_owned())
    })
}

fn act(name: &str, step: &Value, held: &mut Option<Held>) -> Result<Value, ErrorCode> {
    let (root, _) = get_directories().remove(0);
    let path = &text(&step[1]);
    let second = text(&step[2]).repeat(step[3].as_u64().unwrap_or(1) as usize);
    let to_read = || root.open_at(FOLLOW, path, OpenFlags::empty(), DescriptorFlags::READ);
    let to_write = |how| root.open_at(FOLLOW, path, OpenFlags::CREATE | how, DescriptorFlags::WRITE);
    Ok(match (name, &held) {
        ("read", _) => {
            read(&to_read()?.read_via_stream(step[2].as_u64().unwrap_or(0))?, step[3].as_u64().unwrap_or(u64::MAX))?
        }
        ("entries", _) => entries(&to_read()?)?,
        ("write", _) => write(&to_write(OpenFlags::TRUNCATE)?.write_via_stream(0)?, &second)?,
        ("append", _) => write(&to_write(OpenFlags::empty())?.append_via_stream()?, &second)?,
        ("create", _) => to_write(OpenFlags::EXCLUSIVE).map(drop)?.into(),
        ("resize", _) => to_write(OpenFlags::empty())?.set_size(step[2].as_u64().unwrap_or(0))?.into(),
        ("remove", _) => match root.unlink_file_at(path) {
            Err(ErrorCode::IsDirectory) => root.remove_directory_at(path)?.into(),
            removed => removed?.into(),
        },
        ("size", _) => root.stat_at(FOLLOW, path)?.size.into(),
        ("folder", _) => root.create_directory_at(path)?.into(),
        ("rename", _) => root.rename_at(path, &root, &second)?.into(),
        ("link", _) => root.link_at(FOLLOW, path, &root, &second)?.into(),
        ("symlink", _) => root.symlink_at(path, &second)?.into(),
        ("open to read", _) => {
            *held = Some(Held::Reading(to_read()?.read_via_stream(0)?));
            Value::Null
        }
        ("open to write", _) => {
            *held = Some(Held::Writing(to_write(OpenFlags::empty())?.append_via_stream()?));
            Value::Null
        }
        ("go on", Some(Held::Reading(stream))) => read(stream, path.len() as u64)?,
        ("go on", Some(Held::Writing(stream))) => write(stream, path)?,
        _ => return Err(ErrorCode::Unsupported),
    })
}

fn entries(folder: &Descriptor) -> Result<Value, ErrorCode> {
    let listing = folder.read_directory()?;
    let mut found = Vec::new();
    while let Some(entry) = listing.read_directory_entry()? {
        let size = folder.stat_at(FOLLOW, &entry.name)?.size;
        found.push(json!([entry.name, entry.type_ == DescriptorType::Directory, size]));
    }
    Ok(found.into())
}

fn read(stream: &InputStream, most: u64) -> Result<Value, ErrorCode> {
    let mut bytes = Vec::new();
    while (bytes.len() as u64) < most {
        match stream.blocking_read((most - bytes.len() as u64).min(1 << 16)) {
            Ok(chunk) => bytes.extend(chunk),
            Err(StreamError::Closed) => break,
            Err(error) => return Err(code_of(error)),
        }
    }
    Ok(lossy(&bytes))
}

fn write(stream: &OutputStream, text: &str) -> Result<Value, ErrorCode> {
    let mut chunks = text.as_bytes().chunks(4096);
    chunks.try_for_each(|chunk| stream.blocking_write_and_flush(chunk)).map(Value::from).map_err(code_of)
}

fn code_of(error: StreamError) -> ErrorCode {
    match error {
        StreamError::LastOperationFailed(error) => types::filesystem_error_code(&error).unwrap_or(ErrorCode::Pipe),
        StreamError::Closed => ErrorCode::Pipe,
    }
}
