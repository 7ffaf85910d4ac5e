//! SHA-256 digests, written as 64 hex digits.

use std::{fmt, io};

use aws_lc_rs::digest::{Context, SHA256, digest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(inline)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(digest(&SHA256, bytes).as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }

    /// The digest of a value's JSON, which is never held as a whole.
    pub fn of_json(value: &impl Serialize) -> Self {
        let mut hasher = io::BufWriter::new(Hasher(Context::new(&SHA256)));
        serde_json::to_writer(&mut hasher, value).expect("the host's types have string keys");
        let Hasher(context) = hasher.into_inner().map_err(io::IntoInnerError::into_error).expect("hashing cannot fail");
        Self(context.finish().as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }

    /// The digest of this digest followed by `bytes`: one link of a hash chain.
    pub fn then(&self, bytes: &[u8]) -> Self {
        Self::of(&[&self.0, bytes].concat())
    }

    /// Enough to tell digests apart in a table.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

struct Hasher(Context);

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from(*self))
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        // Every audit record has one, and `hex::encode` is several times slower.
        let mut digits = vec![0; 64];
        hex::encode_to_slice(digest.0, &mut digits).expect("two digits a byte");
        String::from_utf8(digits).expect("they are ASCII")
    }
}

impl TryFrom<String> for Digest {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

impl std::str::FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let hex = text.trim().trim_start_matches("sha256:").to_owned();
        hex.try_into().map_err(|_| "expected a digest of 64 hex digits")
    }
}
