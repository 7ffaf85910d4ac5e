//! Whether a skill suits its caller: in the media types that it takes and gives, and in the caller's constraints.

use crate::a2a::text::excerpt;
use crate::a2a::{CallerConstraints, Reason, Refusal, SendRequest};
use crate::artifact::{Declaration, Tool};
use crate::trust::Digest;

/// A part's media type is checked only where the part states one.
pub fn check_media_types(declaration: &Declaration, request: &SendRequest) -> Result<(), Refusal> {
    let Declaration { name, input_modes, output_modes, .. } = declaration;
    let is_among = |modes: &[String], stated: &str| modes.is_empty() || modes.iter().any(|mode| overlap(mode, stated));
    let mut stated = request.message.parts.iter().filter_map(|part| part.media_type.as_deref());
    let accepted = &request.accepted_modes;
    let fault = if let Some(stated) =
        stated.find(|stated| stated.contains('*') && !input_modes.is_empty() || !is_among(input_modes, stated))
    {
        format!("{name} does not take `{}`; send {}", excerpt(stated, 64), input_modes.join(" or "))
    } else if !accepted.is_empty() && !accepted.iter().any(|accepted| is_among(output_modes, accepted)) {
        format!("{name} answers in {}; add that to `acceptedOutputModes`", output_modes.join(" or "))
    } else {
        return Ok(());
    };
    Err(Reason::ContentTypeNotSupported.because(fault))
}

/// `digest` and `declaration` are of the file that would run.
pub fn check_constraints(
    CallerConstraints { expect_digest, max_tools, .. }: &CallerConstraints,
    digest: Digest,
    declaration: &Declaration,
) -> Result<(), Refusal> {
    let name = &declaration.name;
    let invalid = |cause| Reason::InvalidParams.because(format!("`expectDigest`: {cause}"));
    if expect_digest
        .as_deref()
        .map(str::parse::<Digest>)
        .transpose()
        .map_err(invalid)?
        .is_some_and(|pinned| pinned != digest)
    {
        return Err(
            Reason::DigestMismatch.because(format!("{name} would run as {digest}; review that file, and pin it"))
        );
    }
    let is_allowed =
        |tool: &Tool| max_tools.as_ref().is_none_or(|names| names.iter().any(|name| name.parse() == Ok(*tool)));
    match Tool::list(declaration.tools.iter().copied().filter(|tool| !is_allowed(tool))) {
        beyond if beyond.is_empty() => Ok(()),
        beyond => Err(Reason::TooManyTools
            .because(format!("{name} also has {beyond}; allow that in `maxTools`, or call another skill"))),
    }
}

/// Either may be `*/*` or `image/*`. Case and parameters such as `charset` do not count.
fn overlap(one: &str, other: &str) -> bool {
    halves(one).into_iter().zip(halves(other)).all(|(a, b)| a == "*" || b == "*" || a.eq_ignore_ascii_case(b))
}

/// Older clients say `text` for any text.
fn halves(media_type: &str) -> [&str; 2] {
    let essence = media_type.split(';').next().unwrap_or_default().trim();
    essence.split_once('/').unwrap_or((essence, "*")).into()
}
