//! What an operation answers with: JSON that has a schema, or a file.

use std::fs::File;
use std::io::{Seek, Write};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;

use crate::a2a::Json;
use crate::config;
use crate::manage::{Host, Result};

pub(in crate::server) enum Reply {
    Json(Json),
    File(Download),
}

pub(in crate::server) enum Returns {
    Json(Schema),
    File,
}

/// It is written whole before any of it is sent, so that a fault is an error and never a file that is cut short.
pub(in crate::server) struct Download {
    /// Of letters, digits, `-` and `.`.
    pub name: String,
    /// It has no name on the disk, and is gone once it is closed.
    pub file: File,
}

pub(super) trait Output {
    fn returns(generator: &mut SchemaGenerator) -> Returns;
    fn into_reply(self) -> Reply;
}

impl<T: Serialize + JsonSchema> Output for T {
    fn returns(generator: &mut SchemaGenerator) -> Returns {
        Returns::Json(generator.subschema_for::<T>())
    }

    fn into_reply(self) -> Reply {
        Reply::Json(Json::of(&self))
    }
}

impl Output for Download {
    fn returns(_: &mut SchemaGenerator) -> Returns {
        Returns::File
    }

    fn into_reply(self) -> Reply {
        Reply::File(self)
    }
}

impl Download {
    pub(super) async fn written_by(
        host: &Host,
        name: &str,
        write: impl AsyncFnOnce(&File) -> Result<()>,
    ) -> Result<Self> {
        let mut file = tempfile::tempfile_in(host.home.path()).map_err(|error| failed(host, error))?;
        write(&file).await?;
        file.rewind().map_err(|error| failed(host, error))?;
        Ok(Self { name: name.to_owned(), file })
    }

    pub(super) async fn of(host: &Host, name: &str, bytes: &[u8]) -> Result<Self> {
        Self::written_by(host, name, async |mut file| file.write_all(bytes).map_err(|error| failed(host, error))).await
    }
}

pub(super) fn failed(host: &Host, error: std::io::Error) -> crate::manage::Error {
    config::Error::io("write to", host.home.path())(error).into()
}
