//! Whether a message is one that a skill said it takes.

use crate::a2a::text::excerpt;
use crate::a2a::{Message, Reason, Refusal};
use crate::artifact::Declaration;

/// A part's media type is checked only where the part states one.
pub fn check_input(declaration: &Declaration, message: &Message) -> Result<(), Refusal> {
    let modes = &declaration.input_modes;
    let mut stated = message.parts.iter().filter_map(|part| part.media_type.as_deref());
    match stated.find(|stated| !modes.is_empty() && !modes.iter().any(|mode| matches(mode, stated))) {
        None => Ok(()),
        Some(stated) => Err(Reason::ContentTypeNotSupported.because(format!(
            "{} does not take `{}`; send {}",
            declaration.name,
            excerpt(stated, 64),
            modes.join(" or ")
        ))),
    }
}

/// `pattern` may be `*/*` or `image/*`. Case and parameters such as `charset` do not count.
fn matches(pattern: &str, media_type: &str) -> bool {
    let essence = media_type.split(';').next().unwrap_or_default().trim();
    let (Some(pattern), Some(stated)) = (pattern.split_once('/'), essence.split_once('/')) else {
        return pattern == "*/*";
    };
    [(pattern.0, stated.0), (pattern.1, stated.1)].iter().all(|(a, b)| *a == "*" || a.eq_ignore_ascii_case(b))
}
