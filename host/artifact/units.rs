//! Sizes and lengths of time, as people write them: `64MiB`, `10s`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Size(pub u64);

/// A positive length of time, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Span(pub u64);

impl Size {
    pub const fn kib(count: u64) -> Self {
        Self(count << 10)
    }

    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    pub fn bytes(self) -> usize {
        self.0.try_into().unwrap_or(usize::MAX)
    }
}

impl Span {
    /// Far beyond any use, and far below what would overflow a clock.
    const LONGEST: Self = Self::seconds(100 * 366 * 24 * 3600);

    pub const fn seconds(count: u64) -> Self {
        Self(count * 1000)
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0)
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = text.trim().parse::<bytesize::ByteSize>().ok().filter(|size| i64::try_from(size.0).is_ok());
        size.map(|size| Self(size.0)).ok_or("expected a size such as 64MiB")
    }
}

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let millis = humantime::parse_duration(text).ok().and_then(|duration| duration.as_millis().try_into().ok());
        let span = millis.map(Self).filter(|span| (Self(1)..=Self::LONGEST).contains(span));
        span.ok_or("expected a length of time with its unit, such as 500ms, 10s or 7d")
    }
}

impl fmt::Display for Size {
    /// Exact, so that what is shown can be typed back in.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        let exact = units.into_iter().find(|(shift, _)| self.0 > 0 && self.0.trailing_zeros() >= *shift);
        let (shift, unit) = exact.unwrap_or((0, "B"));
        write!(f, "{}{unit}", self.0 >> shift)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&humantime::format_duration(self.duration()).to_string().replace(' ', ""))
    }
}
