//! All that a guest says of one action. The same values are hashed for the log, and shown to the person who confirms it.

use base64::Engine;

use crate::a2a::text::{escape_invisible, excerpt};
use crate::sandbox::bindings::types::{Content, Part};
use crate::trust::Digest;

const LINE_CHARS: usize = 100;

/// The names are part of the log's format.
#[derive(Default)]
pub(in crate::sandbox) struct Arguments(Vec<(&'static str, Vec<u8>)>);

impl Arguments {
    pub fn add(&mut self, name: &'static str, value: impl AsRef<[u8]>) -> &mut Self {
        self.0.push((name, value.as_ref().to_vec()));
        self
    }

    /// For an optional value, or a list.
    pub fn add_each(&mut self, name: &'static str, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> &mut Self {
        values.into_iter().fold(self, |arguments, value| arguments.add(name, value))
    }

    pub fn add_part(&mut self, Part { content, media_type, filename, metadata }: &Part) -> &mut Self {
        match content {
            Content::Text(text) => self.add("text", text),
            Content::Data(json) => self.add("data", json),
            Content::Raw(bytes) => self.add("file", bytes),
            Content::Url(url) => self.add("link", url),
        };
        self.add_each("its media type", media_type).add_each("its name", filename).add_each("its metadata", metadata)
    }

    pub(super) fn hash(&self, event: &str) -> [u8; 32] {
        let add = |hash: Digest, (name, value): &(&str, Vec<u8>)| hash.then(name.as_bytes()).then(&Digest::of(value).0);
        self.0.iter().fold(Digest::of(event.as_bytes()), add).0
    }

    /// The event, and the start of the first value.
    pub(super) fn name(&self, event: &str) -> String {
        let Some((name, value)) = self.0.first() else { return event.to_owned() };
        let start = String::from_utf8_lossy(&value[..value.len().min(4 * LINE_CHARS)]);
        format!("{event} ({name}: {})", excerpt(&start, LINE_CHARS))
    }

    /// Whole, with every character visible. No value can start a line, so none can pass for another.
    pub(super) fn text(&self, event: &str, destination: Option<&str>) -> String {
        let head = [("action", event.as_bytes())].into_iter().chain(destination.map(|to| ("goes to", to.as_bytes())));
        head.chain(self.0.iter().map(|(name, value)| (*name, &value[..]))).map(field).collect()
    }
}

fn field((name, value): (&str, &[u8])) -> String {
    let Ok(text) = str::from_utf8(value) else {
        let line = |bytes| format!("  | {}\n", base64::engine::general_purpose::STANDARD.encode(bytes));
        return format!(
            "{name} ({} bytes, in base64):\n{}",
            value.len(),
            String::from_iter(value.chunks(75).map(line))
        );
    };
    let text = escape_invisible(text);
    if text.len() <= LINE_CHARS && !text.contains('\n') {
        return format!("{name}: {text}\n");
    }
    format!(
        "{name} ({} bytes):\n{}",
        value.len(),
        String::from_iter(text.split('\n').map(|line| format!("  | {line}\n")))
    )
}
