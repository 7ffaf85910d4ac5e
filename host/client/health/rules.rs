//! What a healthy agent's card has, and what each failure says of its health.

use std::collections::HashSet;

use serde_json::Value;

use super::{Expectations, Finding, Health};
use crate::a2a::State;
use crate::client::card::items;
use crate::client::{Card, Cause, Error};

pub(super) type Verdict<T = ()> = Result<T, Finding>;

/// What A2A requires of a card, as far as a client depends on it.
pub(super) fn check_card(card: &Card) -> Verdict {
    let json = &card.json;
    let mut ids = HashSet::new();
    let is_blank = |value: &Value| value.as_str().is_none_or(|text| text.trim().is_empty());
    let fault = if is_blank(&json["name"]) || is_blank(&json["version"]) {
        "lacks a `name` or a `version`"
    } else if !json["capabilities"].is_object() || !json["skills"].is_array() {
        "lacks `capabilities` or `skills`"
    } else if ["defaultInputModes", "defaultOutputModes"].iter().any(|key| items(&json[key]).next().is_none()) {
        "lacks default input or output modes"
    } else if items(&json["skills"]).any(|skill| is_blank(&skill["id"]) || !ids.insert(skill["id"].as_str())) {
        "has a skill without an `id` of its own"
    } else if card.extensions().any(|extension| extension["required"] == true) {
        "requires an extension, which a plain client does not have"
    } else {
        return Ok(());
    };
    Err(Health::Unhealthy.because(format!("the card {fault}")))
}

/// Whether no alternative of the card's lets in a caller without credentials.
pub(super) fn needs_credentials(card: &Card) -> bool {
    let new = items(&card.json["securityRequirements"]).map(|each| &each["schemes"]);
    let mut alternatives = new.chain(items(&card.json["security"])).peekable();
    alternatives.peek().is_some()
        && alternatives.all(|each| each.as_object().is_some_and(|schemes| !schemes.is_empty()))
}

pub(super) fn check_offers(card: &Card, expected: &Expectations) -> Verdict {
    let skills = card.skills();
    let lacks_skills = expected.required_skills.iter().filter(|id| skills.iter().all(|skill| skill.id != **id));
    let lacks_capabilities = expected.required_capabilities.iter().filter(|name| !card.can(name));
    let lacking: Vec<String> = (lacks_skills.map(|id| format!("the skill {id}")))
        .chain(lacks_capabilities.map(|name| format!("the capability {name}")))
        .collect();
    if lacking.is_empty() {
        Ok(())
    } else {
        Err(Health::Degraded.because(format!("the card lacks {}", lacking.join(", "))))
    }
}

pub(super) fn of_state(state: State) -> Verdict {
    let health = match state {
        State::Completed => return Ok(()),
        State::Failed | State::Rejected | State::Canceled => Health::Unhealthy,
        State::AuthRequired => Health::Misconfigured,
        State::Submitted | State::Working | State::InputRequired => Health::Unknown,
    };
    Err(health.because(format!("the probe's task is {}", state.name())))
}

pub(super) fn is_about_credentials(error: &Error) -> bool {
    matches!(error.status, Some(401 | 403)) || matches!(error.cause, Cause::KeyChanged)
}

impl From<Error> for Finding {
    fn from(error: Error) -> Self {
        let health = match error.cause {
            _ if is_about_credentials(&error) => Health::Misconfigured,
            Cause::NotAllowed | Cause::UrlNotAllowed | Cause::Unsupported => Health::Misconfigured,
            Cause::Unreachable | Cause::TimedOut => Health::Unreachable,
            Cause::Broken | Cause::TooLarge | Cause::Abandoned | Cause::StoreUnavailable => Health::Unknown,
            Cause::CardInvalid | Cause::KeyChanged | Cause::HandshakeFailed | Cause::Refused | Cause::InvalidReply => {
                Health::Unhealthy
            }
            Cause::ModelFailed | Cause::ContentFiltered | Cause::PromptCut => Health::Unhealthy,
            Cause::McpRefused | Cause::SessionExpired | Cause::NoAccessToken => Health::Unhealthy,
        };
        health.because(error.to_string())
    }
}
