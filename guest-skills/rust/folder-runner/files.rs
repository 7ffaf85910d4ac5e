//! Files through `wasi:filesystem`, since this target's standard library has none. Every path is absolute.

use writ_skill::ToolError;
use writ_skill::wasip2::filesystem::preopens::get_directories;
use writ_skill::wasip2::filesystem::types::{
    Descriptor, DescriptorFlags, DescriptorType, ErrorCode, OpenFlags, PathFlags,
};

type Result<T> = std::result::Result<T, ToolError>;

pub enum Opened {
    File(File),
    /// Its names, with a slash behind each folder's.
    Folder(Vec<String>),
}

pub struct File(Descriptor);

pub fn open(path: &str) -> Result<Opened> {
    let opened = open_with(path, OpenFlags::empty(), DescriptorFlags::READ)?;
    if opened.get_type().map_err(explain)? != DescriptorType::Directory {
        return Ok(Opened::File(File(opened)));
    }
    let listing = opened.read_directory().map_err(explain)?;
    let mut names = Vec::new();
    while let Some(entry) = listing.read_directory_entry().map_err(explain)? {
        names.push(entry.name + if entry.type_ == DescriptorType::Directory { "/" } else { "" });
    }
    Ok(Opened::Folder(names))
}

pub fn read(path: &str) -> Result<Vec<u8>> {
    match open(path)? {
        Opened::File(file) => file.read(0, usize::MAX),
        Opened::Folder(_) => Err(explain(ErrorCode::IsDirectory)),
    }
}

pub fn write(path: &str, bytes: &[u8]) -> Result<()> {
    let file = open_with(path, OpenFlags::CREATE | OpenFlags::TRUNCATE, DescriptorFlags::WRITE)?;
    file.write(bytes, 0).map(drop).map_err(explain)
}

impl File {
    pub fn read(&self, offset: u64, most: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        loop {
            let (chunk, _) = self.0.read((most - bytes.len()) as u64, offset + bytes.len() as u64).map_err(explain)?;
            if chunk.is_empty() {
                return Ok(bytes);
            }
            bytes.extend(chunk);
        }
    }
}

fn open_with(path: &str, how: OpenFlags, flags: DescriptorFlags) -> Result<Descriptor> {
    let (root, _) = get_directories().pop().ok_or_else(|| explain(ErrorCode::NoEntry))?;
    root.open_at(PathFlags::empty(), path.trim_start_matches('/'), how, flags).map_err(explain)
}

fn explain(code: ErrorCode) -> ToolError {
    match code {
        ErrorCode::NoEntry => ToolError::NotFound("there is no such file or folder".to_owned()),
        ErrorCode::Access => ToolError::Denied("the operator's grant does not allow that path".to_owned()),
        ErrorCode::InsufficientSpace => ToolError::OverLimit("the scratch folder is full".to_owned()),
        ErrorCode::IsDirectory => ToolError::Invalid("that is a folder".to_owned()),
        code => ToolError::Other(code.name().to_owned()),
    }
}
