//! What ties together the calls that one request causes, from host to host.

use super::{Reason, Refusal, new_id};

const MAX_ID_BYTES: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub id: String,
    /// How many agents have passed the request on.
    pub depth: u32,
}

impl Trace {
    pub const ID_HEADER: &str = "x-a2a-trace-id";
    pub const DEPTH_HEADER: &str = "x-a2a-delegation-depth";
    pub const SIGNATURE_HEADER: &str = "x-a2a-delegation-sig";

    pub fn start() -> Self {
        Self { id: new_id(), depth: 0 }
    }

    /// The id goes into audit records and onward headers, so it must be a plain word.
    pub fn parse(id: &str, depth: &str) -> Result<Self, Refusal> {
        let is_word = (1..=MAX_ID_BYTES).contains(&id.len())
            && id.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.:".contains(&c));
        let depth = depth.parse().ok().filter(|_| is_word).ok_or_else(|| {
            Reason::DelegationInvalid.because(format!(
                "`X-A2A-Trace-Id` must be up to {MAX_ID_BYTES} letters, digits and `-_.:`, and \
                 `X-A2A-Delegation-Depth` a whole number"
            ))
        })?;
        Ok(Self { id: id.to_owned(), depth })
    }
}
